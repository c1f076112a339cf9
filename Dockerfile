FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY engine engine
COPY service service
RUN python -m venv /opt/gpserve \
    && /opt/gpserve/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home gpserve && install -d -o gpserve -g gpserve /data
COPY --from=build /opt/gpserve /opt/gpserve
USER 10001
WORKDIR /data
VOLUME /data
# On this address the service refuses to start until GPSERVE_TOKEN is given.
ENV PATH=/opt/gpserve/bin:$PATH \
    GPSERVE_HOST=0.0.0.0 \
    GPSERVE_PORT=8000 \
    GPSERVE_DATABASE=sqlite:////data/gpserve.db
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", \
    "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:%s/health' % os.environ['GPSERVE_PORT'])"]
ENTRYPOINT ["gpserve"]
CMD ["serve"]
