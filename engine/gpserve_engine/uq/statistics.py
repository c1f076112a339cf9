"""The distribution of an output when the inputs follow theirs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.models.emulator import DRAWS, Emulator
from gpserve_engine.threads import in_threads
from gpserve_engine.uq.estimates import REPLICATES, Curve, Estimate, estimate, replicated_scores

POINTS = 2048  # in each replicate
DENSITY_POINTS = 101
PROBABILITIES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass(frozen=True)
class Statistics:
    mean: Estimate
    std: Estimate
    quantiles: Curve  # at their probabilities
    density: Curve | None  # None if the output has no spread


def describe(
    model: Emulator,
    inputs: Inputs,
    probabilities: Sequence[float] = PROBABILITIES,
    *,
    include_noise: bool = True,
    seed: int = 0,
) -> Statistics:
    """What the design cannot show widens the intervals, but has no say in the values."""
    found = _describe(model.without_blind_spots, inputs, probabilities, include_noise, seed)
    if not model.support.blind_spots:
        return found
    wide = _describe(model, inputs, probabilities, include_noise, seed)
    quantiles = Curve(
        found.quantiles.at, found.quantiles.estimate.spanning(wide.quantiles.estimate)
    )
    return Statistics(
        found.mean.spanning(wide.mean), found.std.spanning(wide.std), quantiles, found.density
    )


def _describe(
    model: Emulator, inputs: Inputs, probabilities: Sequence[float], include_noise: bool, seed: int
) -> Statistics:
    random = np.random.default_rng(seed)
    scores = replicated_scores(POINTS, len(inputs) + 1, random)  # the last is the noise's
    x = inputs.from_scores(scores[:, :-1])
    values = model.ensemble(x, random)(x, scores[:, -1] if include_noise else None)
    level = np.median(values[:, 0])  # taken out, to keep the digits of an output with an offset
    values -= level
    samples = values.reshape(DRAWS, REPLICATES, POINTS).copy()
    in_threads(np.ndarray.sort, samples)
    std = _std(samples, values)
    in_threads(np.ndarray.sort, values)
    at = np.array(probabilities)
    quantiles = estimate(level + quantiles_of(samples, at), level + quantiles_of(values, at))
    return Statistics(
        mean=estimate(level + samples.mean(axis=-1)).clipped(*model.bounds),
        std=std,
        quantiles=Curve(at, quantiles.clipped(*model.bounds)),
        density=_density(samples, values, level, model.bounds),
    )


def _std(samples: Floats, values: Floats) -> Estimate:
    """The functions spread more than their mean does, by all of the model's error.

    With few runs that error is a cautious figure, and would pass for spread of the output. So the
    value is the spread of their mean, and the truth may be below it by the factor that it may be
    above.
    """
    drawn = estimate(samples.std(axis=-1), values.std(axis=-1))
    value = values.mean(axis=0).std()
    upper = np.maximum(drawn.upper, value)
    return Estimate(value, np.minimum(drawn.lower, value * (value / (upper or 1))), upper).clipped(
        0
    )


def quantiles_of(ordered: NDArray[np.floating], probabilities: Floats) -> Floats:
    """Of samples that are sorted along their last axis."""
    count = ordered.shape[-1]
    position = np.clip(probabilities * count - 0.5, 0, count - 1)
    below = np.minimum(position.astype(int), count - 2)
    step = ordered[..., below + 1] - ordered[..., below]
    return np.asarray(ordered[..., below] + (position - below) * step)


def _density(
    samples: Floats, ordered: Floats, level: float, bounds: tuple[float, float]
) -> Curve | None:
    """Histograms on a grid, smoothed over a tenth of the output's spread."""
    probabilities = np.array([0.001, 0.16, 0.84, 0.999])
    first, low, high, last = np.median(quantiles_of(ordered, probabilities), axis=0)
    if last - first <= 1e-13 * abs(level) + 1e-290:
        return None
    bandwidth = (high - low) / 20
    margin = max(3 * bandwidth, (last - first) / DENSITY_POINTS)
    ends = np.clip([first - margin, last + margin], bounds[0] - level, bounds[1] - level)
    edges, step = np.linspace(ends[0], ends[1], DENSITY_POINTS + 1, retstep=True)
    limits = np.append(
        edges[:-1], np.nextafter(edges[-1], np.inf)
    )  # a pile on a bound is in its bin
    below = np.array([[np.searchsorted(sample, limits) for sample in draw] for draw in samples])
    heights = gaussian_filter1d(np.diff(below) / (POINTS * step), max(bandwidth / step, 0.5))
    return Curve(level + edges[1:] - step / 2, estimate(heights).clipped(0))
