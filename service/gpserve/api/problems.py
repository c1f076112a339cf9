"""Errors as RFC 9457 problem documents."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import orjson
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path

from gpserve.errors import InvalidError, ServiceError, UnauthorizedError
from gpserve.schemas import umbridge
from gpserve.schemas.validating import explain
from gpserve_engine.errors import EngineError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
EXPECTED = (ServiceError, EngineError, RequestValidationError, HTTPException)


async def handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == HTTPStatus.NOT_FOUND:
        error = HTTPException(404, f"There is nothing at {request.url.path}. See /docs.")
    elif isinstance(error, HTTPException) and error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        allowed = ", ".join(_methods_at(request))
        detail = f"This address takes {allowed}, and not {request.method}."
        error = HTTPException(405, detail, {"Allow": allowed})
    return response_for(error, request.scope["path"])


def _methods_at(request: Request) -> list[str]:
    """Those of every route at this path. The router names only the first route's."""
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    methods = {
        method
        for route in iter_route_contexts(request.app.routes)
        if compile_path(str(route.path))[0].match(path)
        for method in route.methods or ()
    }
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)


def response_for(error: Exception, path: str) -> Response:
    if isinstance(error, HTTPException):
        return _problem(path, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        error = InvalidError(explain(error.errors(), skip=1))
    elif isinstance(error, EngineError):
        error = InvalidError(str(error))
    elif not isinstance(error, ServiceError):
        log.error("A request failed", exc_info=error)
        error = ServiceError(
            "The service failed. Its log has the details, under this X-Request-ID."
        )
    headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
    if isinstance(error, UnauthorizedError):
        headers["WWW-Authenticate"] = 'Basic realm="gpserve", charset="UTF-8"'  # a browser asks
    return _problem(path, error.status, str(error), headers)


def _problem(path: str, status: int, detail: str, headers: Mapping[str, str] | None) -> Response:
    title = HTTPStatus(status).phrase  # as the type about:blank requires
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    # UM-Bridge's clients read only `error`. The last segment tells them, even at a wrong address.
    if path.rpartition("/")[2] in umbridge.CALLS:
        body["error"] = {"type": title.replace(" ", ""), "message": detail}
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)
