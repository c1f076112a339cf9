"""Load each new fit that this node knows to be on its way, before anybody asks it to predict."""

import asyncio
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from math import inf

from gpserve.errors import ServiceError
from gpserve.runtime.catalog import Catalog
from gpserve.runtime.waiting import Waiters
from gpserve.storage import jobs
from gpserve.storage.database import Database
from gpserve.storage.fits import StoredFit

_PAUSE_SECONDS = 2.0  # between looks at a fit that another node runs, and that nobody polls
_BRIEF_SECONDS = 0.25  # most models load sooner, and are never seen to be loading


@dataclass
class Arrivals:
    """It belongs to the event loop."""

    database: Database
    catalog: Catalog
    waiters: Waiters
    _following: dict[int, asyncio.Task[None]] = field(default_factory=dict)  # by fit id

    def expect(self, name: str, fit: StoredFit) -> None:
        """Follow a fit that has not ended."""
        if fit.id not in self._following:
            # A context of its own, since it outlives the request.
            task = asyncio.create_task(self._follow(name, fit), context=Context())
            task.add_done_callback(lambda _: self._following.pop(fit.id))
            self._following[fit.id] = task

    async def has_arrived(self, fit: StoredFit, took: float, wait: float) -> bool:
        """False if a fit that was expected, and `took` so long to succeed, loads beyond `wait`."""
        if (task := self._following.get(fit.id)) is None:
            return True
        self.waiters.notify(fit.job)
        if took < _BRIEF_SECONDS:  # loading is quicker than fitting
            return True
        await asyncio.wait([task], timeout=max(wait, _BRIEF_SECONDS))
        return task.done()

    async def _follow(self, name: str, fit: StoredFit) -> None:
        def has_ended() -> bool:
            with self.database.read() as connection:
                return not jobs.is_active(connection, fit.job)

        with suppress(ServiceError):  # a prediction will meet it again, and report it
            if await self.waiters.until(fit.job, has_ended, bool, inf, _PAUSE_SECONDS):
                await self.catalog.prepare(name, fit.id)
