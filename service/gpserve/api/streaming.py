"""An answer that is made as it is sent, so that its size costs no memory."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from gpserve.api.connections import caller_of
from gpserve.errors import ServiceError
from gpserve.runtime.node import Node

log = logging.getLogger(__name__)


class HeavyStream(StreamingResponse):
    """One large request from its first byte to its last, so it is refused whole or not at all.

    It holds a thread only while a part is made, and never while a slow caller reads.
    """

    def __init__(
        self, node: Node, parts: Iterator[bytes], headers: Mapping[str, str], media_type: str
    ) -> None:
        async def made() -> AsyncIterator[bytes]:
            while part := await node.in_heavy_thread(lambda: next(parts, b"")):
                yield part

        super().__init__(made(), headers=headers, media_type=media_type)
        self._node = node

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._node.large_request():
            try:
                await super().__call__(scope, receive, send)
            except ServiceError as error:  # as when its surrogate is deleted meanwhile
                log.warning("An answer was cut short: %s", error)
                await caller_of(scope).hang_up()
