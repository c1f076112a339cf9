"""What every request passes through: its id, its prefix, access, limits, the log and the metrics.

This is one plain ASGI layer in front of FastAPI, because a prediction takes less time than a
stack of middleware would.
"""

import logging
import os
import re
import time

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from gpserve import logs
from gpserve.api import predictions, problems
from gpserve.api.access import Guard, Headers
from gpserve.api.connections import Caller, caller_of
from gpserve.api.intake import Buffers, Intake, replay
from gpserve.api.metrics import Metrics
from gpserve.api.prefix import public_location, take_prefix
from gpserve.errors import UnavailableError
from gpserve.runtime import waiting
from gpserve.runtime.node import Node

log = logging.getLogger("gpserve.requests")

_USABLE_ID = re.compile(rb"[\w.:/+=-]{1,128}")
# When they succeed, these are logged only at level debug, or for a caller who sent an id.
_FREQUENT = (predictions.PATH, "/health", "/metrics")
_CLIENT_GONE = 499  # as nginx logs it


class Gateway:
    def __init__(self, api: FastAPI, node: Node) -> None:
        self._api, self._node = api, node
        self._guard = Guard(node.settings, api.routes)
        self._metrics = api.state.metrics = Metrics(node)
        self._buffers = Buffers()
        self._in_progress = 0
        api.state.node = node

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        headers: Headers = dict(scope["headers"])
        given_id = headers.get(b"x-request-id")
        request_id = given_id if given_id and _USABLE_ID.fullmatch(given_id) else _new_id()
        logs.request_id.set(request_id.decode())
        status = None

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        caller = caller_of(scope)
        caller.requests += 1
        try:
            await self._answer(scope, headers, caller, receive, send_with_id)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = problems.response_for(error, scope["path"])
            if status is None:
                await response(scope, receive, send_with_id)
        finally:
            caller.answered()
            seconds = time.perf_counter() - started
            self._record(scope, status or _CLIENT_GONE, seconds, traced=given_id is not None)

    async def _answer(
        self, scope: Scope, headers: Headers, caller: Caller, receive: Receive, send: Send
    ) -> None:
        node = self._node
        prefix = take_prefix(scope, headers, node.settings.root_path)
        if scope["path"] == "/health":  # needs no token and no slot, so it is given no body
            await self._route(scope, prefix, caller, replay(b"", receive), send)
            return
        self._guard.check(scope, headers)
        if self._in_progress >= node.settings.max_requests:
            raise UnavailableError(
                "Too many requests are in progress. Try again, "
                "or raise GPSERVE_MAX_REQUESTS on the service."
            )
        intake = Intake(node, self._buffers, caller, scope["path"])
        self._in_progress += 1
        try:
            body = await intake.read(headers, receive)
            if not await predictions.answer_directly(node, scope, headers, body, send):
                await self._route(scope, prefix, caller, replay(body, receive), send)
        finally:
            self._in_progress -= 1
            intake.release()

    async def _route(
        self, scope: Scope, prefix: str, caller: Caller, receive: Receive, send: Send
    ) -> None:
        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, public_location(value, prefix) if name == b"location" else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        scope["root_path"], scope["path"] = prefix, prefix + scope["path"]
        waiting.abandoned.set(lambda: caller.is_gone)
        await self._api(scope, receive, send_with_prefix)

    def _record(self, scope: Scope, status: int, seconds: float, *, traced: bool) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.observe(scope["method"], route, status, seconds)
        routine = status < 400 and route in _FREQUENT and not traced
        level = logging.DEBUG if routine else logging.INFO
        if log.isEnabledFor(level):
            # Neither headers nor the query are logged, so a token cannot be.
            request = {"method": scope["method"], "path": scope["path"][:300], "status": status}
            log.log(level, "Request", extra=request | {"ms": round(1000 * seconds, 2)})


def _new_id() -> bytes:
    return os.urandom(8).hex().encode()
