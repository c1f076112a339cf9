"""Take one job to its end: claim it, watch its process, and store what comes of it."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import sqlalchemy as sa

from gpserve.errors import ServiceError, UnavailableError
from gpserve.jobs import child, kinds
from gpserve.jobs.child import Crash, Outcome, Report
from gpserve.jobs.kinds import Plan
from gpserve.settings import Settings
from gpserve.storage import jobs
from gpserve.storage.database import Database
from gpserve.storage.jobs import Claim, Job
from gpserve.tasks import File

log = logging.getLogger(__name__)
T = TypeVar("T")

# A job that takes its own process down is given up sooner than one whose worker died, which is
# seldom the job's doing. But it can be, so that is counted too.
MAX_CRASHES = 3
MAX_ATTEMPTS = 8

_CHECK_SECONDS = 0.25
_SAVE_PATIENCE_SECONDS = 120


class Stopping(BaseException):
    """The worker is shutting down. Not an Exception, or DBOS would record the job as failed."""


@dataclass(frozen=True)
class Runner:
    database: Database
    settings: Settings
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
        try:
            outcome = self._supervise(claim, plan)
        except OSError as error:
            self.stopping.wait(_CHECK_SECONDS)
            return Crash(f"could not be started ({error})")
        if isinstance(outcome, Crash):
            return outcome
        if isinstance(outcome, ServiceError):
            self._fail(claim, outcome)
        elif outcome is not None:
            self._save(claim, plan, outcome)
        return None

    def _plan(self, claim: Claim) -> Plan | None:
        with self.database.read() as connection:
            held = jobs.holds(connection, claim)
            return kinds.plan(connection, claim, self.settings) if held else None

    def _supervise(self, claim: Claim, plan: Plan) -> Outcome | None:
        """Run the task until it ends or must be ended. None if the claim has become void."""
        limit: float = getattr(self.settings, plan.time_limit_setting)
        with child.running(plan.call, self.settings, plan.threads) as running:
            about = {"surrogate": plan.call.work.definition.name, "pid": running.process.pid}
            log.info("Job started", extra=_about(claim) | about)
            started = checked = time.monotonic()
            unsaved = None
            while True:
                message = running.receive(_CHECK_SECONDS)
                if self.stopping.is_set() and not isinstance(message, File):
                    raise Stopping
                if time.monotonic() - started > limit:
                    return UnavailableError(
                        f"It ran past the time limit of {limit:g} seconds. Ask for less, or "
                        f"raise GPSERVE_{plan.time_limit_setting.upper()} on the workers."
                    )
                if isinstance(message, Report):
                    unsaved = message
                elif message is not None:
                    return message
                if time.monotonic() - checked >= _CHECK_SECONDS:
                    if not self._check_in(claim, unsaved):
                        return None
                    checked, unsaved = time.monotonic(), None

    def _check_in(self, claim: Claim, report: Report | None) -> bool:
        """Store any progress, and say whether to go on. The work outlasts a database outage."""
        with suppress(UnavailableError):
            with self.database.read() as connection:
                if not jobs.holds(connection, claim):
                    return False
            if report is not None:
                with self.database.write() as connection:
                    jobs.report(connection, claim, report.fraction, report.stage)
        return True

    def _save(self, claim: Claim, plan: Plan, result: File) -> None:
        """Hold a result through any outage, but not for a database that refuses only this."""
        while True:
            with suppress(UnavailableError):
                self._write(lambda c: plan.save(c, claim, result), _SAVE_PATIENCE_SECONDS)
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


def _about(claim: Claim) -> dict[str, object]:
    return {"job": f"{claim.job.table_name}/{claim.job.id}", "attempt": claim.attempt}
