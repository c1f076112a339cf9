"""One running process of the service: what every use case is given."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import sqlalchemy as sa
from anyio import CapacityLimiter, to_thread

from gpserve.errors import StartupError, UnavailableError
from gpserve.jobs.queue import Queue
from gpserve.jobs.worker import working
from gpserve.runtime.arrivals import Arrivals
from gpserve.runtime.catalog import Catalog
from gpserve.runtime.waiting import Waiters
from gpserve.settings import Settings
from gpserve.storage import surrogates
from gpserve.storage.database import Database
from gpserve.storage.migrate import migrate
from gpserve.storage.surrogates import StoredSurrogate

T = TypeVar("T")


@dataclass
class Node:
    settings: Settings
    database: Database
    queue: Queue
    catalog: Catalog
    waiters: Waiters
    arrivals: Arrivals
    _brief_threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    _threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    _computing: int = 0

    # After either transaction the catalog forgets the surrogate. So whatever this node has
    # changed or told a caller, its next prediction knows.

    @contextmanager
    def read(self, name: str) -> Iterator[tuple[sa.Connection, StoredSurrogate]]:
        """A consistent view of one surrogate."""
        try:
            with self.database.read() as connection:
                yield connection, surrogates.get(connection, name)
        finally:
            self.catalog.forget(name)

    @contextmanager
    def write(self, name: str) -> Iterator[tuple[sa.Connection, StoredSurrogate]]:
        """A transaction on one surrogate, which other writers to it wait for, on every node."""
        try:
            with self.database.write() as connection:
                yield connection, surrogates.get(connection, name, lock=True)
        finally:
            self.catalog.forget(name)

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        """Do heavy work in a thread, a few at a time, and refuse it if too much is waiting.

        Work that is `brief`, up to about 50 ms, has threads of its own and is never refused.
        """
        if brief:
            return await to_thread.run_sync(work, limiter=self._brief_threads)
        with self.large_request():
            return await self.in_heavy_thread(work)

    @contextmanager
    def large_request(self) -> Iterator[None]:
        """Count one as in progress, or refuse it. This belongs to the event loop."""
        if self._computing >= self.settings.max_large_requests:
            raise UnavailableError(
                f"{self._computing} large requests are in progress, which is the limit. "
                "Try again, or raise GPSERVE_MAX_LARGE_REQUESTS on the service."
            )
        self._computing += 1
        try:
            yield
        finally:
            self._computing -= 1

    async def in_heavy_thread(self, work: Callable[[], T]) -> T:
        """For use within a `large_request`."""
        return await to_thread.run_sync(work, limiter=self._threads)


@contextmanager
def open_node(settings: Settings) -> Iterator[Node]:
    """Connect, migrate, and run a worker if the settings ask for one."""
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(settings.database)))
        try:
            migrate(database)
            queue = Queue(database, settings)
        except (UnavailableError, sa.exc.DatabaseError) as error:
            cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
            raise StartupError(f"Cannot open the database {database}: {cause}") from error
        catalog, waiters = Catalog(database, settings), Waiters()
        node = Node(
            settings, database, queue, catalog, waiters, Arrivals(database, catalog, waiters)
        )
        if settings.worker:
            stack.enter_context(working(database, queue, settings, node.waiters.notify))
        yield node
