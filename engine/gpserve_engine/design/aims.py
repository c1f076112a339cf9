"""What each strategy wants of the next runs: its candidates, and what each is worth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, softmax

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs, sobol_points, widened_scores
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.uq import reliability

POOL = 1024
POPULATION = 16_384  # from which the pool along a threshold is drawn
CAUTION = 2.0  # along a threshold, errors are taken to be this much larger than the model says


@dataclass(frozen=True)
class Aim:
    x: Floats  # (m, d) candidates that may be run, in no order
    weights: Floats  # (m,) of removing variance at each
    appeal: Floats  # (m,) a factor on the gain of a run there
    is_integrated: bool  # a run counts by what it removes at all candidates, and not at its own
    is_relative: bool = False  # variance counts as a share of what there is now


def everywhere(region: DesignRegion, count: int, seed: int) -> Aim:
    """To lower the variance, averaged over the inputs' distribution."""
    random = region.generator(seed)
    x, weights = candidates(region, count, lambda size: _widened(region.inputs, size, random))
    return Aim(x, weights, np.ones(len(x)), is_integrated=True)


def at_pivots(region: DesignRegion, count: int, seed: int) -> Aim:
    """To remove the largest variance times density."""
    inputs, random = region.inputs, region.generator(seed)

    def draw(size: int) -> tuple[Floats, Floats]:
        likely = _widened(inputs, size // 2, random)[0]
        even = inputs.from_coordinates(sobol_points(size // 2, len(inputs), random))
        x = np.stack([likely, even], axis=1).reshape(-1, len(inputs))
        return x, np.exp(inputs.log_density(x))

    x, densities = candidates(region, count, draw)
    return Aim(x, densities, np.ones(len(x)), is_integrated=False)


def at_points(x: Floats) -> Aim:
    """To remove the variance at points that are already chosen."""
    return Aim(x, np.ones(len(x)), np.ones(len(x)), is_integrated=False)


def along_threshold(
    model: Emulator, region: DesignRegion, count: int, threshold: float, seed: int
) -> Aim:
    """To settle the probability of passing `threshold`.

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
        x, weights = merged(x, np.concatenate([weights, wide_weights]))
        log_weights = np.log(weights + 1e-300)
        stakes = softmax(log_weights + log_ndtr(-distance(x)))
        # Drawn by the root of their stakes, with a floor for when few points are in doubt.
        odds = np.sqrt(stakes + 1e-6 * softmax(log_weights)) + 1e-150
        rows = np.argsort(random.exponential(size=len(x)) / odds)[:size]
        return x[rows], odds[rows] ** 2 / np.minimum(size * odds[rows] / odds.sum(), 1)

    x, stakes = candidates(region, count, draw)
    # A far run informs the boundary only if the model is right; a near one does in any case.
    return Aim(x, stakes, 1 / (1 + distance(x) ** 2), is_integrated=True, is_relative=True)


def _widened(inputs: Inputs, size: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Points that reach into the tails, where errors are largest, and weights that undo that."""
    variance = 1 + 2 / len(inputs) ** 0.5  # so that the weights are as even in any dimension
    scores, weights = widened_scores(size, len(inputs), variance, random)
    return inputs.from_scores(scores), weights


def merged(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each point once, in order. Copies of a few combinations of choices would fill the pool."""
    _, first, of_row = np.unique(x, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return x[first[order]], np.bincount(of_row, weights)[order].astype(float)


def candidates(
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
