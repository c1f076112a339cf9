"""Run one task in a process of its own, which can be killed and can crash without harm."""

import dataclasses
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import psutil
from threadpoolctl import threadpool_limits

from gpserve import logs, tasks
from gpserve.errors import InvalidError, ServiceError
from gpserve.jobs.processes import Forker, Main, Process, Spawner, ending
from gpserve.settings import Settings
from gpserve.tasks import File, Work
from gpserve_engine.errors import EngineError

log = logging.getLogger(__name__)

starter = (Forker if hasattr(os, "fork") else Spawner)(f"{__name__}:prepare")

_SECONDS_BETWEEN_REPORTS = 0.05


@dataclass(frozen=True)
class Report:
    fraction: float
    stage: str | None


@dataclass(frozen=True)
class Crash:
    """The process ended without an answer."""

    cause: str  # the rest of a sentence about the process


Outcome = File | ServiceError | Crash


@dataclass(frozen=True)
class Call:
    """A task and all that it is given, in the form in which a job stores them."""

    task: str
    parameters: object
    work: Work


@dataclass(frozen=True)
class Child:
    process: Process

    def receive(self, timeout: float) -> Report | Outcome | None:
        """The next message, or None if there is none in time."""
        pipe = self.process.pipe
        try:
            return pipe.recv() if pipe.poll(timeout) else None
        except (EOFError, OSError):
            return Crash(ending(self.process.end()))


@contextmanager
def running(call: Call, settings: Settings, threads: int) -> Iterator[Child]:
    """Start a task. When the block ends, so has its process."""
    process = starter.start()
    try:
        with suppress(ConnectionError):  # it has died already, and `receive` will say how
            process.pipe.send((call, settings, threads))
        yield Child(process)
    finally:
        process.end()
        process.pipe.close()


def prepare() -> Main:
    """What a child runs, once all that it needs is imported."""
    tasks.load_all()
    return _main


def _main(pipe: Connection) -> None:
    call, settings, threads = pipe.recv()
    threading.Thread(target=_exit_with_parent, args=[pipe], daemon=True).start()
    logs.configure(settings)
    _give_way(settings.job_niceness)
    threadpool_limits(threads)
    pipe.send(_perform(call, dataclasses.replace(call.work, progress=_Reporter(pipe))))


def _exit_with_parent(pipe: Connection) -> None:
    with suppress(OSError):
        pipe.poll(None)  # nothing more is sent, so this waits for the other end to close
    os._exit(1)


def _give_way(niceness: int) -> None:
    with suppress(OSError, psutil.Error):  # a sandbox may forbid it, which is no reason to fail
        if sys.platform != "win32":
            os.nice(niceness)
        elif niceness:
            psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)


def _perform(call: Call, work: Work) -> File | ServiceError:
    try:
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
