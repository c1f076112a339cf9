"""Which fit answers for a name, and its models: in memory, so a prediction needs no query."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from anyio import CapacityLimiter, to_thread

from gpserve.fitted import FittedSurrogate
from gpserve.schemas.surrogates import Definition
from gpserve.storage import fits, model_format, surrogates
from gpserve.storage.database import Database
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate

# The longest that another node's change goes unnoticed.
FRESH_SECONDS = 0.2
# Refits would otherwise fill the cache with models that nobody will ask for again.
_FITS_PER_SURROGATE = 4
_MAX_FITS = 256
_MAX_LOOKUPS = 10_000


@dataclass(frozen=True)
class Served:
    """A fit that is ready to answer."""

    definition: Definition
    number: int
    fitted: FittedSurrogate
    operations_per_point: float


@dataclass(frozen=True)
class _Lookup:
    """A query, finished or not, which all requests share until it is stale."""

    task: asyncio.Task[tuple[StoredSurrogate, StoredFit]]
    stale_at: float


@dataclass(frozen=True)
class _Loaded:
    name: str
    variables: tuple[str, ...]  # their names when it was read
    fitted: FittedSurrogate
    nbytes: int
    operations_per_point: float


class Catalog:
    """`forget` may be called from any thread; the rest belongs to the event loop."""

    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._lookups: dict[str, dict[int | None, _Lookup]] = {}
        self._loaded: OrderedDict[int, _Loaded] = OrderedDict()  # by fit id; last used comes last
        self._loading: dict[int, asyncio.Task[_Loaded]] = {}
        # Threads of their own, so that predictions never queue behind writers.
        self._lookup_threads = CapacityLimiter(4)
        self._loading_threads = CapacityLimiter(2)

    @property
    def nbytes(self) -> int:
        return sum(loaded.nbytes for loaded in list(self._loaded.values()))

    def forget(self, name: str | None = None) -> None:
        """Look this surrogate up afresh next time; by default, all of them."""
        if name is None:
            self._lookups.clear()
        else:
            self._lookups.pop(name, None)

    async def served(self, name: str, number: int | None = None) -> Served:
        """Fit `number`, else the pinned fit, else the newest that went live."""
        lookup = self._lookups.get(name, {}).get(number)
        if lookup is None or time.monotonic() > lookup.stale_at:
            lookup = self._start_lookup(name, number)
        task = lookup.task
        surrogate, fit = task.result() if task.done() else await asyncio.shield(task)
        variables, loaded = surrogate.definition.names, self._loaded.get(fit.id)
        if loaded is not None and loaded.variables == variables:
            self._loaded.move_to_end(fit.id)
        else:
            if fit.id not in self._loading:
                self._loading[fit.id] = asyncio.create_task(self._load(name, fit.id))
            loaded = await asyncio.shield(self._loading[fit.id])
            if loaded.variables != variables:  # they were renamed between the two queries
                self.forget(name)
                return await self.served(name, number)
        return Served(surrogate.definition, fit.number, loaded.fitted, loaded.operations_per_point)

    def _start_lookup(self, name: str, number: int | None) -> _Lookup:
        if len(self._lookups) > _MAX_LOOKUPS:
            self._lookups.clear()
        task = asyncio.create_task(
            to_thread.run_sync(self._look_up, name, number, limiter=self._lookup_threads)
        )
        task.add_done_callback(partial(self._after_lookup, name, number))
        lookup = _Lookup(task, time.monotonic() + FRESH_SECONDS)
        self._lookups.setdefault(name, {})[number] = lookup
        return lookup

    def _after_lookup(self, name: str, number: int | None, task: asyncio.Task[object]) -> None:
        if task.cancelled() or task.exception():
            self.forget(name)
        elif number is not None:  # this fit may be newer than the default that we know
            self._lookups.get(name, {}).pop(None, None)

    def _look_up(self, name: str, number: int | None) -> tuple[StoredSurrogate, StoredFit]:
        with self._database.read() as connection:
            surrogate = surrogates.get(connection, name)
            return surrogate, fits.served(connection, surrogate, number)

    async def _load(self, name: str, fit_id: int) -> _Loaded:
        threads = self._loading_threads
        try:
            variables, fitted = await to_thread.run_sync(self._read, name, fit_id, limiter=threads)
            self._make_room(name, fitted.nbytes)  # now, before the factors take their memory
            await to_thread.run_sync(fitted.prepare, limiter=threads)
        finally:
            del self._loading[fit_id]
        self._make_room(name, fitted.nbytes)  # another load may have used the room meanwhile
        loaded = _Loaded(name, variables, fitted, fitted.nbytes, fitted.operations_per_point)
        self._loaded[fit_id] = loaded
        return loaded

    def _read(self, name: str, fit_id: int) -> tuple[tuple[str, ...], FittedSurrogate]:
        with self._database.read() as connection:
            variables = surrogates.get(connection, name).definition.names
            content = fits.load_model(connection, fit_id)
        return variables, model_format.decode(content)

    def _make_room(self, name: str, nbytes: int) -> None:
        """Drop the fits that have gone longest unused, until one more is within the bounds."""
        siblings = [key for key, other in self._loaded.items() if other.name == name]
        if len(siblings) >= _FITS_PER_SURROGATE:
            del self._loaded[siblings[0]]
        while self._loaded and (
            self.nbytes + nbytes > self._max_bytes or len(self._loaded) >= _MAX_FITS
        ):
            self._loaded.popitem(last=False)
