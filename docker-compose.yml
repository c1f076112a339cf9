# One container on SQLite:
#     export GPSERVE_TOKEN=$(openssl rand -hex 32)
#     docker compose up
# PostgreSQL, an API node and any number of workers:
#     export POSTGRES_PASSWORD=$(openssl rand -hex 32)
#     docker compose --profile postgres up --scale worker=3
# Keep both values, for example in a file .env beside this one.
name: gpserve

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s

x-api: &api
  ports:
    - "127.0.0.1:${GPSERVE_PORT:-8000}:8000"

x-api-settings: &api-settings
  GPSERVE_TOKEN: "${GPSERVE_TOKEN:?make one with: export GPSERVE_TOKEN=$$(openssl rand -hex 32)}"
  GPSERVE_READ_TOKEN: ${GPSERVE_READ_TOKEN:-}
  GPSERVE_DEMO: ${GPSERVE_DEMO:-true}

x-postgres-settings: &postgres-settings
  GPSERVE_DATABASE: postgresql://gpserve@postgres/gpserve
  PGPASSWORD: ${POSTGRES_PASSWORD:-}

x-on-postgres: &on-postgres
  profiles: [postgres]
  depends_on:
    postgres:
      condition: service_healthy

services:
  gpserve:
    <<: [*node, *api]
    profiles: ["", sqlite] # the empty name is the profile in force when none is chosen
    environment: *api-settings
    volumes:
      - sqlite:/data

  api:
    <<: [*node, *api, *on-postgres]
    command: [serve, --no-worker]
    environment:
      <<: [*api-settings, *postgres-settings]

  worker:
    <<: [*node, *on-postgres]
    command: [worker]
    environment: *postgres-settings
    healthcheck:
      disable: true # it has no port; the metric gpserve_workers counts the live ones

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: gpserve
      # Not required here, or SQLite's users would need it too. PostgreSQL refuses an empty one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gpserve]
      interval: 2s
      retries: 30

volumes:
  sqlite:
  postgres:
