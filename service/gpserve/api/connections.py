"""Close the connections of clients that have stalled. Uvicorn times out only between requests.

A request costs no timer: each connection has one, which looks at the deadline now and then.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep a connection, so they close it first
_SLOWEST_BYTES_PER_SECOND = 500
_PATIENCE_WHEN_STOPPING_SECONDS = 1


class Caller:
    """The other end of a connection, and by when it must have sent more."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.deadline = time.monotonic() + patience
        self.reading: asyncio.Timeout | None = None  # around the wait for a body
        self.requests = 0  # in progress
        self.is_gone = False
        self.abort: Callable[[], None] = lambda: None

    def heard(self, nbytes: int) -> None:
        """Bytes buy time, but no more than `patience`: neither silence nor a trickle can last."""
        earned = self.deadline + nbytes / _SLOWEST_BYTES_PER_SECOND
        self.deadline = min(earned, time.monotonic() + self.patience)

    async def hang_up(self) -> None:
        """The only way to say that an answer which has begun is not whole."""
        self.abort()
        await asyncio.sleep(0)  # Uvicorn then knows that no more of it is due

    def answered(self) -> None:
        self.requests -= 1
        idle = 0 if self.requests else KEEP_ALIVE_SECONDS
        self.deadline = time.monotonic() + idle + self.patience


def caller_of(scope: Scope) -> Caller:
    """Under a server that has no `Connection`, one that nothing watches."""
    caller: Caller = scope.get("state", {}).get("caller") or Caller(0)
    return caller


class Connection(HttpToolsProtocol):
    """Uvicorn's protocol, with a `Caller` in the state of each request."""

    def __init__(self, patience: float, *, app_state: dict[str, Any], **arguments: Any) -> None:
        self._caller = Caller(patience)
        super().__init__(app_state={**app_state, "caller": self._caller}, **arguments)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._transport, self._caller.abort = transport, transport.abort
        self._watch()

    def data_received(self, data: bytes) -> None:
        self._caller.heard(len(data))
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._caller.is_gone = True
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """The service is stopping. An upload that goes on may finish; one that stalls may not."""
        self._caller.patience = min(self._caller.patience, _PATIENCE_WHEN_STOPPING_SECONDS)
        self._caller.heard(0)
        self._timer.cancel()
        self._watch()
        super().shutdown()

    def _watch(self) -> None:
        caller = self._caller
        left = caller.deadline - time.monotonic()
        if left <= 0 and caller.reading and not caller.reading.expired():
            caller.reading.reschedule(0)  # the request is answered with 408
        elif left <= 0 and not caller.requests:  # or else it is the caller who waits for us
            self._transport.close()
        pause = left if 0 < left < caller.patience else caller.patience
        self._timer = asyncio.get_running_loop().call_later(pause, self._watch)
