"""Build a surrogate of a Python function: suggest, evaluate, submit and refit, until done."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpserve.client.arrays import SuggestedPoints
from gpserve.client.calls import Calls
from gpserve.client.rows import flat
from gpserve.errors import InvalidError, ServiceError
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.suggestions import GOAL_SEEKING, NewSuggestions, Strategy
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.validation import Metric

# From one point, in declared order, to a number, a row or a dict by name. None or NaN is a failure.
Simulator = Callable[..., Any]

_FEWEST_RUNS = 3  # that a fit takes
_MOST_FAILURES = 100  # in a row; then it is the simulator that is wrong, not the points
_STALLED = 0.9  # of the best error at half as many runs


@dataclass(frozen=True)
class Learned:
    """Where the loop stands."""

    fit: Fit | None  # the latest; None while too few runs have succeeded
    runs: int  # made by this loop, the failed ones too
    failed: int
    error: float | None  # of the worst output; measured only if there is a target
    stopped: Literal["budget", "target_error", "stalled", "failing"] | None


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
    strategy: Strategy | None = None,
    output: str | None = None,
    threshold: float | None = None,
    gradients: bool = False,
    seed: int = 0,
    fit_options: Mapping[str, Any] | None = None,
    on_round: Callable[[Learned], object] | None = None,
) -> Learned:
    """Make at most `budget` runs, or as many as bring the validated error to `target_error`.

    A target counts as reached only with a good verdict, which takes at least 30 runs.
    Sobol points come first, until `initial` runs have succeeded, counting those already stored.
    Each run is stored as soon as it is made, so after any interruption another call carries on.
    With no budget, the loop also stops if doubling the runs has not helped, or if all runs fail.

    Where fidelities are declared, the simulator also takes `fidelity`, a name. With `gradients` it
    returns a pair: the outputs, and their gradients (outputs, inputs).
    """
    if budget is None and target_error is None:
        raise InvalidError("Give a budget of runs, a target_error, or both.")
    if (budget is not None and budget < 1) or (target_error is not None and not target_error > 0):
        raise InvalidError("The budget and the target_error must be positive.")
    definition = client.definition(name)
    goal = {"strategy": strategy, "output": output, "threshold": threshold, "seed": seed}
    _check(definition, NewSuggestions.model_validate({"count": batch, **goal}), gradients)
    enough = max(initial or max(10, 2 * len(definition.inputs) + 2), _FEWEST_RUNS)
    runs = failed = failures_in_a_row = 0
    errors: dict[int, float] = {}  # by the number of dear runs that had succeeded

    while True:
        succeeded, dear = _count_successes(client, definition)
        fit, error, is_good = None, None, False
        if dear >= _FEWEST_RUNS and (runs == budget or succeeded >= enough):
            fit = client.fit(name, **fit_options or {})
        if fit and target_error is not None:
            error, is_good = _validate(client, name, fit, output, metric)
            errors[dear] = min(error, errors.get(dear, error))

        stopped: Any = None
        if is_good and error is not None and target_error is not None and error <= target_error:
            stopped = "target_error"
        elif runs == budget:
            stopped = "budget"
        elif budget is None and failures_in_a_row >= _MOST_FAILURES:
            stopped = "failing"
        elif budget is None and _has_stalled(errors, enough):
            stopped = "stalled"
        state = Learned(fit, runs, failed, error, stopped)
        if on_round and (runs or fit):
            on_round(state)
        if stopped:
            return state

        count = batch if fit else max(enough - succeeded, _FEWEST_RUNS - dear)
        count = count if budget is None else min(count, budget - runs)
        how: Any = {**goal, "fit": fit.number} if fit else {"strategy": "sobol", "seed": seed}
        points = client.suggest(name, count, **how)
        for worked in _run(client, definition, simulator, points, gradients):
            runs, failed = runs + 1, failed + (not worked)
            failures_in_a_row = 0 if worked else failures_in_a_row + 1


def _check(definition: Definition, goal: NewSuggestions, gradients: bool) -> None:
    """Refuse now what the service would refuse only after the first runs were paid for."""
    outputs = definition.output_names
    needs_one = len(outputs) > 1 and (goal.strategy in GOAL_SEEKING or goal.threshold is not None)
    if goal.output not in outputs and (goal.output is not None or needs_one):
        raise InvalidError(f"output must be one of {quoted(outputs)}.")
    if gradients and (definition.fidelities or definition.field_names == outputs):
        raise InvalidError("Gradients are not supported for a field, or together with fidelities.")


def _count_successes(client: Calls, definition: Definition) -> tuple[int, int]:
    """The stored runs that gave an output, and how many of them are of the dearest fidelity."""
    rows = client.evaluations(definition.name)
    worked = np.isfinite(rows.y).any(axis=1)
    dear = (
        worked & (rows.fidelity == definition.fidelities[-1]) if definition.fidelities else worked
    )
    return int(worked.sum()), int(dear.sum())


def _run(
    client: Calls,
    definition: Definition,
    simulator: Simulator,
    points: SuggestedPoints,
    has_gradients: bool,
) -> list[bool]:
    """Evaluate and store each point. Returns whether each gave any output."""
    worked: list[bool] = []
    try:
        for k, x in enumerate(points.x):
            which: dict[str, Any] = {"fidelity": points.fidelity[k]} if points.fidelity else {}
            result, slopes = simulator(x.copy(), **which), None
            if has_gradients and result is not None:
                result, slopes = _as_pair(result)
            y = _as_row(result, definition)
            client.add(definition.name, x[None], y, gradients=slopes, **which)
            worked.append(bool(np.isfinite(y).any()))
    except BaseException:
        with suppress(ServiceError):  # they expire anyway, and the first error matters more
            client.release(definition.name, points.ids[len(worked) :])
        raise
    return worked


def _as_pair(result: Any) -> tuple[Any, list[Any]]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise InvalidError(
            "With gradients=True, the simulator must return a pair: outputs and gradients."
        )
    return result[0], [result[1]]


def _as_row(result: Any, definition: Definition) -> Matrix:
    outputs = definition.output_names
    if isinstance(result, Mapping):
        if missing := [each for each in outputs if each not in result]:
            raise InvalidError(f"The simulator's result has no {quoted(missing)}: {result!r:.500}")
        result = [result[each] for each in outputs]
    row = flat(result, definition, "of the simulator's result")
    for span in definition.columns.values():
        if not np.isfinite(row[span]).all():  # a run that diverged anywhere has failed
            row[span] = np.nan
    return row[None]


def _validate(
    client: Calls, name: str, fit: Fit, output: str | None, metric: Metric
) -> tuple[float, bool]:
    """The worst error that a verdict rests on, and whether every verdict is good."""
    reports = client.validation(name, output=output, fit=fit.number).outputs.values()
    # An undefined error is that of a constant output.
    error = max(getattr(getattr(each, each.based_on), metric) or 0.0 for each in reports)
    return error, all(each.verdict.code == "good" for each in reports)


def _has_stalled(errors: Mapping[int, float], initial: int) -> bool:
    """Whether the last doubling of the runs gained next to nothing. Few runs are too erratic."""
    newest = max(errors, default=0)
    earlier = [error for runs, error in errors.items() if 2 * initial <= runs <= newest / 2]
    later = [error for runs, error in errors.items() if runs > newest / 2]
    return bool(earlier) and min(later) >= _STALLED * min(earlier)
