"""The runs that would teach the models most.

Each strategy takes a pool of candidates and picks from it greedily. A pick, like a pending or a
failed run, lowers the covariance around it, and so sends the next pick elsewhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas
from scipy.special import log_ndtr, softmax

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.distributions import Inputs, sobol_points, sobol_scores
from gpserve_engine.design.region import Batch, Territory
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.explanation import is_constant
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.lookahead import Lookahead, Sites, run_noise
from gpserve_engine.models.blend import Model
from gpserve_engine.uq import reliability

POOL = 1024
POPULATION = 16_384  # from which the pool along a threshold is drawn
MOST_BELIEFS = 8  # each holds a matrix of the pool's size squared
CAUTION = 2.0  # along a threshold, errors are taken to be this much larger than the model says


@dataclass
class _Belief:
    """One component's covariance over the pool, as it will be once the batch so far has run."""

    covariance: Floats  # (m, m) in units of the process variance
    noise: float
    worth: Floats  # (m,) of removing a unit of that variance at each point

    @classmethod
    def of(cls, component: Component, sites: Sites, worth: Floats, due: Floats) -> "_Belief":
        noise = run_noise(component)
        loadings = Lookahead.of(Sites.of(component, due), noise).loadings(sites)
        return cls(sites.covariance(sites) - loadings @ loadings.T, noise, worth)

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
    models: Sequence[Model], territory: Territory, count: int, seed: int
) -> Floats:
    """The runs (count, d) that most lower the variance, averaged over the inputs' distribution."""
    inputs, random = territory.inputs, territory.generator(seed)

    def draw(size: int) -> tuple[Floats, Floats]:
        return _widened(inputs, size, random)

    x, weights = _open_pool(territory, count, draw)
    beliefs = _beliefs(models, territory, x, weights)
    return _greedy(territory, count, x, beliefs, _Belief.fall_in_integral)


def pivoted_cholesky(
    models: Sequence[Model], territory: Territory, count: int, seed: int
) -> Floats:
    """The pivots (count, d) of the covariance: the largest variance times density, in turn."""
    inputs, random = territory.inputs, territory.generator(seed)

    def draw(size: int) -> tuple[Floats, Floats]:
        likely = _widened(inputs, size // 2, random)[0]
        even = inputs.from_coordinates(sobol_points(size // 2, len(inputs), random))
        x = np.stack([likely, even], axis=1).reshape(-1, len(inputs))
        return x, np.exp(inputs.log_density(x))

    x, densities = _open_pool(territory, count, draw)
    beliefs = _beliefs(models, territory, x, densities)
    return _greedy(territory, count, x, beliefs, _Belief.weighted_variance)


def near_threshold(
    model: Model, territory: Territory, count: int, threshold: float, seed: int
) -> Floats:
    """The runs (count, d) that most lower the doubt about the probability of passing `threshold`.

    A point counts by its probability, times the chance that the model has it on the wrong side,
    times the share of its variance that the run would remove.
    """
    inputs, random = territory.inputs, territory.generator(seed)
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

    x, stakes = _open_pool(territory, count, draw)
    beliefs, due = [], territory.due
    for each in model.components:
        sites = Sites.of(each, x)
        worth = each.weight * stakes / (sites.variance + run_noise(each))
        beliefs.append(_Belief.of(each, sites, worth, due))
    # A far run informs the boundary only if the model is right; a near one does in any case.
    nearness = 1 / (1 + distance(x) ** 2)
    return _greedy(territory, count, x, beliefs, lambda each: nearness * each.fall_in_integral())


def _widened(inputs: Inputs, size: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Points that reach into the tails, where errors are largest, and weights that undo that."""
    variance = 1 + 2 / len(inputs) ** 0.5  # so that the weights are as even in any dimension
    scores = sobol_scores(size, len(inputs), random)
    weights = softmax((1 - variance) / 2 * np.vecdot(scores, scores)) * size
    return inputs.from_scores(variance**0.5 * scores), weights


def _open_pool(
    territory: Territory, count: int, draw: Callable[[int], tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Candidates that may be run, and their weights. More are drawn if most are refused."""
    size = POOL if count <= POOL // 8 else 2 * POOL
    for drawn in (size, 16 * size):
        x, weights = draw(drawn)
        apart = Batch.empty(territory, count).is_apart(territory.inputs.coordinates(x))
        rows = np.flatnonzero(apart & territory.is_new(x, count) & territory.is_safe(x))[:size]
        if len(rows) >= 3 * size // 4:
            break
    if len(rows) < count:
        raise EngineError(NO_ROOM.format(count=count))
    return x[rows], (weights[rows] + 1e-300) / (weights[rows] + 1e-300).sum()


def _beliefs(
    models: Sequence[Model], territory: Territory, x: Floats, weights: Floats
) -> list[_Belief]:
    """The components with most at stake, each output's variance counted against its spread."""
    stakes = []
    for model in [each for each in models if not is_constant(each.runs)] or models:
        spread = float(np.std(model.runs.y)) or 1.0
        for each in model.components:
            mean, variance = each.latent(x)
            transform = each.hyperparameters.output_transform
            # A slope from beyond the runs' values is a guess, and would outweigh all others.
            y = np.clip(transform.inverse(mean), model.runs.y.min(), model.runs.y.max())
            relative = np.minimum(each.scale**0.5 / (transform.slope(y) * spread), 1e100) ** 2
            worth = each.weight * weights * (relative if np.ptp(model.runs.y) else 1.0)
            stakes.append((float(worth @ variance) / each.scale, each, worth))
    stakes.sort(key=lambda stake: -stake[0])
    due = territory.due
    return [
        _Belief.of(each, Sites.of(each, x), worth, due) for _, each, worth in stakes[:MOST_BELIEFS]
    ]


def _greedy(
    territory: Territory,
    count: int,
    x: Floats,
    beliefs: list[_Belief],
    gain: Callable[[_Belief], Floats],
) -> Floats:
    batch, coordinates = Batch.empty(territory, count), territory.inputs.coordinates(x)
    for _ in range(count):
        free: Flags = batch.is_apart(coordinates)
        if not free.any():
            raise EngineError(NO_ROOM.format(count=count))
        row = int(np.argmax(np.where(free, sum(gain(each) for each in beliefs), -1)))
        batch.add(x[row])
        for each in beliefs:
            each.run(row)
    return batch.x
