"""Wait for a job to end without holding a thread."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

from anyio import to_thread

from gpserve.storage.jobs import Job

T = TypeVar("T")

# A job that another node runs is polled for: often at first, and then at this pace.
_LONGEST_PAUSE_SECONDS = 0.25

# Says whether whoever asked for the wait has left.
abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


class Waiters:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Event, tuple[Job, asyncio.AbstractEventLoop]] = {}
        self._dismissed = False

    async def until(
        self,
        job: Job,
        read: Callable[[], T],
        ended: Callable[[T], bool],
        seconds: float,
        longest_pause: float = _LONGEST_PAUSE_SECONDS,
    ) -> T:
        """What `read` returns once the job has ended, the time is up, or the caller has left."""
        started = time.monotonic()
        signal = asyncio.Event()
        self._waiting[signal] = job, asyncio.get_running_loop()
        try:
            while True:
                signal.clear()
                state = await to_thread.run_sync(read)
                waited = time.monotonic() - started
                if ended(state) or waited >= seconds or self._dismissed or abandoned.get()():
                    return state
                pause = min(0.02 + waited / 8, longest_pause, seconds - waited)
                with suppress(TimeoutError):
                    await asyncio.wait_for(signal.wait(), pause)
        finally:
            del self._waiting[signal]

    def notify(self, job: Job) -> None:
        """Have those who wait for `job` look again. May be called from any thread."""
        for signal, (awaited, loop) in self._waiting.copy().items():
            if awaited == job:
                loop.call_soon_threadsafe(signal.set)

    def dismiss(self) -> None:
        """End all waits, now and from now on, so that the service can stop."""
        self._dismissed = True
