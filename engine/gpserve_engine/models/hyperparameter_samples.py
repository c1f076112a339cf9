"""Other length scales that the runs allow.

With few runs for each input, a fit can take an input for unused, or for far smoother than it is.
Calibration widens each prediction for that, but leaves the verdict on the input as it was, and a
Sobol index would be sure of it. Samples are drawn from the posterior of the length scales instead,
by the Metropolis algorithm.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.posterior import Factor

MOST_SAMPLES = 8
RUNS_AN_INPUT = (10, 25)  # the samples thin out between these, as the length scales settle
RUNS_TIMES_INPUTS = (600, 2_400)  # and between these, as their cost grows
OWN_STD = 1.5  # the prior of each log length scale, about their common level
LEVEL_STD = 2.0  # and of that level, about the distance between two runs


def hyperparameter_samples(
    components: Sequence[Component], runs: Runs, random: np.random.Generator
) -> list[Component]:
    """Equally plausible variants of calibrated components; none if the runs are plenty."""
    inputs = max(int(runs.varying.sum()), 1)
    need = np.interp(len(runs) / inputs, RUNS_AN_INPUT, (1, 0))
    share = min(need, np.interp(len(runs) * inputs, RUNS_TIMES_INPUTS, (1, 0)))
    chains = zip(components, apportion(round(MOST_SAMPLES * share), components), strict=True)
    return [sample for each, count in chains for sample in _chain(each, runs, count, random)]


def apportion(total: int, components: Sequence[Component]) -> list[int]:
    """Whole numbers that add up to `total`, in proportion to the components' weights."""
    weights = [each.weight for each in components]
    return [int(each) for each in np.diff(np.round(np.cumsum([0, *weights]) * total))]


def _chain(
    component: Component, runs: Runs, count: int, random: np.random.Generator
) -> list[Component]:
    if not count:
        return []
    posterior, hyper = component.posterior, component.hyperparameters
    ranges = np.zeros(len(hyper.length_scales))  # in length scales
    np.maximum.at(ranges, hyper.owners, np.ptp(posterior.points, axis=0))
    # Derivatives show an input's effect at every run, and leave no such doubt about it.
    varying = np.flatnonzero((ranges > 0) & ~runs.differentiated)
    if not len(varying):
        return []
    basis, z = posterior.basis.at(posterior.points), hyper.output_transform.forward(runs.y)
    z = (z - np.median(z) * posterior.basis.constant) / hyper.variance**0.5

    def misfit_and_cost(stretch: Floats) -> tuple[float, float]:
        """With the variance integrated out, for length scales that are exp(stretch) as long."""
        points = posterior.points * np.exp(-stretch[hyper.owners])
        matrix = hyper.kernel.cross(points, points)
        matrix[np.diag_indices_from(matrix)] += posterior.value_noise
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
        found.append(replace(component, hyperparameters=changed).on(runs))
    return found
