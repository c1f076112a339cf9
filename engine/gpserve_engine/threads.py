"""Share blocks of array work among threads. NumPy releases the interpreter lock in its loops."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, so that it is found beside NumPy's
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_BLOCKS = 12  # about two milliseconds
_ROWS_PER_THREAD = 750  # with fewer, one more thread costs linear algebra more than it saves

_cores_in_use = threading.Lock()
_own_count = ContextVar("threads", default=0)
_holding = threading.Lock()
_holds: list[int] = []
_release = ExitStack()  # gives BLAS back the threads that it had before the first hold


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    return min((each.num_threads for each in _blas().lib_controllers), default=1)


def thread_count() -> int:
    """As many as BLAS may use, so `threadpool_limits` and OPENBLAS_NUM_THREADS govern both."""
    return _own_count.get() or blas_threads()


@contextmanager
def own_threads(count: int) -> Iterator[None]:
    """Set `thread_count` for this context alone, and leave BLAS's, which is the whole process's."""
    token = _own_count.set(count)
    try:
        yield
    finally:
        _own_count.reset(token)


def limit_blas(count: int) -> None:
    """As `threadpool_limits`, without its search for the libraries, which takes milliseconds."""
    _blas().limit(limits=count)


def useful_blas_threads(rows: int, cores: int) -> int:
    return min(max(rows // _ROWS_PER_THREAD, 1), cores)


@contextmanager
def blas_held_to(count: int) -> Iterator[None]:
    """Limit BLAS meanwhile. Threads may overlap in this: the least of their limits holds."""
    with _holding:
        _holds.append(count)
        limiter = _blas().limit(limits=min(_holds))
        if len(_holds) == 1:
            _release.enter_context(limiter)
    try:
        yield
    finally:
        with _holding:
            _holds.remove(count)
            if _holds:
                limit_blas(min(_holds))
            else:
                _release.close()


def in_threads(work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> list[R]:
    """`[work(item) for item in items]`, on `thread_count` threads that have one of BLAS's each.

    One call at a time has the cores. Any other, as from within `work`, stays on its own thread.
    Starting the threads takes about 0.2 ms. None outlives the call, so a fork is safe afterwards.
    """
    pending = deque(enumerate(items))
    threads = min(threads or thread_count(), len(pending)) if len(pending) > 1 else 1
    if threads < 2 or not _cores_in_use.acquire(blocking=False):
        return [work(item) for _, item in pending]
    results: dict[int, R] = {}
    taking = threading.Lock()

    def take() -> tuple[int, T] | None:
        with taking:
            return pending.popleft() if pending else None

    def drain() -> None:
        try:
            for index, item in iter(take, None):
                results[index] = work(item)
        finally:
            with taking:
                pending.clear()  # after an error, the others stop too

    try:
        with blas_held_to(1), ThreadPoolExecutor(threads - 1) as pool:
            helpers = []
            with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
                for _ in range(threads - 1):
                    helpers.append(pool.submit(copy_context().run, drain))  # with NumPy's errstate
            drain()
            for helper in helpers:
                helper.result()
    finally:
        _cores_in_use.release()
    return [results[index] for index in range(len(results))]


def shares(blocks: Iterable[T], most: int = 64) -> list[list[T]]:
    """Runs of cache-sized blocks, each worth a thread's while.

    They do not depend on the number of threads, so neither does a sum over them.
    """
    listed = list(blocks)
    size = max(_FEWEST_BLOCKS, -(-len(listed) // most))
    return [listed[start : start + size] for start in range(0, len(listed), size)]


def for_blocks(work: Callable[[T], None], blocks: Iterable[T]) -> None:
    """Do `work` on cache-sized blocks, none of which writes where another does."""
    if len(listed := list(blocks)) > _FEWEST_BLOCKS:
        in_threads(lambda share: list(map(work, share)), shares(listed))
    else:  # a small fit comes here thousands of times
        for block in listed:
            work(block)
