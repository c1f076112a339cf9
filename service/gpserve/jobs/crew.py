"""Share the calls of one job among processes, as far as the worker has cores and memory free."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from gpserve.errors import ServiceError
from gpserve.jobs import child
from gpserve.jobs.child import Child, Crash, Report
from gpserve.jobs.kinds import Plan
from gpserve.settings import Settings
from gpserve.tasks import File


@dataclass
class Capacity:
    """The cores and bytes that a worker's jobs leave free, which is negative if they are short."""

    cores: int
    nbytes: int
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, plan: Plan, *, anyway: bool) -> bool:
        """Count one more process of this job, if there is room for it or `anyway`."""
        with self._lock:
            if taken := anyway or (plan.threads.blas <= self.cores and plan.nbytes <= self.nbytes):
                self.cores -= plan.threads.blas
                self.nbytes -= plan.nbytes
            return taken

    def give_back(self, plan: Plan) -> None:
        with self._lock:
            self.cores += plan.threads.blas
            self.nbytes += plan.nbytes

    @property
    def is_short(self) -> bool:
        return self.cores < 0 or self.nbytes < 0


@dataclass
class _Running:
    index: int  # of the call
    since: float = field(default_factory=time.monotonic)
    report: Report = field(default_factory=lambda: Report(0.0, None))


class Crew:
    """A job always has one process. It gives up any other, between calls, to a job that starts."""

    def __init__(self, plan: Plan, settings: Settings, capacity: Capacity, most: int) -> None:
        self._plan, self._settings, self._capacity, self._most = plan, settings, capacity, most
        self._started = time.monotonic()
        self._waiting = deque(range(len(plan.calls)))
        self._running: dict[Child, _Running] = {}  # in the order in which they began
        self._dismissed: list[Child] = []
        self.results: dict[int, File] = {}  # by the index of the call

    @property
    def has_finished(self) -> bool:
        return not (self._waiting or self._running)

    @property
    def pids(self) -> list[int]:
        return [each.process.pid for each in self._running]

    @property
    def seconds(self) -> float:
        """What the time limit applies to: the longest call if each is kept, or else the job."""
        starts = (each.since for each in self._running.values())
        now = time.monotonic()
        return now - (min(starts, default=now) if self._plan.keep else self._started)

    @property
    def report(self) -> Report:
        reports = [each.report for each in self._running.values()]
        done = len(self.results) + sum(each.fraction for each in reports)
        stage = next((each.stage for each in reports if each.stage), None)
        return Report(self._plan.fraction(done), stage)

    def grow(self) -> None:
        """Start all the processes that are of use and have room. An `OSError` says why not."""
        is_long = time.monotonic() - self._started >= child.starter.worthwhile_seconds
        while (
            self._waiting
            and len(self._running) < (self._most if is_long else 1)
            and self._capacity.take(self._plan, anyway=not self._running)
        ):
            try:
                new = child.start(self._plan.work, self._settings, self._plan.threads)
            except BaseException:
                self._capacity.give_back(self._plan)
                raise
            self._assign(new)

    def listen(self, timeout: float) -> ServiceError | Crash | None:
        """Wait for messages, and act on them. Returns any failure."""
        self._reap()
        by_pipe = {each.process.pipe: each for each in self._running}
        ready = wait(list(by_pipe), timeout)
        for sender in (each for pipe, each in by_pipe.items() if pipe in ready):
            message = sender.receive()
            if isinstance(message, Report):
                self._running[sender].report = message
            elif isinstance(message, File):
                self.results[self._running.pop(sender).index] = message
                if self._waiting and not (self._running and self._capacity.is_short):
                    self._assign(sender)
                else:
                    self._dismiss(sender)
            else:
                return message
        return None

    def wind_down(self) -> None:
        """Begin no more calls."""
        self._waiting.clear()

    def close(self) -> None:
        while self._running:
            busy, _ = self._running.popitem()
            busy.process.end()  # first, or it might complain of its closed pipe
            self._dismiss(busy)
        self._reap()

    def _assign(self, idle: Child) -> None:
        self._running[idle] = running = _Running(self._waiting.popleft())
        call = self._plan.calls[running.index]
        idle.send((call, self._plan.models(call.outputs)))

    def _dismiss(self, ending: Child) -> None:
        """It exits by itself, and the job's result need not wait for that."""
        ending.process.pipe.close()
        self._dismissed.append(ending)
        self._capacity.give_back(self._plan)

    def _reap(self) -> None:
        while self._dismissed:
            self._dismissed.pop().process.end()
