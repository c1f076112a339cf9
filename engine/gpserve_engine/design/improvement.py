"""The runs most likely to improve on the best so far: log expected improvement.

In logs the criterion still ranks points where the improvement itself underflows (Ament and others,
2023). Pending points and the batch so far are believed to give the model's mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np
from scipy.special import erfcx, logsumexp, ndtr

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import sobol_points
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Belief, Emulator

CANDIDATES = 1024
CLIMBERS = 6  # half start from the best candidates, and half from the best runs
STEPS = 32  # tried by each climber in each round


@dataclass(frozen=True)
class _Improvement:
    belief: Belief  # once the presumed runs are made
    sign: int  # 1 to maximise, and -1 to minimise
    best: float  # of sign times the latent mean

    @classmethod
    def of(cls, belief: Belief, sign: int, leaders: Floats, presumed: Floats) -> "_Improvement":
        # The mean rather than the runs' values: with noise, the best of those was lucky.
        return cls(belief.after(presumed), sign, float(np.max(sign * belief.mean(leaders))))

    def log_expectation(self, x: Floats) -> Floats:
        """(m,), weighted, and in the output's units to first order."""
        belief, (mean, variance) = self.belief, self.belief.moments(x)
        std = np.sqrt(variance + 1e-16)
        slope = belief.output_slope(belief.output(np.array([self.sign * self.best])))
        standard = log_standard_improvement((self.sign * mean - self.best) / std)
        return np.asarray(log(belief.weight) + np.log(slope) + np.log(std) + standard)


def log_standard_improvement(z: Floats) -> Floats:
    """log E max(z + N(0, 1), 0) = log(pdf(z) + z cdf(z))."""
    near, far = np.clip(z, -1, 1e100), np.clip(-z, 1, 1e100)
    direct = np.log(np.exp(-(near**2) / 2) / sqrt(2 * pi) + near * ndtr(near))
    # pdf(z) (1 - |z| Mills' ratio), where the bracket tends to 1 / z^2 and then cancels.
    moderate = np.minimum(far, 1e3)
    bracket = (1 - moderate * sqrt(pi / 2) * erfcx(moderate / sqrt(2))) * (moderate / far) ** 2
    return np.asarray(np.where(z > -1, direct, np.log(bracket) - far**2 / 2 - log(2 * pi) / 2))


def expected_improvement(
    model: Emulator, region: DesignRegion, count: int, sign: int, seed: int
) -> Floats:
    """The runs (count, d) towards the maximum if `sign` is 1, or the minimum if it is -1."""
    inputs, batch = region.inputs, Batch.empty(region, count)
    random = region.generator(seed)
    leaders = model.runs.x[np.argsort(-sign * model.runs.y)[:64]]
    near_leaders = np.clip(inputs.coordinates(leaders[: CLIMBERS // 2]), 0, 1)
    for _ in range(count):
        believed = np.vstack([leaders, region.pending, batch.x])
        presumed = np.vstack([region.presumed, batch.x])
        parts = [_Improvement.of(each, sign, believed, presumed) for each in model.beliefs()]

        def score(coordinates: Floats, parts: list[_Improvement] = parts) -> Floats:
            x = inputs.from_coordinates(coordinates)
            free = region.is_new(x, count) & region.is_safe(x)
            free &= batch.is_apart(inputs.coordinates(x))
            return np.where(
                free, logsumexp([each.log_expectation(x) for each in parts], 0), -np.inf
            )

        candidates = sobol_points(CANDIDATES, len(inputs), random)
        best = candidates[np.argsort(-score(candidates))[: CLIMBERS - len(near_leaders)]]
        summit, height = _climb(score, np.vstack([best, near_leaders]), random)
        if height == -np.inf:
            raise EngineError(NO_ROOM.format(count=count))
        batch.add(inputs.from_coordinates(summit[None]))
    return batch.x


def _climb(
    score: Callable[[Floats], Floats], starts: Floats, random: np.random.Generator
) -> tuple[Floats, float]:
    """Random steps of all sizes in the unit cube: the score has cliffs, which gradients miss."""
    points, heights = starts, score(starts)
    climbers, d = starts.shape
    for _ in range(8 + min(2 * d, 32)):
        sizes = 10 ** random.uniform(-3.5, -0.5, (climbers, STEPS, 1))
        moved = random.random((climbers, STEPS, d)) < max(0.2, 3 / d)
        tried = np.clip(points[:, None] + sizes * moved * random.standard_normal(moved.shape), 0, 1)
        found = score(tried.reshape(-1, d)).reshape(climbers, STEPS)
        better = found.max(axis=1) > heights
        points = np.where(better[:, None], tried[np.arange(climbers), found.argmax(axis=1)], points)
        heights = np.maximum(heights, found.max(axis=1))
    return points[np.argmax(heights)], float(heights.max())
