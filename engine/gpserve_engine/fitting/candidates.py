"""Fitting one candidate model to some of the rows, and comparing candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.calibration import Assessment, assess
from gpserve_engine.fitting.likelihood import NOISE, OUTPUT_BEND, scales_and_bends
from gpserve_engine.fitting.optimise import Effort, minimise
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.posterior import JITTERS

# Roughly the log length scale at which each kernel describes the same function as Matern 5/2.
LOG_SCALE_SHIFT = {"matern32": 0.5, "squared_exponential": -0.8, "matern52_anova": -0.8}
FAINT_NOISE = -18.0  # a warm start lifts the log noise to where its gradient can be felt
ERROR_SLACK = 0.35  # in log held-out error


@dataclass(frozen=True)
class Candidate:
    form: Form
    parameters: Floats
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
        return self.problem.runs.take(self.rows).repeats()

    def fit(self, form: Form, start: Floats, effort: Effort) -> Candidate:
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
        start = parent.parameters.copy()
        if form.kernel != parent.form.kernel:
            shift = LOG_SCALE_SHIFT.get(form.kernel, 0) - LOG_SCALE_SHIFT.get(parent.form.kernel, 0)
            scales, _ = scales_and_bends(start)
            scales[:] = np.minimum(scales, 5) + shift
        if form != parent.form:
            start[NOISE] = max(start[NOISE], FAINT_NOISE)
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
    return [(candidates[k], float(weights[k])) for k in np.argsort(losses, kind="stable")]


def _handicap(candidate: Candidate) -> float:
    """What extrapolates boldly must earn its place: a near tie goes to the plainer model."""
    form, rows = candidate.form, candidate.assessment.rows
    severity = max(abs(float(candidate.parameters[OUTPUT_BEND])) - 4, 0.0)
    return 2.0 * form.bent + 3.0 * (form.trend == "linear") + 6 * severity**2 / rows
