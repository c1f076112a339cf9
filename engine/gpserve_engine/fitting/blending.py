"""Fit one smooth surface to all of some runs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.candidates import Candidate
from gpserve_engine.fitting.explanation import explain
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Problem
from gpserve_engine.fitting.search import select
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.kernels import MATERN52
from gpserve_engine.gp.transforms import FAR_REACH, Log
from gpserve_engine.models.blend import Blend

PRECISE, ROUGH = 1e-3, 1e-2  # held-out errors, over the output's range

Fit = Callable[[Runs, FitOptions], Fitted]


def fit_blend(
    runs: Runs, options: FitOptions, progress: Callable[[float], None] = lambda fraction: None
) -> Fitted:
    """From the values alone."""
    problem = Problem(runs, _without_search(options) if runs.is_constant else options)
    return blend_for(problem, progress)


def blend_for(problem: Problem, progress: Callable[[float], None]) -> Fitted:
    selection = select(problem, progress)
    components = tuple(calibrated(problem, each, weight) for each, weight in selection.blend)
    model = Blend(components=components, runs=problem.runs)
    explanation = tuple(explain(model, selection, problem.options))
    return Fitted(replace(model, explanation=explanation), selection.blend[0][0].assessment.error)


def as_branch(fitted: Fitted) -> Component:
    """The heaviest component, with a wider std: its runs, or its form, were chosen to suit it."""
    component, rows = fitted.model.processes[0], len(fitted.model.runs)
    return replace(component, inflation=(component.inflation or 1.0) * min(1 + 12 / rows, 2))


def calibrated(problem: Problem, candidate: Candidate, weight: float = 1.0) -> Component:
    component = replace(problem.component(candidate.form, candidate.parameters), weight=weight)
    if not problem.options.calibrate:
        return component
    # Fitted noise is widened as held-out errors ask, but is known well enough to need no margin.
    found = candidate.assessment
    noise_inflation = max(found.standardised_error, 1.0) if candidate.form.noisy else 1.0
    hyper = _trusted_by(found.error / problem.runs.spread, component)
    return replace(
        component, hyperparameters=hyper, inflation=found.inflation, noise_inflation=noise_inflation
    )


def _trusted_by(error: float, component: Component) -> Hyperparameters:
    """Fitted logs that reach as far beyond the runs as the fit's relative `error` earns.

    A log that fits to a thousandth is the law of the output. One that fits roughly only evens out
    its scatter, and would turn a modest overshoot into a wild one.
    """
    hyper, posterior = component.hyperparameters, component.posterior
    trust = float(np.interp(np.log(error), np.log([PRECISE, ROUGH]), [1, 0]))
    output = hyper.output_transform
    if isinstance(output, Log) and not output.declared:
        output = replace(output, far=output.far * FAR_REACH ** (trust - 1))
    inputs = hyper.input_transforms
    if hyper.inputs.any_log:
        # Where an input's log runs out, the doubt is in proportion to what that input does.
        points = posterior.points[:: 1 + len(posterior.points) // 24]
        moves = np.abs(posterior.mean_gradient(points)).max(axis=0) * np.ptp(
            posterior.points, axis=0
        )
        effects = np.clip(2 * moves / (moves.max() or 1), 1e-3, 1)[: len(inputs)].tolist()
        inputs = tuple(
            replace(each, effect=effect) if isinstance(each, Log) else each
            for each, effect in zip(inputs, effects, strict=True)
        )
    return replace(hyper, output_transform=output, input_transforms=inputs)


def _without_search(options: FitOptions) -> FitOptions:
    """A constant output has nothing to choose by."""
    return replace(
        options,
        kernel=MATERN52.name if options.kernel == "auto" else options.kernel,
        trend="constant" if options.trend == "auto" else options.trend,
        input_transform="none" if options.input_transform == "auto" else options.input_transform,
        noise="none" if options.noise == "auto" else options.noise,
    )
