"""The aim of lowering a surrogate's error where measurements put the unknown inputs."""

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import sobol_points
from gpserve_engine.design.aims import POOL, Aim, candidates, merged
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.uq.inference.posterior import infer
from gpserve_engine.uq.inference.problem import Problem

NEAREST = 0.02  # of the way from a sample to any point, for a candidate beside the posterior


def at_posterior(problem: Problem, region: DesignRegion, count: int, seed: int) -> Aim:
    """To lower the variance, averaged over the posterior at the experiments' settings.

    Runs must keep apart, and a posterior can be tiny. So half the candidates lie around it.
    """
    inputs, random = region.inputs, region.generator(seed)
    samples = infer(problem, seed).samples

    def likely(size: int) -> Floats:
        x: Floats = random.choice(problem.settings, size)
        x[:, problem.unknown] = random.choice(samples, size)
        return x

    def draw(size: int) -> tuple[Floats, Floats]:
        x = likely(size)
        reach = NEAREST ** random.random((size // 2, 1))
        start, end = inputs.coordinates(x[1::2]), sobol_points(size // 2, len(inputs), random)
        x[1::2] = inputs.from_coordinates(start + reach * (end - start))
        weights = np.ones(size)
        weights[1::2] = 0  # they may be run, but their own variance does not matter
        return merged(x, weights)

    x, weights = candidates(region, count, draw)
    # A far run informs the posterior only if the model is right; a near one does in any case.
    gaps, _ = KDTree(inputs.coordinates(likely(POOL))).query(inputs.coordinates(x))
    return Aim(x, weights, np.exp(-gaps / NEAREST), is_integrated=True)
