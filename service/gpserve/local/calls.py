"""Run tasks in the calling process, as a worker would in its children.

Threads gain nothing, as a fit is mostly Python. So if several calls take long, helper processes
take some. They are plain interpreters: `multiprocessing` would run a script's top level again.
"""

import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from gpserve.errors import InvalidError
from gpserve.tasks import TASKS, File, Task, Work
from gpserve_engine.errors import EngineError
from gpserve_engine.threads import (
    blas_held_to,
    own_threads,
    thread_count,
    useful_blas_threads,
)

_PATIENCE_SECONDS = 1.0  # about what a helper takes to start
_MOST_HELPERS, _MOST_COPIED_BYTES = 7, 2**26


class Call(NamedTuple):
    task: Task[Any, Any]
    parameters: bytes  # as JSON
    work: Work


def perform(calls: Sequence[Call], rows: int) -> list[File]:
    """The results of calls about a fit to so many rows. No thread or process outlives this."""
    cores, waiting, results = thread_count(), deque(range(len(calls))), dict[int, File]()
    blas = useful_blas_threads(rows, cores)
    # A large fit has the cores by itself. An embedded Python's executable is its host.
    is_python = "python" in Path(sys.executable or "").name
    is_shared = blas == 1 and is_python and all(map(_is_small, calls))
    count = min(cores - 1, len(calls) - 1, _MOST_HELPERS) if is_shared else 0
    with own_threads(cores), blas_held_to(blas), _helpers(count, calls, waiting, results):
        for index in _taken_from(waiting):
            results[index] = _run(calls[index])
    # What a helper could not do is done here, where its error can be raised.
    return [results.get(index) or perform([call], rows)[0] for index, call in enumerate(calls)]


def _run(call: Call) -> File:
    try:
        return call.task.perform(call.work, orjson.loads(call.parameters))
    except EngineError as error:
        raise InvalidError(str(error)) from error


def _is_small(call: Call) -> bool:
    return (
        sum(each.x.nbytes + each.y.nbytes for each in call.work.rows.values()) < _MOST_COPIED_BYTES
    )


def _taken_from(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _Helper(threading.Thread):
    """Hands calls to a process of its own, which it starts only if they have waited a while."""

    def __init__(
        self, calls: Sequence[Call], waiting: deque[int], results: dict[int, File]
    ) -> None:
        super().__init__()
        self._calls, self._waiting, self._results = calls, waiting, results
        self._dismissed, self._starting = threading.Event(), threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self.is_busy = False

    def run(self) -> None:
        self._dismissed.wait(_PATIENCE_SECONDS)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            with self._starting:
                if self._dismissed.is_set() or not self._waiting:
                    return
                self._process = _start(self._calls[-1].task.run.__module__)
            with self._process as process:
                assert process.stdin is not None
                assert process.stdout is not None
                pickle.load(process.stdout)  # it is ready
                self.is_busy = True
                for index in _taken_from(self._waiting):
                    task, parameters, work = self._calls[index]
                    mute = replace(work, progress=Work.progress)
                    pickle.dump((task.run.__module__, task.name, parameters, mute), process.stdin)
                    process.stdin.flush()
                    self._results[index] = pickle.load(process.stdout)
                    work.progress(1.0)

    def dismiss(self) -> None:
        with self._starting:
            self._dismissed.set()
            if self._process:
                self._process.kill()
        self.join()


@contextmanager
def _helpers(
    count: int, calls: Sequence[Call], waiting: deque[int], results: dict[int, File]
) -> Iterator[None]:
    """At the end they finish the calls that they have, unless there was an error."""
    with ExitStack() as stack:
        helpers = [_Helper(calls, waiting, results) for _ in range(count)]
        for each in helpers:
            each.start()
            stack.callback(each.dismiss)
        yield
        for each in helpers:
            if each.is_busy:
                each.join()


def _start(module: str) -> subprocess.Popen[bytes]:
    program = f"import sys; sys.path[:] = sys.argv[1:]; import {module}, {__name__} as m; m.serve()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def serve() -> None:
    """A helper's process. Any error ends it, as does the end of its caller."""
    answer: File | None = None
    with own_threads(1), blas_held_to(1):
        while True:
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            module, name, parameters, work = pickle.load(sys.stdin.buffer)
            import_module(module)
            answer = _run(Call(TASKS[name], parameters, work))
