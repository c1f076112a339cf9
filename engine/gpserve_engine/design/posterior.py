"""The aim of lowering a surrogate's error where measurements put the unknown inputs."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import sobol_points
from gpserve_engine.design.aims import Aim, candidates, merged
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.uq.inference.likelihood import Problem
from gpserve_engine.uq.inference.posterior import infer

NEAREST = 0.02  # of the way from a sample to any point, for a candidate beside the posterior


def at_posterior(problem: Problem, region: DesignRegion, count: int, seed: int) -> Aim:
    """To lower the variance, averaged over the posterior at the experiments' settings.

    Runs must keep apart, and a posterior can be tiny. So half the candidates lie around it.
    """
    inputs, random = region.inputs, region.generator(seed)
    samples = infer(problem, seed).samples

    def draw(size: int) -> tuple[Floats, Floats]:
        x = random.choice(problem.settings, size)
        x[:, problem.unknown] = random.choice(samples, size)
        reach = NEAREST ** random.random((size // 2, 1))
        start, end = inputs.coordinates(x[1::2]), sobol_points(size // 2, len(inputs), random)
        x[1::2] = inputs.from_coordinates(start + reach * (end - start))
        weights = np.ones(size)
        weights[1::2] = 0.01 * (NEAREST / reach[:, 0]) ** 4
        return merged(x, weights)

    x, weights = candidates(region, count, draw)
    return Aim(x, weights, np.ones(len(x)), is_integrated=True)
