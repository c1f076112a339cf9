"""Receive a request's body, and stop at the first byte past a limit."""

import asyncio
import gzip
import io
import zlib
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from gpserve.api.access import Headers
from gpserve.api.bodies import SMALL_BYTES
from gpserve.errors import InvalidError, UnavailableError, UnsupportedError
from gpserve.runtime.node import Node

_SILENCE_SECONDS = 60


@dataclass
class Buffers:
    """The memory that all requests in progress hold in large bodies."""

    held: int = 0


class Intake:
    """One request's body. It counts towards the shared buffers until `release`."""

    def __init__(self, node: Node, buffers: Buffers) -> None:
        self._node, self._buffers = node, buffers
        self._held = 0

    async def read(self, headers: Headers, receive: Receive) -> bytes:
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise UnsupportedError("The only Content-Encoding that this service reads is gzip.")
        self._check(int(headers.get(b"content-length", 0)))
        chunks: list[bytes] = []
        size, more = 0, True
        while more:
            message = await (_more_of(receive) if chunks else receive())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            self._hold(size)
            more = message.get("more_body", False)
        body = b"".join(chunks)
        if encoding == b"gzip":
            body = await self._node.compute(lambda: self._inflate(body))
            self._hold(len(body))
        return body

    def release(self) -> None:
        self._buffers.held -= self._held

    def _check(self, size: int) -> None:
        self._node.settings.enforce("max_body_bytes", size, "bytes of body", "Split the request")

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
                return file.read(self._node.settings.max_body_bytes + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidError(f"The body is not valid gzip: {error}.") from error


async def _more_of(receive: Receive) -> Message:
    """A body that stops halfway must not hold its memory for ever."""
    try:
        return await asyncio.wait_for(receive(), _SILENCE_SECONDS)
    except TimeoutError:
        raise HTTPException(408, f"No more of the body came for {_SILENCE_SECONDS} s.") from None


def replay(body: bytes, receive: Receive) -> Receive:
    """A channel that gives the body again, and after it what the client's does."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
