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
from gpserve.client.plan import Learned, Plan, Stop
from gpserve.client.refits import FEWEST_RUNS, Judged, Refits
from gpserve.client.runners import Job, Point, Runner
from gpserve.errors import ServiceError
from gpserve.schemas.suggestions import MOST_POINTS_FROM_A_FIT

_TICK = 0.2  # seconds; on Windows, Ctrl-C does not end a wait
_LAST_REQUEST_SECONDS = 10
_NO_ROOM = "There is no room"  # how the service refuses, when no point is left to suggest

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
        self._fits = Refits(self._ledger, plan)
        most_ahead = 2 * plan.parallel if plan.is_seeking else max(4 * plan.parallel, plan.batch)
        self._pace = Pace(plan.parallel, most_ahead)
        self._work: dict[Future[Any], tuple[Work, float, Then | None]] = {}
        self._ready: list[Point] = []
        self._most_asked = MOST_POINTS_FROM_A_FIT
        self._refusal: ServiceError | None = None  # of even one more point
        self._wanted_since = math.inf
        self._unfitted = math.inf  # runs that have ended since the last round began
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
        error = self._refusal if self._refusal and not self._stopped else self._fits.failure
        if error and self._stopped != "failing":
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
    def _stopped(self) -> Stop | None:
        plan = self._plan
        if self._fits.meets_target:
            return "target_error"
        if self._runner.is_failing:
            return "failing"
        if plan.budget is None and self._fits.has_stalled:
            return "stalled"
        if plan.budget is not None and self._runner.spent >= plan.budget:
            return "budget"
        return "exhausted" if _NO_ROOM in str(self._refusal) and not self._ready else None

    def _is_round_due(self) -> bool:
        if not self._unfitted or self._going("fit") or self._is_storing():
            return False
        if not self._going("store") and (self._stopped or not self._ready):
            return True  # no run is under way, or about to be
        is_due = self._unfitted >= self._plan.batch or self._pace.is_quick("fit")
        return is_due and not self._fits.lacking and not self._stopped

    def _is_storing(self) -> bool:
        return len(self._going("store")) > len(self._going("run", "adopted run"))

    def _wanted(self) -> int:
        """How many points to ask for."""
        plan, fits, going = self._plan, self._fits, len(self._going("store"))
        if self._stopped or self._going("suggestion"):
            return 0
        needed = max(fits.lacking - going, self._free) if fits.lacking else 0
        count = max(needed, self._free + self._pace.ahead)
        if self._lockstep:
            count = fits.lacking or plan.batch
        elif plan.is_seeking and not fits.latest and (fits.lacking or self._going("fit")):
            # Filling the space keeps the slots busy until the first fit, but is of less use.
            affordable = max(fits.initial + plan.parallel, (plan.budget or 0) // 3)
            count = min(count, max(needed, affordable - self._ledger.succeeded - going))
        if plan.budget is not None:
            count = min(count, plan.budget - self._runner.spent)
        return min(count - len(self._ready), self._most_asked)

    def _may_ask(self) -> bool:
        """Unless the points would be much the better for a run or a fit that is about to come."""
        self._wanted_since = min(self._wanted_since, now := time.perf_counter())
        if not self._going("fit"):
            return not self._is_storing()
        if self._pace.is_quick("fit") and now - self._wanted_since < self._pace.patience:
            return False
        # Runs that are far quicker than a fit would spend the whole budget before it ends.
        growth = 1.5 if self._plan.is_seeking else 2
        horizon = growth * max(self._fits.successes, self._fits.initial) + self._plan.parallel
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
                    fits.latest = None if fits.latest == fit else fits.latest
                elif count > 1:  # among choices and integers, there may be room for fewer
                    self._most_asked = count // 2
                else:
                    self._most_asked, self._refusal = 0, error
                    self._unfitted += not fits.latest

        fits, self._wanted_since = self._fits, math.inf
        fit = None if fits.lacking else fits.latest
        goal = self._plan.request(count, has_fit=bool(fit))
        ask = partial(self._runner.reserve, goal, fit.number if fit else None)
        self._begin("suggestion", ask, take)

    def _begin_round(self) -> None:
        def end(made: Future[Judged]) -> None:
            self._fits.take(made.result, successes, dear)
            if self._fits.failure:
                self._runner.say(f"{self._fits.failure} No run is lost.")
            self._tell()

        self._unfitted, successes, dear = 0, self._ledger.succeeded, self._ledger.dear
        is_last = self._stopped == "budget" or self._refusal
        if dear >= FEWEST_RUNS and (is_last or not self._fits.lacking):
            self._begin("fit", self._fits.make, end)
        elif self._ledger.added:
            self._tell()

    def _tell(self) -> Learned:
        stopped = None if self._going("store") or self._unfitted else self._stopped
        fits, ledger = self._fits, self._ledger
        state = Learned(fits.latest, ledger.added, ledger.failed, fits.error, stopped)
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
        self._work[future] = work, time.perf_counter(), then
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
            self._pace.record(work, time.perf_counter() - began)
            (then or Future.result)(future)

    def _wait_for_runs(self) -> None:
        while wait(self._going("store"), _TICK).not_done:
            pass

    def _release(self) -> None:
        wait(self._going("suggestion"), _LAST_REQUEST_SECONDS)
        with suppress(ServiceError):  # they expire anyway, and an earlier error matters more
            self._runner.release()
