"""Acquisitions that choose the runs which would most lower the models' variance.

Each takes a pool of candidates and picks from it greedily. A pick, like a pending or a
failed run, lowers the covariance around it, and so sends the next pick elsewhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas
from scipy.special import log_ndtr, softmax

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.distributions import Inputs, sobol_points, sobol_scores
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Belief, Emulator
from gpserve_engine.uq import reliability

POOL = 1024
POPULATION = 16_384  # from which the pool along a threshold is drawn
MOST_BELIEFS = 8  # each holds a matrix of the pool's size squared
CAUTION = 2.0  # along a threshold, errors are taken to be this much larger than the model says


@dataclass
class _Pool:
    """One belief's covariance over the candidates, as it will be once the batch so far has run."""

    covariance: Floats  # (m, m) of the latent function
    noise: float
    worth: Floats  # (m,) of removing a unit of that variance at each point

    @classmethod
    def of(cls, belief: Belief, x: Floats, worth: Floats, region: DesignRegion) -> "_Pool":
        return cls(belief.after(region.presumed).covariance(x), belief.run_noise, worth)

    @property
    def variance(self) -> Floats:
        return np.maximum(self.covariance.diagonal(), 0)

    def fall_in_integral(self) -> Floats:
        """What a run at each point would take off the weighted sum of all variances."""
        squares = np.einsum("ij,ij,j->i", self.covariance, self.covariance, self.worth)
        fall = squares / (self.variance + self.noise)
        # Once the variances are down to round-off, this bound keeps it from passing for gain.
        return np.asarray(np.minimum(fall, self.worth @ self.variance))

    def weighted_variance(self) -> Floats:
        return self.worth * self.variance

    def run(self, row: int) -> None:
        bound = np.sqrt(self.variance)
        column = self.covariance[row] / np.sqrt(self.variance[row] + self.noise)
        column = np.clip(column, -bound, bound)
        self.covariance = blas.dger(-1.0, column, column, a=self.covariance.T, overwrite_a=True).T


def integrated_variance(
    models: Sequence[Emulator], region: DesignRegion, count: int, seed: int
) -> Floats:
    """The runs (count, d) that most lower the variance, averaged over the inputs' distribution."""
    inputs, random = region.inputs, region.generator(seed)

    def draw(size: int) -> tuple[Floats, Floats]:
        return _widened(inputs, size, random)

    x, weights = _candidates(region, count, draw)
    pools = _pools(models, region, x, weights)
    return _greedy(region, count, x, pools, _Pool.fall_in_integral)


def pivoted_cholesky(
    models: Sequence[Emulator], region: DesignRegion, count: int, seed: int
) -> Floats:
    """The pivots (count, d) of the covariance: the largest variance times density, in turn."""
    inputs, random = region.inputs, region.generator(seed)

    def draw(size: int) -> tuple[Floats, Floats]:
        likely = _widened(inputs, size // 2, random)[0]
        even = inputs.from_coordinates(sobol_points(size // 2, len(inputs), random))
        x = np.stack([likely, even], axis=1).reshape(-1, len(inputs))
        return x, np.exp(inputs.log_density(x))

    x, densities = _candidates(region, count, draw)
    pools = _pools(models, region, x, densities)
    return _greedy(region, count, x, pools, _Pool.weighted_variance)


def near_threshold(
    model: Emulator, region: DesignRegion, count: int, threshold: float, seed: int
) -> Floats:
    """The runs (count, d) that best settle the probability of passing `threshold`.

    A point counts by its probability, times the chance that the model has it on the wrong side,
    times the share of its variance that the run would remove.
    """
    model, inputs, random = model.unbounded, region.inputs, region.generator(seed)
    side = reliability.rare_side(model, inputs, threshold, random)
    proposal = reliability.search(model, inputs, threshold, side, random, include_noise=False)

    def distance(x: Floats) -> Floats:
        """From the threshold, in standard deviations."""
        prediction = model.predict(x, include_noise=False)
        gap = np.abs(prediction.mean - threshold)
        return np.asarray(gap / (CAUTION * prediction.std + 1e-6 * gap + 1e-300))

    def draw(size: int) -> tuple[Floats, Floats]:
        scores, weights = proposal.sample(POPULATION, random)
        wide, wide_weights = _widened(inputs, POPULATION, random)
        x = np.vstack([inputs.from_scores(scores[:, :-1]), wide])
        log_weights = np.log(np.concatenate([weights, wide_weights]) + 1e-300)
        stakes = softmax(log_weights + log_ndtr(-distance(x)))
        # Drawn by the root of their stakes, with a floor for when few points are in doubt.
        odds = np.sqrt(stakes + 1e-6 * softmax(log_weights)) + 1e-150
        rows = np.argsort(random.exponential(size=len(x)) / odds)[:size]
        return x[rows], odds[rows] ** 2 / np.minimum(size * odds[rows] / odds.sum(), 1)

    x, stakes = _candidates(region, count, draw)
    pools = [
        _Pool.of(each, x, each.weight * stakes / (each.moments(x)[1] + each.run_noise), region)
        for each in model.beliefs()
    ]
    # A far run informs the boundary only if the model is right; a near one does in any case.
    nearness = 1 / (1 + distance(x) ** 2)
    return _greedy(region, count, x, pools, lambda each: nearness * each.fall_in_integral())


def _widened(inputs: Inputs, size: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Points that reach into the tails, where errors are largest, and weights that undo that."""
    variance = 1 + 2 / len(inputs) ** 0.5  # so that the weights are as even in any dimension
    scores = sobol_scores(size, len(inputs), random)
    weights = softmax((1 - variance) / 2 * np.vecdot(scores, scores)) * size
    return inputs.from_scores(variance**0.5 * scores), weights


def _candidates(
    region: DesignRegion, count: int, draw: Callable[[int], tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Candidates that may be run, and their weights. More are drawn if most are refused."""
    size = POOL if count <= POOL // 8 else 2 * POOL
    for drawn in (size, 16 * size):
        x, weights = draw(drawn)
        apart = Batch.empty(region, count).is_apart(region.inputs.coordinates(x))
        rows = np.flatnonzero(apart & region.is_new(x, count) & region.is_safe(x))[:size]
        if len(rows) >= 3 * size // 4:
            break
    if len(rows) < count:
        raise EngineError(NO_ROOM.format(count=count))
    return x[rows], (weights[rows] + 1e-300) / (weights[rows] + 1e-300).sum()


def _pools(
    models: Sequence[Emulator], region: DesignRegion, x: Floats, weights: Floats
) -> list[_Pool]:
    """The beliefs with most at stake, each output's variance counted against its spread."""
    stakes = []
    for model in [each for each in models if not each.runs.is_constant] or models:
        spread = float(np.std(model.runs.y)) or 1.0
        for each in model.beliefs():
            mean, variance = each.moments(x)
            # A slope from beyond the runs' values is a guess, and would outweigh all others.
            y = np.clip(each.output(mean), model.runs.y.min(), model.runs.y.max())
            relative = np.minimum(each.output_slope(y) / spread, 1e100) ** 2
            worth = each.weight * weights * (relative if np.ptp(model.runs.y) else 1.0)
            stakes.append((float(worth @ variance), each, worth))
    stakes.sort(key=lambda stake: -stake[0])
    return [_Pool.of(each, x, worth, region) for _, each, worth in stakes[:MOST_BELIEFS]]


def _greedy(
    region: DesignRegion,
    count: int,
    x: Floats,
    pools: list[_Pool],
    gain: Callable[[_Pool], Floats],
) -> Floats:
    batch, coordinates = Batch.empty(region, count), region.inputs.coordinates(x)
    for _ in range(count):
        free: Flags = batch.is_apart(coordinates)
        if not free.any():
            raise EngineError(NO_ROOM.format(count=count))
        row = int(np.argmax(np.where(free, sum(gain(each) for each in pools), -1)))
        batch.add(x[row])
        for each in pools:
            each.run(row)
    return batch.x
