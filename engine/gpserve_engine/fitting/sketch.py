"""A quick fit to some of the runs, and what it makes of all of them.

Screening and the search for regimes need dozens of these, so it tries one form and no more.
"""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import calibrated
from gpserve_engine.fitting.candidates import FAINT_NOISE, Candidate, Stage
from gpserve_engine.fitting.optimise import Effort
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.fitting.search import SEARCH_ROWS
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import MATERN52

_EFFORT = Effort(tolerance=1.0, steps=12)
MILD_LOG = 3.0  # the log of an input's largest value over its smallest


@dataclass(frozen=True)
class Sketch:
    """Each array has all the runs (n,). Those that were fitted are predicted from the others."""

    candidate: Candidate
    component: Component
    errors: Floats  # on the latent scale
    stds: Floats
    misses: Floats  # the same errors, in the output's units
    slopes: Floats  # of the latent scale, at each run's value

    @classmethod
    def of(cls, runs: Runs, fitted: Flags, start: "Sketch | None" = None) -> "Sketch":
        problem = Problem(runs.take(fitted), FitOptions())
        rows = np.sort(np.random.default_rng(0).permutation(len(problem.runs))[:SEARCH_ROWS])
        parameters = problem.start(MATERN52)
        # A log suits most positive inputs, but not one that is spread evenly down to nearly 0.
        is_mild = np.abs(problem.warpable.naming(problem.plain_logs).input_warps) < MILD_LOG
        logs = bool(np.all(is_mild | (runs.scales.floors > 0)[problem.owners]))
        form = Form(MATERN52, "constant", noisy=True, logs=logs, warped=True)
        parameters.array += problem.plain_logs * logs
        if start and start.candidate.parameters.array.shape == parameters.array.shape:
            parameters = start.candidate.parameters.copy()
            parameters.log_noise = np.maximum(parameters.log_noise, FAINT_NOISE)
        candidate = Stage(problem, rows, lambda: None).fit(form, parameters, _EFFORT)
        component = calibrated(problem, candidate)
        transform, posterior = component.hyperparameters.output_transform, component.posterior
        errors, variances = np.empty((2, len(runs)))
        errors[fitted], own = posterior.leave_one_out(problem.runs.repeats())
        variances[fitted] = component.scale * np.maximum(own - posterior.diagonal, 0)
        mean, variances[~fitted] = component.latent(runs.x[~fitted])
        errors[~fitted] = transform.forward(runs.y[~fitted]) - mean
        slopes = transform.slope(runs.y)
        variances += component.white_variance(True) + (runs.known_noise * slopes) ** 2
        misses = runs.y - transform.inverse(transform.forward(runs.y) - errors)
        return cls(candidate, component, errors, np.sqrt(variances), misses, slopes)

    @property
    def scores(self) -> Floats:
        """The sizes of the errors, in stds."""
        return np.minimum(np.abs(self.errors), 1e100 * self.stds) / self.stds

    @property
    def log_densities(self) -> Floats:
        return log_densities(self.scores, self.stds / self.slopes)


def log_densities(scores: Floats, stds: Floats) -> Floats:
    """Of errors of this many stds. By Student's t, so that a few misses do not decide."""
    return -np.log(stds) - 2.5 * np.log1p(scores**2 / 4)


def worst(scores: Floats, count: int) -> Flags:
    """Flags for the `count` largest."""
    flags = np.zeros(len(scores), dtype=bool)
    flags[np.argsort(-scores, kind="stable")[:count]] = True
    return flags
