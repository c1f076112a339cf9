"""Receive a request's body, and stop at the first byte past a limit."""

import asyncio
import gzip
import io
import zlib
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from gpserve.api import archives
from gpserve.api.access import Headers
from gpserve.api.bodies import SMALL_BYTES
from gpserve.api.connections import Caller
from gpserve.errors import InvalidError, UnavailableError, UnsupportedError
from gpserve.runtime.node import Node


@dataclass
class Buffers:
    """The memory that all requests in progress hold in large bodies."""

    held: int = 0


class Intake:
    """One request's body. It counts towards the shared buffers until `release`."""

    def __init__(self, node: Node, buffers: Buffers, caller: Caller, path: str) -> None:
        self._node, self._buffers, self._caller = node, buffers, caller
        self._limit = "max_archive_bytes" if path == archives.IMPORT_PATH else "max_body_bytes"
        self._held = 0

    async def read(self, headers: Headers, receive: Receive) -> bytes:
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise UnsupportedError("The only Content-Encoding that this service reads is gzip.")
        self._check(int(headers.get(b"content-length", 0)))
        try:
            self._caller.heard(0)  # its headers may have come long ago, behind another request's
            async with asyncio.timeout(None) as self._caller.reading:
                body = await self._receive(receive)
        except TimeoutError:
            detail = "The body stopped, or came too slowly. Nothing was done; send it again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            self._caller.reading = None
        if encoding == b"gzip":
            body = await self._node.compute(lambda: self._inflate(body))
            self._hold(len(body))
        return body

    def release(self) -> None:
        self._buffers.held -= self._held

    async def _receive(self, receive: Receive) -> bytes:
        chunks: list[bytes] = []
        size, more = 0, True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            self._hold(size)
            more = message.get("more_body", False)
        return b"".join(chunks)

    def _check(self, size: int) -> None:
        self._node.settings.enforce(self._limit, size, "bytes of body", "Send less at a time")

    def _hold(self, size: int) -> None:
        self._check(size)
        if size <= max(SMALL_BYTES, self._held):
            return
        self._buffers.held += size - self._held
        self._held = size
        # A body that is alone always fits, so the limit on one body means what it says.
        if self._buffers.held > max(size, self._node.settings.max_buffered_bytes):
            raise UnavailableError(
                "Too many large bodies are in progress. Try again, "
                "or raise GPSERVE_MAX_BUFFERED_BYTES on the service."
            )

    def _inflate(self, body: bytes) -> bytes:
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
                return file.read(getattr(self._node.settings, self._limit) + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidError(f"The body is not valid gzip: {error}.") from error


def replay(body: bytes, receive: Receive) -> Receive:
    """A channel that gives the body again, and after it what the client's does."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
