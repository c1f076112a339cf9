"""Take one job to its end: claim it, watch its processes, and store what comes of it."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from gpserve.errors import ServiceError, UnavailableError
from gpserve.jobs import child, kinds
from gpserve.jobs.child import Crash, Report
from gpserve.jobs.crew import Capacity, Crew
from gpserve.jobs.kinds import Change, Plan
from gpserve.jobs.queue import Queue
from gpserve.settings import Settings
from gpserve.storage import analyses, jobs
from gpserve.storage.database import Database
from gpserve.storage.jobs import Claim, Job

log = logging.getLogger(__name__)
T = TypeVar("T")

# A job that takes its own process down is given up sooner than one whose worker died, which is
# seldom the job's doing. But it can be, so that is counted too.
MAX_CRASHES = 3
MAX_ATTEMPTS = 8

_CHECK_SECONDS = 0.25
_TURN_SECONDS = 2  # after which a series of analyses gives way to those that wait for its slot
_SAVE_PATIENCE_SECONDS = 120


class Stopping(BaseException):
    """The worker is shutting down. Not an Exception, or DBOS would record the job as failed."""


@dataclass(frozen=True)
class Runner:
    database: Database
    queue: Queue
    settings: Settings
    capacity: Capacity
    stopping: threading.Event

    def run(self, job: Job) -> None:
        """Return when the job has ended, or is in other hands."""
        for crashes in range(1, MAX_CRASHES + 1):
            child.starter.warm_up()  # first, or a worker that dies as it starts would cost attempts
            if self.stopping.is_set():
                raise Stopping
            if (claim := self._write(lambda connection: jobs.claim(connection, job))) is None:
                return
            try:
                crash = self._attempt(claim)
            except Stopping:
                with suppress(UnavailableError), self.database.write() as connection:
                    jobs.release(connection, claim)
                raise
            except Exception:
                log.exception("Could not run a job", extra=_about(claim))
                self._fail(claim, ServiceError("The worker failed. Its log has the details."))
                return
            if crash is None:
                return
            log.warning("A job's process %s", crash.cause, extra=_about(claim))
            if crashes == MAX_CRASHES:
                message = f"Its process crashed {crashes} times; the last time it {crash.cause}."
                self._fail(claim, UnavailableError(message))

    def _attempt(self, claim: Claim) -> Crash | None:
        if claim.attempt > MAX_ATTEMPTS:
            message = (
                f"It was started {MAX_ATTEMPTS} times, and its worker or its process died each "
                "time. The workers' logs say how; a worker that logs nothing may lack memory."
            )
            self._fail(claim, UnavailableError(message))
            return None
        plan = self._patiently(lambda: self._plan(claim))
        if plan is None:
            return None
        # Each attempt has half the processes of the last, which may have lacked memory.
        most = max(self.settings.fit_threads // 2 ** (claim.attempt - 1), 1)
        crew = Crew(plan, self.settings, self.capacity, most)
        watch = _Watch(self.database, claim, plan, crew)
        with closing(crew):
            try:
                failure = self._supervise(watch)
            except OSError as error:
                self.stopping.wait(_CHECK_SECONDS)
                return Crash(f"could not be started ({error})")
            if failure is None and watch.is_held:
                self._save(claim, partial(watch.finish, plan.conclude(crew.results)))
        if not isinstance(failure, ServiceError):
            return failure
        self._fail(claim, failure)
        return None

    def _plan(self, claim: Claim) -> Plan | None:
        with self.database.read() as connection:
            held = jobs.holds(connection, claim)
            return kinds.plan(connection, claim, self.settings, self.queue) if held else None

    def _supervise(self, watch: "_Watch") -> ServiceError | Crash | None:
        """Run the calls until they end or must be ended."""
        crew, setting = watch.crew, watch.plan.time_limit_setting
        limit: float = getattr(self.settings, setting)
        crew.grow()
        about = {"surrogate": watch.plan.work.definition.name, "pid": next(iter(crew.pids), None)}
        log.info("Job started", extra=_about(watch.claim) | about)
        while watch.is_held and not crew.has_finished:
            failure = crew.listen(_CHECK_SECONDS)
            if self.stopping.is_set() and not crew.has_finished:
                raise Stopping
            if crew.seconds > limit:
                return UnavailableError(
                    f"It ran past the time limit of {limit:g} seconds. Ask for less, or "
                    f"raise GPSERVE_{setting.upper()} on the workers."
                )
            if failure is not None:
                return failure
            crew.grow()
            watch.check_in()
        return None

    def _save(self, claim: Claim, change: Change) -> None:
        """Hold a result through any outage, but not for a database that refuses only this."""
        while True:
            with suppress(UnavailableError):
                self._write(change, _SAVE_PATIENCE_SECONDS)
                log.info("Job ended", extra=_about(claim))
                return
            with suppress(UnavailableError):
                refused = UnavailableError("Its result could not be stored. Is the disk full?")
                self._fail(claim, refused, patience=0)
                return

    def _fail(self, claim: Claim, error: ServiceError, patience: float = math.inf) -> None:
        self._write(lambda connection: jobs.fail(connection, claim, error), patience)
        log.info("Job failed: %s", error, extra=_about(claim))

    def _write(self, change: Callable[[sa.Connection], T], patience: float = math.inf) -> T:
        def transaction() -> T:
            with self.database.write() as connection:
                return change(connection)

        return self._patiently(transaction, patience)

    def _patiently(self, action: Callable[[], T], patience: float = math.inf) -> T:
        """Repeat `action` for as long as the database is away, up to `patience` seconds."""
        deadline = time.monotonic() + patience
        while True:
            try:
                return action()
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                if self.stopping.wait(0.5):
                    raise Stopping from None


@dataclass
class _Watch:
    """Keeps a job's row and its processes in step. The work outlasts a database outage."""

    database: Database
    claim: Claim
    plan: Plan
    crew: Crew
    is_held: bool = True
    _began: float = field(default_factory=time.monotonic)
    _checked: float = field(default_factory=time.monotonic)
    _reported: Report = field(default_factory=lambda: Report(0.0, None))
    _kept: int = 0  # of the crew's results, which are in the order in which they came

    def check_in(self) -> None:
        if time.monotonic() - self._checked < _CHECK_SECONDS:
            return
        with suppress(UnavailableError):
            with self.database.read() as connection:
                self.is_held = jobs.holds(connection, self.claim)
                had_turn = self.plan.keep and self._checked - self._began > _TURN_SECONDS
                if had_turn and analyses.is_awaited(connection, self.claim.job.id):
                    self.crew.wind_down()
            report, count = self.crew.report, len(self.crew.results)
            if self.is_held and (report, count) != (self._reported, self._kept):
                with self.database.write() as connection:
                    self._keep(connection)
                    jobs.report(connection, self.claim, report.fraction, report.stage)
                self._reported, self._kept = report, count
        self._checked = time.monotonic()

    def finish(self, conclusion: Change, connection: sa.Connection) -> None:
        self._keep(connection)
        conclusion(connection)

    def _keep(self, connection: sa.Connection) -> None:
        if self.plan.keep and (new := list(self.crew.results.items())[self._kept :]):
            self.plan.keep(connection, dict(new))


def _about(claim: Claim) -> dict[str, object]:
    return {"job": f"{claim.job.table_name}/{claim.job.id}", "attempt": claim.attempt}
