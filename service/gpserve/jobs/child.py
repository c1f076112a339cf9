"""Run one task in a process of its own, which can be killed and can crash without harm."""

import dataclasses
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from threadpoolctl import threadpool_limits

from gpserve import logs, tasks
from gpserve.errors import InvalidError, ServiceError
from gpserve.settings import Settings
from gpserve.tasks import File, Work
from gpserve_engine.errors import EngineError

log = logging.getLogger(__name__)

# A fork of a clean, preloaded process starts in 30 ms. Windows can only spawn, in a second.
if sys.platform == "win32":
    _context = multiprocessing.get_context("spawn")
else:
    _context = multiprocessing.get_context("forkserver")

# Starting a process also polls all the others, which is not safe beside a thread that closes one.
_bookkeeping = threading.Lock()

_SECONDS_BETWEEN_REPORTS = 0.05


@dataclass(frozen=True)
class Report:
    fraction: float
    stage: str | None


@dataclass(frozen=True)
class Crash:
    """The process ended without an answer."""

    exit_code: int | None

    def __str__(self) -> str:
        if self.exit_code is None:
            return "could not be started"
        if self.exit_code < 0:
            return f"was ended by signal {-self.exit_code}"
        return f"exited with code {self.exit_code}"


Outcome = File | ServiceError | Crash


@dataclass(frozen=True)
class Call:
    """A task and all that it is given, in the form in which a job stores them."""

    task: str
    parameters: object
    work: Work


def warm_up() -> None:
    """Start the process that children are forked from, so that the first job need not wait."""
    # Each child imports the script that started its parent, which in turn imports gpserve.cli.
    _context.set_forkserver_preload([__name__, "gpserve.cli", *tasks.load_all()])

    def fork_once() -> None:
        with _started(_context.Process(daemon=True)):
            pass

    threading.Thread(target=fork_once, name="warm-up", daemon=True).start()


@contextmanager
def _started(process: BaseProcess) -> Iterator[None]:
    with _bookkeeping:
        process.start()
    try:
        yield
    finally:
        with _bookkeeping:
            process.kill()
            process.join()
            process.close()


@dataclass(frozen=True)
class Child:
    process: BaseProcess
    pipe: Connection

    def receive(self, timeout: float) -> Report | Outcome | None:
        """The next message, or None if there is none in time."""
        try:
            return self.pipe.recv() if self.pipe.poll(timeout) else None
        except (EOFError, OSError):
            with _bookkeeping:
                self.process.join(5)
                return Crash(self.process.exitcode)


@contextmanager
def running(call: Call, settings: Settings, threads: int) -> Iterator[Child]:
    """Start a task. When the block ends, so has its process."""
    ours, theirs = _context.Pipe(duplex=False)
    process = _context.Process(target=_main, args=(theirs, call, settings, threads), daemon=True)
    with ours, theirs, _started(process):
        theirs.close()  # or the child's death would not show as the end of the pipe
        yield Child(process, ours)


def _main(pipe: Connection, call: Call, settings: Settings, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logs.configure(settings)
    if sys.platform != "win32":
        os.nice(settings.job_niceness)
    threadpool_limits(threads)
    pipe.send(_perform(call, dataclasses.replace(call.work, progress=_Reporter(pipe))))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _perform(call: Call, work: Work) -> File | ServiceError:
    try:
        if call.task not in tasks.TASKS:  # a process that was spawned has nothing preloaded
            tasks.load_all()
        return tasks.TASKS[call.task].perform(work, call.parameters)
    except ServiceError as error:
        return error
    except EngineError as error:
        return InvalidError(str(error))
    except Exception as error:
        log.exception("Task failed", extra={"task": call.task, "surrogate": work.definition.name})
        return ServiceError(
            f"The work ended with an unexpected {type(error).__name__}. "
            "The worker's log has the details."
        )


@dataclass
class _Reporter:
    """Passes progress on, but no more often than is of use."""

    pipe: Connection
    sent_at: float = 0.0
    stage: str | None = None

    def __call__(self, fraction: float, stage: str | None = None, /) -> None:
        if stage != self.stage or time.monotonic() - self.sent_at > _SECONDS_BETWEEN_REPORTS:
            self.sent_at, self.stage = time.monotonic(), stage
            self.pipe.send(Report(min(max(float(fraction), 0.0), 1.0), stage))
