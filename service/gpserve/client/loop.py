"""Suggest, run, store and refit, until done. `Client.learn` and `gpserve run` are this loop.

One thread decides what to do next, and each piece of work has a thread of its own. So slots go on
while the service fits and suggests.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from gpserve.client.connection import NoServiceError
from gpserve.client.pace import Pace, Work
from gpserve.client.plan import FEWEST_RUNS, Learned, Plan, Stop, has_stalled
from gpserve.client.runners import Job, Point, Runner
from gpserve.errors import ServiceError
from gpserve.schemas.fits import Fit
from gpserve.schemas.suggestions import MOST_POINTS_FROM_A_FIT

_TICK = 0.2  # seconds; on Windows, Ctrl-C does not end a wait
_LAST_REQUEST_SECONDS = 10

Then = Callable[[Future[Any]], object]


class Loop:
    def __init__(
        self,
        runner: Runner,
        plan: Plan,
        on_round: Callable[[Learned], object] | None = None,
        *,
        lockstep: bool = False,
    ) -> None:
        """In `lockstep` all work is done in turn, by the caller's thread, and so is repeatable."""
        self._runner, self._ledger, self._plan = runner, runner.ledger, plan
        self._on_round, self._lockstep = on_round, lockstep
        inputs = len(self._ledger.definition.inputs)
        self._enough = max(plan.initial or max(10, 2 * inputs + 2), FEWEST_RUNS)
        most_ahead = 2 * plan.parallel if plan.is_seeking else max(4 * plan.parallel, plan.batch)
        self._pace = Pace(plan.parallel, most_ahead)
        self._work: dict[Future[Any], tuple[Work, float, Then | None]] = {}
        self._ready: list[Point] = []
        self._most_asked = MOST_POINTS_FROM_A_FIT
        self._refusal: ServiceError | None = None  # of even one more point
        self._wanted_since = math.inf
        self._unfitted = math.inf  # runs that have ended since the last round began
        self._tried = 0  # runs that had succeeded when a fit last began
        self._fitted = self._enough  # the same, of the last fit that ended
        self._fit: Fit | None = None
        self._fit_failure: ServiceError | None = None
        self._errors: dict[int, float] = {}  # by the number of dear runs that had succeeded
        self._error: float | None = None
        self._is_good = False
        self._told: Learned | None = None

    def run(self) -> Learned:
        with ExitStack() as at_the_end:
            at_the_end.callback(self._release)
            at_the_end.callback(self._wait_for_runs)
            at_the_end.callback(self._runner.stop)
            try:
                for job in self._runner.resume():
                    self._launch(job, "adopted run")
                while (acted := self._act()) or self._work:
                    self._collect(0 if acted else _TICK)
            except Exception as trouble:
                if self._going("run", "adopted run"):  # they are paid for
                    self._runner.say(f"{trouble} The runs under way may finish first.")
                self._wait_for_runs()
                raise
        if (error := self._refusal or self._fit_failure) and self._stopped != "failing":
            raise error
        return self._tell()

    # What to do next

    def _act(self) -> bool:
        """Begin the most urgent piece of work, if there is any."""
        if self._ready and self._free > 0 and not self._stopped:
            if job := self._runner.start(self._ready.pop(0)):
                self._launch(job, "run")
        elif self._is_round_due():
            self._begin_round()
        elif (count := self._wanted()) > 0 and self._may_ask():
            self._ask(count)
        else:
            return False
        return True

    @property
    def _free(self) -> int:
        return self._plan.parallel - len(self._going("run", "adopted run"))

    @property
    def _lacking(self) -> int:
        """The successes that are still needed for the first fit."""
        return max(self._enough - self._ledger.succeeded, FEWEST_RUNS - self._ledger.dear, 0)

    @property
    def _stopped(self) -> Stop | None:
        plan = self._plan
        if self._is_good:
            return "target_error"
        if self._runner.is_failing:
            return "failing"
        if plan.budget is None:
            return "stalled" if has_stalled(self._errors, self._enough) else None
        return "budget" if self._runner.spent >= plan.budget else None

    def _is_round_due(self) -> bool:
        if not self._unfitted or self._going("fit") or self._is_storing():
            return False
        if not self._going("store") and (self._stopped or not self._ready):
            return True  # no run is under way, or about to be
        is_due = self._unfitted >= self._plan.batch or self._pace.is_quick("fit") or not self._tried
        return is_due and not self._lacking and not self._stopped

    def _is_storing(self) -> bool:
        return len(self._going("store")) > len(self._going("run", "adopted run"))

    def _wanted(self) -> int:
        """How many points to ask for."""
        plan, going = self._plan, len(self._going("store"))
        if self._stopped or self._going("suggestion"):
            return 0
        needed = max(self._lacking - going, self._free) if self._lacking else 0
        count = max(needed, self._free + self._pace.ahead)
        if self._lockstep:
            count = self._lacking or plan.batch
        elif plan.is_seeking and not self._fit and (self._lacking or self._going("fit")):
            # Filling the space keeps the slots busy until the first fit, but is of less use.
            affordable = max(self._enough + plan.parallel, (plan.budget or 0) // 3)
            count = min(count, max(needed, affordable - self._ledger.succeeded - going))
        if plan.budget is not None:
            count = min(count, plan.budget - self._runner.spent)
        return min(count - len(self._ready), self._most_asked)

    def _may_ask(self) -> bool:
        """Unless the points would be much the better for a run or a fit that is about to come."""
        self._wanted_since = min(self._wanted_since, now := time.monotonic())
        if not self._going("fit"):
            return not self._is_storing()
        if self._pace.is_quick("fit") and now - self._wanted_since < self._pace.patience:
            return False
        # Runs that are far quicker than a fit would spend the whole budget before it ends.
        horizon = self._fitted * (1.5 if self._plan.is_seeking else 2) + self._plan.parallel
        return self._ledger.succeeded + len(self._ready) < horizon and not self._is_storing()

    # The work

    def _launch(self, job: Job, work: Work) -> None:
        def store() -> None:
            for run in runs.result():
                self._ledger.add(run)

        def count(stored: Future[None]) -> None:
            stored.result()
            self._unfitted += 1

        runs = self._begin(work, job)
        self._begin("store", store, count)

    def _ask(self, count: int) -> None:
        def take(points: Future[list[Point]]) -> None:
            try:
                self._ready += points.result()
            except NoServiceError:
                raise
            except ServiceError as error:
                if fit and (error.status >= 500 or any(k.error for k in fit.outputs.values())):
                    self._runner.say(f"{error} Points fill the space until the next fit.")
                    self._fit = None if self._fit == fit else self._fit
                elif count > 1:  # among choices and integers, there may be room for fewer
                    self._most_asked = count // 2
                else:
                    self._most_asked, self._refusal = 0, error
                    self._unfitted += not self._fit

        fit, self._wanted_since = None if self._lacking else self._fit, math.inf
        goal = self._plan.request(count, has_fit=bool(fit))
        ask = partial(self._runner.reserve, goal, fit.number if fit else None)
        self._begin("suggestion", ask, take)

    def _begin_round(self) -> None:
        self._unfitted, dear = 0, self._ledger.dear
        if dear >= FEWEST_RUNS and (
            not self._lacking or self._stopped == "budget" or self._refusal
        ):
            self._tried = self._ledger.succeeded
            self._begin("fit", self._refit, partial(self._end_round, dear))
        elif self._ledger.added:
            self._tell()

    def _refit(self) -> tuple[Fit, float | None, bool]:
        """A fit and, for a target, the worst error that a verdict rests on, and if all are good."""
        client, name, plan = self._ledger.client, self._ledger.name, self._plan
        fit = client.fit(name, **plan.fit_options)
        if plan.target_error is None:
            return fit, None, False
        found = client.validation(name, output=plan.goal.get("output"), fit=fit.number).outputs
        # An undefined error is that of a constant output.
        error = max(getattr(getattr(k, k.based_on), plan.metric) or 0.0 for k in found.values())
        is_good = all(each.verdict.code == "good" for each in found.values())
        return fit, error, is_good and error <= plan.target_error

    def _end_round(self, dear: int, fitted: Future[tuple[Fit, float | None, bool]]) -> None:
        self._fitted, self._fit_failure = self._tried, None
        try:
            self._fit, self._error, self._is_good = fitted.result()
        except ServiceError as error:
            # With no budget, only fits can end the loop.
            if isinstance(error, NoServiceError) or self._plan.budget is None:
                raise
            self._fit_failure = error
            self._runner.say(f"{error} No run is lost.")
        if self._error is not None:
            self._errors[dear] = min(self._error, self._errors.get(dear, math.inf))
        self._tell()

    def _tell(self) -> Learned:
        stopped = None if self._going("store") or self._unfitted else self._stopped
        state = Learned(self._fit, self._ledger.added, self._ledger.failed, self._error, stopped)
        if self._on_round and state != self._told:
            self._on_round(state)
        self._told = state
        return state

    # Threads

    def _begin(self, work: Work, do: Callable[[], Any], then: Then | None = None) -> Future[Any]:
        def settle() -> None:
            try:
                future.set_result(do())
            except BaseException as error:
                future.set_exception(error)

        future = Future[Any]()
        self._work[future] = work, time.monotonic(), then
        if self._lockstep:
            settle()
        else:  # not a pool's thread, which would hold up the exit until a fit has ended
            threading.Thread(target=settle, daemon=True).start()
        return future

    def _going(self, *kinds: Work) -> list[Future[Any]]:
        return [future for future, (work, *_) in self._work.items() if work in kinds]

    def _collect(self, seconds: float) -> None:
        for future in wait(self._work, seconds, FIRST_COMPLETED).done:
            work, began, then = self._work.pop(future)
            self._pace.record(work, time.monotonic() - began)
            (then or Future.result)(future)

    def _wait_for_runs(self) -> None:
        while wait(self._going("store"), _TICK).not_done:
            pass

    def _release(self) -> None:
        wait(self._going("suggestion"), _LAST_REQUEST_SECONDS)
        with suppress(ServiceError):  # they expire anyway, and an earlier error matters more
            self._runner.release()
