"""From runs and options to a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.candidates import Candidate
from gpserve_engine.fitting.checks import check, check_rows, refuse_conflicts
from gpserve_engine.fitting.explanation import explain, is_constant, warnings
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Problem
from gpserve_engine.fitting.search import select
from gpserve_engine.gp.component import Component
from gpserve_engine.models.blend import Model

__all__ = ["check", "condition", "fit_model"]

DEFAULTS = FitOptions()


def fit_model(
    runs: Runs,
    options: FitOptions = DEFAULTS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Model:
    """Fit one output. The same runs, in any order, and the same options give the same model."""
    check(runs, options)
    usable = runs.usable()
    problem = Problem(usable, _without_search(options) if is_constant(usable) else options)
    selection = select(problem, progress)
    components = tuple(_component(problem, each, weight) for each, weight in selection.blend)
    notices = tuple(warnings(usable, selection.blend[0][0].assessment.error))
    model = Model(components, usable, runs.failed, notices)
    model = replace(model, explanation=tuple(explain(model, selection, options)))
    progress(1.0)
    return model


def condition(model: Model, runs: Runs) -> Model:
    """Keep the model's components, hyperparameters and calibration, and condition on `runs`."""
    usable, kept = runs.usable(), [each.hyperparameters for each in model.components]
    check_rows(usable, linear_trend=any(each.trend == "linear" for each in kept))
    _check_still_applies(model, usable)
    components = tuple(
        replace(
            Component.condition(each.hyperparameters, usable),
            initial_length_scales=each.initial_length_scales,
            weight=each.weight,
            inflation=each.inflation,
            noise_inflation=each.noise_inflation,
        )
        for each in model.components
    )
    explanation = ("The components and hyperparameters are those of an earlier fit.",)
    updated = Model(components, usable, runs.failed, explanation=explanation)
    error = float(np.sqrt(np.mean((updated.leave_one_out().mean - usable.y) ** 2)))
    return replace(updated, warnings=tuple(warnings(usable, error)))


def _component(problem: Problem, candidate: Candidate, weight: float) -> Component:
    component = replace(problem.component(candidate.form, candidate.parameters), weight=weight)
    if not problem.options.calibrate:
        return component
    # Fitted noise shares in the overrun, but is known well enough to need no margin.
    overrun = max(candidate.assessment.overrun, 1.0) if candidate.form.noisy else 1.0
    return replace(component, inflation=candidate.assessment.inflation, noise_inflation=overrun)


def _without_search(options: FitOptions) -> FitOptions:
    """A constant output has nothing to choose by."""
    return replace(
        options,
        kernel="matern52" if options.kernel == "auto" else options.kernel,
        trend="constant" if options.trend == "auto" else options.trend,
        input_transform="none" if options.input_transform == "auto" else options.input_transform,
        noise="none" if options.noise == "auto" else options.noise,
    )


def _check_still_applies(model: Model, runs: Runs) -> None:
    """Hyperparameters say nothing of what never varied, and would be confidently wrong about it."""
    remedy = "fit again without from_fit"
    if is_constant(model.runs) and not is_constant(runs):
        raise EngineError(f"The output was constant in the earlier fit, and now varies: {remedy}.")
    woken = (np.ptp(model.runs.x, axis=0) == 0) & (np.ptp(runs.x, axis=0) > 0)
    if woken.any():
        name = runs.input_name(int(np.argmax(woken)))
        raise EngineError(f"{name} was constant in the earlier fit, and now varies: {remedy}.")
    if not model.runs.conflicts() and not all(
        each.hyperparameters.noise for each in model.components
    ):
        refuse_conflicts(runs, "a fit without noise", remedy)
