"""Build a surrogate of a Python function."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gpserve.client.calls import Calls
from gpserve.client.connection import given
from gpserve.client.loop import Loop
from gpserve.client.plan import Learned, Plan
from gpserve.client.rows import flat
from gpserve.client.runners import Job, Ledger, Point, Runner, has_output
from gpserve.errors import InvalidError
from gpserve.schemas.rows import Batch, quoted
from gpserve.schemas.validation import Metric

# From one point, in declared order, to a number, a row or a dict by name. None or NaN is a failure.
Simulator = Callable[..., Any]

_MOST_FAILURES = 100  # in a row, where no budget bounds them


def learn(
    client: Calls,
    name: str,
    simulator: Simulator,
    *,
    budget: int | None = None,
    target_error: float | None = None,
    metric: Metric = "nrmse",
    batch: int = 5,
    initial: int | None = None,
    parallel: int = 1,
    gradients: bool = False,
    fit_options: Mapping[str, Any] | None = None,
    on_round: Callable[[Learned], object] | None = None,
    **goal: Any,
) -> Learned:
    """Make at most `budget` runs, or as many as bring the validated error to `target_error`.

    The `goal` is whatever `suggest` takes: `strategy`, `objectives`, `seed` and so on.
    A target counts as reached only with a good verdict, which takes at least 30 runs.
    Sobol points come first, until `initial` runs have succeeded, counting those already stored.
    Each run is stored as soon as it is made, so after any interruption another call carries on.
    It ends early if choices and integers leave no point to run.
    With no budget, the loop also stops if doubling the runs has not helped, or if all runs fail.

    With `parallel` above 1, so many threads call the simulator, and go on during fits.
    Where fidelities are declared, the simulator also takes `fidelity`, a name. With `gradients` it
    returns a pair: the outputs, and their gradients (outputs, inputs).
    """
    options = fit_options or {}
    plan = Plan(
        given(goal), budget, target_error, metric, batch, initial, parallel, gradients, options
    )
    ledger = Ledger(client, name)
    plan.check(ledger.definition)
    return Loop(_Function(ledger, plan, simulator), plan, on_round, lockstep=parallel == 1).run()


class _Function(Runner):
    def __init__(self, ledger: Ledger, plan: Plan, simulator: Simulator) -> None:
        super().__init__(ledger)
        self._plan, self._simulator = plan, simulator
        self._calls = self._failures_in_a_row = 0

    @property
    def spent(self) -> int:
        return self._calls

    @property
    def is_failing(self) -> bool:
        return self._plan.budget is None and self._failures_in_a_row >= _MOST_FAILURES

    def say(self, text: str) -> None:
        logging.getLogger(__name__).warning(text)

    def start(self, point: Point) -> Job:
        self._calls += 1
        return partial(self._call, point)

    def _call(self, point: Point) -> list[Batch]:
        definition, slopes = self.ledger.definition, None
        result = self._simulator(point.x.copy(), **given({"fidelity": point.fidelity}))
        if self._plan.gradients and result is not None:
            if not isinstance(result, tuple) or len(result) != 2:
                raise InvalidError(
                    "With gradients=True, the simulator must return a pair: outputs and gradients."
                )
            result, slopes = result
        if isinstance(result, Mapping):
            if missing := [each for each in definition.output_names if each not in result]:
                raise InvalidError(
                    f"The simulator's result has no {quoted(missing)}: {result!r:.500}"
                )
            result = [result[each] for each in definition.output_names]
        run = self.ledger.as_run(
            point, flat(result, definition, "of the simulator's result"), slopes
        )
        self._failures_in_a_row = 0 if has_output(run) else self._failures_in_a_row + 1
        return [run]
