"""The fits of a loop, and what they say of its target."""

import math
from collections.abc import Callable

from gpserve.client.connection import NoServiceError
from gpserve.client.plan import Plan
from gpserve.client.runners import Ledger
from gpserve.errors import ServiceError
from gpserve.schemas.fits import Fit

FEWEST_RUNS = 3  # that a fit takes
_STALLED = 0.9  # of the best error at half as many runs

Judged = tuple[Fit, float | None, bool]


class Refits:
    def __init__(self, ledger: Ledger, plan: Plan) -> None:
        self._ledger, self._plan = ledger, plan
        inputs = len(ledger.definition.inputs)
        self.initial = max(plan.initial or max(10, 2 * inputs + 2), FEWEST_RUNS)
        self.latest: Fit | None = None
        self.failure: ServiceError | None = None  # of the last one that was tried
        self.error: float | None = None
        self.meets_target = False
        self.successes = 0  # the runs that the last one was tried on
        self._errors: dict[int, float] = {}  # by the number of dear runs that had succeeded

    @property
    def lacking(self) -> int:
        """The successes that are still needed for the first."""
        return max(self.initial - self._ledger.succeeded, FEWEST_RUNS - self._ledger.dear, 0)

    @property
    def has_stalled(self) -> bool:
        """Whether the last doubling of the runs gained next to nothing. Few runs are erratic."""
        half, errors = max(self._errors, default=0) / 2, self._errors.items()
        earlier = [error for runs, error in errors if 2 * self.initial <= runs <= half]
        later = [error for runs, error in errors if runs > half]
        return bool(earlier) and min(later) >= _STALLED * min(earlier)

    def make(self) -> Judged:
        """A fit and, for a target, the worst error that a verdict rests on, and if it is met."""
        client, name, plan = self._ledger.client, self._ledger.name, self._plan
        fit = client.fit(name, **plan.fit_options)
        if plan.target_error is None:
            return fit, None, False
        found = client.validation(name, output=plan.goal.get("output"), fit=fit.number).outputs
        # An undefined error is that of a constant output.
        error = max(getattr(getattr(k, k.based_on), plan.metric) or 0.0 for k in found.values())
        is_good = all(each.verdict.code == "good" for each in found.values())
        return fit, error, is_good and error <= plan.target_error

    def take(self, made: Callable[[], Judged], successes: int, dear: int) -> None:
        """Take note of how one ended, which began with so many runs."""
        self.successes, self.failure = successes, None
        try:
            self.latest, self.error, self.meets_target = made()
        except ServiceError as error:
            # With no budget, only fits can end the loop.
            if isinstance(error, NoServiceError) or self._plan.budget is None:
                raise
            self.failure = error
        if self.error is not None:
            self._errors[dear] = min(self.error, self._errors.get(dear, math.inf))
