"""Which fit answers for a name, and its models: in memory, so a prediction needs no query."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial

from anyio import CapacityLimiter, to_thread

from gpserve.fitted import FittedSurrogate
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings
from gpserve.storage import fits, model_format, surrogates
from gpserve.storage.database import Database
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve_engine.threads import own_threads

# The longest that another node's change goes unnoticed.
FRESH_SECONDS = 0.2
# Predictions that come at least this often are not held up for long by a new fit's loading.
_STEADY_SECONDS = 1.0
_HELD_UP_SECONDS = 0.2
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


@dataclass
class _Known:
    """All that this node has learnt of a name since it last forgot it."""

    lookups: dict[int | None, _Lookup] = field(default_factory=dict)
    answering: StoredFit | None = None  # the fit that last answered by default
    answered_at: float = 0.0
    surrogate_id: int = 0  # of that fit; another node may delete it, and use the name again


@dataclass(frozen=True)
class _Loaded:
    name: str
    variables: tuple[str, ...]  # their names when it was read
    fitted: FittedSurrogate
    nbytes: int
    operations_per_point: float


@dataclass(frozen=True)
class _Loading:
    task: asyncio.Task[_Loaded]
    since: float = field(default_factory=time.monotonic)


class Catalog:
    """`forget` may be called from any thread; the rest belongs to the event loop."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._known: dict[str, _Known] = {}
        self._loaded: OrderedDict[int, _Loaded] = OrderedDict()  # by fit id; last used comes last
        self._loading: dict[int, _Loading] = {}
        # Threads of their own, so that predictions never queue behind writers.
        self._lookup_threads = CapacityLimiter(4)
        self._loading_threads = CapacityLimiter(2)

    @property
    def nbytes(self) -> int:
        return sum(loaded.nbytes for loaded in list(self._loaded.values()))

    def forget(self, name: str | None = None) -> None:
        """Look this surrogate up afresh next time; by default, all of them."""
        if name is None:
            self._known.clear()
        else:
            self._known.pop(name, None)

    def refresh(self, name: str) -> None:
        """As `forget`, after an answer that told of no new fit."""
        if known := self._known.get(name):
            known.lookups.clear()

    async def served(self, name: str, number: int | None = None) -> Served:
        """Fit `number`, else the pinned fit, else the newest that went live.

        While that newest loads, a steady stream of predictions stays with the fit that it had,
        unless this node has forgotten the name, as it does whenever it may have told of the new.
        """
        if len(self._known) > _MAX_LOOKUPS:
            self._known.clear()
        known = self._known.setdefault(name, _Known())
        lookup = known.lookups.get(number)
        if lookup is None or time.monotonic() > lookup.stale_at:
            lookup = known.lookups[number] = self._start_lookup(name, number)
        task = lookup.task
        surrogate, fit = task.result() if task.done() else await asyncio.shield(task)
        if (loaded := self._ready(surrogate, fit)) is None:
            loading = self._start_loading(name, fit.id)
            if (patience := loading.since + _HELD_UP_SECONDS - time.monotonic()) > 0:
                await asyncio.wait([loading.task], timeout=patience)
            older = self._stand_in(surrogate, fit) if number is None else None
            if older and not loading.task.done() and (loaded := self._ready(surrogate, older)):
                fit = older
            else:
                loaded = await asyncio.shield(loading.task)
            if loaded.variables != surrogate.definition.names:  # renamed between the two queries
                self.forget(name)
                return await self.served(name, number)
        if number is None:
            known.answering, known.answered_at = fit, time.monotonic()
            known.surrogate_id = surrogate.id
        return Served(surrogate.definition, fit.number, loaded.fitted, loaded.operations_per_point)

    async def prepare(self, name: str, fit_id: int) -> None:
        """Load a fit, if it is the one that answers by default."""
        surrogate, fit = await self._start_lookup(name, None).task
        if fit.id == fit_id and not self._ready(surrogate, fit):
            await asyncio.shield(self._start_loading(name, fit_id).task)

    def _ready(self, surrogate: StoredSurrogate, fit: StoredFit) -> _Loaded | None:
        loaded = self._loaded.get(fit.id)
        if loaded is None or loaded.variables != surrogate.definition.names:
            return None
        self._loaded.move_to_end(fit.id)
        return loaded

    def _stand_in(self, surrogate: StoredSurrogate, new: StoredFit) -> StoredFit | None:
        known = self._known.get(surrogate.name)
        if known is None or time.monotonic() > known.answered_at + _STEADY_SECONDS:
            return None
        older = known.answering
        is_refit = older and known.surrogate_id == surrogate.id and older.number < new.number
        return older if is_refit and surrogate.default_fit is None else None

    def _start_lookup(self, name: str, number: int | None) -> _Lookup:
        task = asyncio.create_task(
            to_thread.run_sync(self._look_up, name, number, limiter=self._lookup_threads)
        )
        task.add_done_callback(partial(self._after_lookup, name, number))
        return _Lookup(task, time.monotonic() + FRESH_SECONDS)

    def _after_lookup(self, name: str, number: int | None, task: asyncio.Task[object]) -> None:
        if task.cancelled() or task.exception():
            self.forget(name)
        elif number is not None and (known := self._known.get(name)):
            known.lookups.pop(None, None)  # this fit may be newer than the default that we know

    def _look_up(self, name: str, number: int | None) -> tuple[StoredSurrogate, StoredFit]:
        with self._database.read() as connection:
            surrogate = surrogates.get(connection, name)
            return surrogate, fits.served(connection, surrogate, number)

    def _start_loading(self, name: str, fit_id: int) -> _Loading:
        def forget_if_failed(task: asyncio.Task[_Loaded]) -> None:
            if task.cancelled() or task.exception():
                self.forget(name)  # so that no older fit hides the failure

        if fit_id not in self._loading:
            self._loading[fit_id] = _Loading(asyncio.create_task(self._load(name, fit_id)))
            self._loading[fit_id].task.add_done_callback(forget_if_failed)
        return self._loading[fit_id]

    async def _load(self, name: str, fit_id: int) -> _Loaded:
        threads = self._loading_threads
        try:
            variables, fitted = await to_thread.run_sync(self._read, name, fit_id, limiter=threads)
            self._make_room(name, fitted.nbytes)  # now, before the factors take their memory
            with own_threads(self._settings.fit_threads):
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
            self.nbytes + nbytes > self._settings.model_cache_bytes
            or len(self._loaded) >= _MAX_FITS
        ):
            self._loaded.popitem(last=False)
