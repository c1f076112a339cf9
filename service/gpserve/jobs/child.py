"""Run tasks in a process of their own, which can be killed and can crash without harm."""

import dataclasses
import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import SimpleQueue

import psutil

from gpserve import logs, tasks
from gpserve.errors import InvalidError, ServiceError
from gpserve.jobs.processes import Forker, Main, Process, Spawner, ending
from gpserve.settings import Settings
from gpserve.tasks import File, Work
from gpserve_engine.errors import EngineError
from gpserve_engine.threads import blas_threads, limit_blas, own_threads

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


@dataclass(frozen=True)
class Call:
    """A task and its parameters, in the form in which a job stores them."""

    task: str
    parameters: object
    outputs: Sequence[str] | None  # those that it is about; with None, all


@dataclass(frozen=True)
class Threads:
    blas: int = 1
    own: int = 1  # the engine's, which it starts only for blocks of work that are worth it


@dataclass(frozen=True)
class Child:
    """It is sent a `Call` with its models, reports on it, gives its result, and awaits the next."""

    process: Process

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # it has died already, and `receive` will say how
            self.process.pipe.send(message)

    def receive(self) -> Report | File | ServiceError | Crash:
        try:
            message: Report | File | ServiceError = self.process.pipe.recv()
        except (EOFError, OSError):
            return Crash(ending(self.process.end()))
        return message


def start(work: Work, settings: Settings, threads: Threads) -> Child:
    """A process that holds what the calls of a job share."""
    child = Child(starter.start())
    child.send((work, settings, threads))
    return child


def prepare() -> Main:
    """What a child runs, once all that it needs is imported."""
    tasks.load_all()
    blas_threads()  # finds the libraries, once for all forks
    gc.freeze()  # or the first full collection of each fork would walk, and so copy, all of it
    return _main


def _main(pipe: Connection) -> None:
    shared, settings, threads = pipe.recv()
    calls = SimpleQueue[tuple[Call, bytes | None]]()
    threading.Thread(target=_listen, args=[pipe, calls], daemon=True).start()
    logs.configure(settings)
    _give_way(settings.job_niceness)
    limit_blas(threads.blas)
    with own_threads(threads.own):
        while True:
            call, model = calls.get()
            own = {"outputs": call.outputs, "model": model, "progress": _Reporter(pipe)}
            pipe.send(_perform(call, dataclasses.replace(shared, **own)))


def _listen(pipe: Connection, calls: SimpleQueue[tuple[Call, bytes | None]]) -> None:
    """End the process as soon as its parent has gone, whatever it is doing."""
    try:
        while True:
            calls.put(pipe.recv())
    finally:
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
