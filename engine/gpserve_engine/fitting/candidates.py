"""Fitting one candidate model to some of the rows, and comparing candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Indices
from gpserve_engine.data.runs import members
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.assessment import Assessment, assess
from gpserve_engine.fitting.optimise import Effort, minimise
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.posterior import JITTERS

FAINT_NOISE = -18.0  # a warm start lifts the log noise to where its gradient can be felt
ROUGH_ERROR = 0.1  # of the output's std
STRONG_WARP = 2.0
ERROR_SLACK = 0.35  # in log held-out error


@dataclass(frozen=True)
class Candidate:
    form: Form
    parameters: Parameters
    cost: float  # what the optimiser minimised
    assessment: Assessment


@dataclass(frozen=True)
class Stage:
    """A set of rows on which candidates are fitted, and so can be compared."""

    problem: Problem
    rows: Indices
    tick: Callable[[], None]

    @cached_property
    def repeats(self) -> list[Indices]:
        runs = self.problem.runs
        return members((runs.groups if self.problem.automatic else runs.sites.of_row)[self.rows])

    def fit(self, form: Form, start: Parameters, effort: Effort) -> Candidate:
        problem = self.problem
        exact = problem.likelihood(form, self.rows, self.repeats)
        space = problem.space(form, len(self.rows))
        for jitter in JITTERS:
            likelihood = replace(exact, nugget=exact.nugget + jitter)
            if fitted := minimise(likelihood, space, start, effort, self.tick):
                y, output = problem.runs.y[self.rows], problem.output_transform(fitted.parameters)
                assessment = assess(fitted, likelihood, space, y, output)
                return Candidate(form, fitted.parameters, space.cost(fitted), assessment)
        raise EngineError("The rows cannot be fitted with these options: try the defaults.")

    def vary(self, parent: Candidate, form: Form, effort: Effort) -> Candidate:
        """Fit another form, starting from what `parent` found."""
        problem, start = self.problem, parent.parameters.copy()
        if form.kernel != parent.form.kernel:
            start.log_scales = form.kernel.log_scales_like(parent.form.kernel, start.log_scales)
            start.coordinates *= exp(
                parent.form.kernel.log_scale_shift - form.kernel.log_scale_shift
            )
        if form.latent_axes > parent.form.latent_axes:
            component = problem.component(replace(parent.form, kernel=form.kernel), start)
            suggested = problem.latents.suggested_by(component, problem.runs.x)
            is_new = problem.latents.ranks >= parent.form.latent_axes
            start.coordinates[is_new] = suggested[is_new]
            # The latent axes take over most of the distance between levels.
            start.log_scales[len(problem.runs.types) + np.unique(problem.latents.placed)] += 1
        if form != parent.form:
            start.log_noise = np.maximum(start.log_noise, FAINT_NOISE)
        return self.fit(form, start, effort)


def rank(candidates: Sequence[Candidate]) -> list[tuple[Candidate, float]]:
    """The candidates of one stage, best first, each with its weight relative to the best.

    A density can be won by fitting a few rows very sharply, such as a plateau at zero under a
    strong log. So an error well above the best one counts heavily, whatever the loss says.
    """
    rows = candidates[0].assessment.rows
    least = min(each.assessment.error for each in candidates)
    losses = np.array([each.assessment.loss + _handicap(each) for each in candidates])
    excess = np.array([log(each.assessment.error / least) - ERROR_SLACK for each in candidates])
    losses += 3 * rows * np.maximum(excess, 0)
    # The losses are noisy and every candidate is a little wrong, so the weights are tempered.
    weights = np.exp((losses.min() - losses) / (4 + rows / 10))
    # In a rough fit the few largest values make most of the error, and a strong log overshoots
    # them. So where no log is the more accurate, that weighs as much as all the logs together.
    warps = np.abs([each.parameters.output_warp for each in candidates])
    surest, leader = int(np.argmin(excess)), int(np.argmin(losses))
    is_rough = candidates[surest].assessment.relative_error > ROUGH_ERROR
    if is_rough and warps[surest] < STRONG_WARP / 2 and warps[leader] > STRONG_WARP:
        weights[surest] = np.sort(weights)[-2:].sum()
        weights /= weights[surest]
    return [(candidates[k], float(weights[k])) for k in np.lexsort([losses, -weights])]


def _handicap(candidate: Candidate) -> float:
    """What extrapolates boldly must earn its place: a near tie goes to the plainer model."""
    form, rows = candidate.form, candidate.assessment.rows
    severity = max(abs(float(candidate.parameters.output_warp)) - 4, 0.0)
    return 2.0 * form.warped + 3.0 * (form.trend == "linear") + 6 * severity**2 / rows
