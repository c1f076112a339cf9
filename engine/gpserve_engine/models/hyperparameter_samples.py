"""Other length scales that the runs allow.

With few runs for each input, a fit can take an input for unused, or for far smoother than it is.
Calibration widens each prediction for that, but leaves the verdict on the input as it was, and a
Sobol index would be sure of it. Rivals are drawn from the posterior of the length scales instead,
by the Metropolis algorithm.
"""

from dataclasses import replace
from math import log

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import Factor
from gpserve_engine.models.blend import Model

MOST_RIVALS = 8
RUNS_AN_INPUT = (10, 25)  # the rivals thin out between these, as the length scales settle
RUNS_TIMES_INPUTS = (600, 2_400)  # and between these, as their cost grows
OWN_STD = 1.5  # the prior of each log length scale, about their common level
LEVEL_STD = 2.0  # and of that level, about the distance between two runs


def rivals(model: Model, random: np.random.Generator) -> list[Component]:
    """Equally plausible variants of the model's components; none if the runs are plenty."""
    runs, inputs = len(model.runs), max(int(np.sum(np.ptp(model.runs.x, axis=0) > 0)), 1)
    need = np.interp(runs / inputs, RUNS_AN_INPUT, (1, 0))
    share = min(need, np.interp(runs * inputs, RUNS_TIMES_INPUTS, (1, 0)))
    counts = apportion(round(MOST_RIVALS * share) * model.calibrated, model.weights)
    chains = zip(model.components, counts, strict=True)
    return [rival for each, count in chains for rival in _chain(each, model.runs, count, random)]


def apportion(total: int, weights: Floats) -> list[int]:
    """Whole numbers that add up to `total`, in proportion to weights that add up to 1."""
    return [int(each) for each in np.diff(np.round(np.cumsum([0, *weights]) * total))]


def _chain(
    component: Component, runs: Runs, count: int, random: np.random.Generator
) -> list[Component]:
    if not count:
        return []
    posterior, hyper = component.posterior, component.hyperparameters
    ranges = np.ptp(posterior.points, axis=0)  # in length scales
    varying = np.flatnonzero(ranges > 0)
    basis, z = posterior.basis.at(posterior.points), hyper.output_transform.forward(runs.y)
    z = (z - np.median(z) * posterior.basis.constant) / hyper.variance**0.5

    def misfit_and_cost(stretch: Floats) -> tuple[float, float]:
        """With the variance integrated out, for length scales that are exp(stretch) as long."""
        points = posterior.points * np.exp(-stretch)
        matrix = KERNELS[hyper.kernel].cross(points, points)
        matrix[np.diag_indices_from(matrix)] += posterior.diagonal
        if (factor := Factor.of(matrix, basis)) is None:
            return 1.0, np.inf
        misfit = factor.solve(z)[2] + 1e-6
        scales = stretch[varying] - np.log(ranges[varying]) - log(len(varying)) / 2
        prior = len(scales) * scales.var() / OWN_STD**2 + (scales.mean() / LEVEL_STD) ** 2
        freedom = len(z) - basis.shape[1]
        return misfit, (freedom * log(misfit) + factor.log_determinant() + prior) / 2

    stretch, found = np.zeros(len(ranges)), []
    fitted, cost = misfit_and_cost(stretch)
    misfit = fitted
    for _ in range(count):
        for _ in range(max(48, 3 * len(varying))):
            moved = varying if random.random() < 0.15 else random.choice(varying)
            trial = stretch.copy()
            trial[moved] += random.normal() * 10 ** random.uniform(-0.7, 0.5)
            trial_misfit, trial_cost = misfit_and_cost(trial)
            if trial_cost < cost + random.exponential():
                stretch, misfit, cost = trial, trial_misfit, trial_cost
        growth = misfit / fitted
        changed = replace(
            hyper,
            length_scales=hyper.length_scales * np.exp(stretch),
            variance=hyper.variance * growth,
            noise=hyper.noise * growth**0.5,
            nugget=hyper.nugget * growth,
        )
        found.append(replace(Component.condition(changed, runs), inflation=component.inflation))
    return found
