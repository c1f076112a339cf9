"""From runs and options to a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.candidates import Candidate
from gpserve_engine.fitting.checks import check, check_rows, refuse_conflicts
from gpserve_engine.fitting.explanation import explain, warnings
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Problem
from gpserve_engine.fitting.search import most_bytes, select
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import MATERN52
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.emulator import Emulator

__all__ = ["check", "condition", "fit_model", "most_bytes"]

DEFAULTS = FitOptions()


def fit_model(
    runs: Runs,
    options: FitOptions = DEFAULTS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Emulator:
    """Fit one output. The same runs, in any order, and the same options give the same model."""
    check(runs, options)
    usable = runs.usable()
    problem = Problem(usable, _without_search(options) if usable.is_constant else options)
    selection = select(problem, progress)
    components = tuple(_component(problem, each, weight) for each, weight in selection.blend)
    notices = tuple(warnings(usable, selection.blend[0][0].assessment.error))
    model = Blend(components=components, runs=usable, failed_runs=runs.failed, warnings=notices)
    model = replace(model, explanation=tuple(explain(model, selection, options)))
    progress(1.0)
    return model


def condition(model: Emulator, runs: Runs) -> Emulator:
    """Keep the model's components, hyperparameters and calibration, and condition on `runs`."""
    usable, kept = runs.usable(), [each.hyperparameters for each in model.processes]
    check_rows(usable, linear_trend=any(each.trend == "linear" for each in kept))
    _check_still_applies(model, usable)
    explanation = ("The components and hyperparameters are those of an earlier fit.",)
    updated = replace(model.condition(usable), failed_runs=runs.failed, explanation=explanation)
    error = float(np.sqrt(np.mean((updated.leave_one_out().mean - usable.y) ** 2)))
    return replace(updated, warnings=tuple(warnings(usable, error)))


def _component(problem: Problem, candidate: Candidate, weight: float) -> Component:
    component = replace(problem.component(candidate.form, candidate.parameters), weight=weight)
    if not problem.options.calibrate:
        return component
    # Fitted noise is widened as held-out errors ask, but is known well enough to need no margin.
    found = candidate.assessment
    noise_inflation = max(found.standardised_error, 1.0) if candidate.form.noisy else 1.0
    return replace(component, inflation=found.inflation, noise_inflation=noise_inflation)


def _without_search(options: FitOptions) -> FitOptions:
    """A constant output has nothing to choose by."""
    return replace(
        options,
        kernel=MATERN52.name if options.kernel == "auto" else options.kernel,
        trend="constant" if options.trend == "auto" else options.trend,
        input_transform="none" if options.input_transform == "auto" else options.input_transform,
        noise="none" if options.noise == "auto" else options.noise,
    )


def _check_still_applies(model: Emulator, runs: Runs) -> None:
    """Hyperparameters say nothing of what never varied, and would be confidently wrong about it."""
    remedy = "fit again without from_fit"
    if model.runs.is_constant and not runs.is_constant:
        raise EngineError(f"The output was constant in the earlier fit, and now varies: {remedy}.")
    woken = ~model.runs.varying & runs.varying
    if woken.any():
        name = runs.input_name(int(np.argmax(woken)))
        raise EngineError(f"{name} was constant in the earlier fit, and now varies: {remedy}.")
    if not model.runs.conflicts() and not all(
        each.hyperparameters.noise for each in model.processes
    ):
        refuse_conflicts(runs, "a fit without noise", remedy)
