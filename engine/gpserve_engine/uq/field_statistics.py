"""The distribution at each point of a field, when the inputs follow theirs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.diagnostics.validation import rms, spread
from gpserve_engine.models.field import Field
from gpserve_engine.uq.estimates import REPLICATES, Estimate, replicated_scores
from gpserve_engine.uq.field_estimates import (
    FEW_POINTS,
    SYSTEMATIC,
    affordable,
    estimate_around,
    independent_draws,
    typical_stds,
)
from gpserve_engine.uq.statistics import POINTS, PROBABILITIES, quantiles_of

Singles = NDArray[np.float32]

DRAWS = 32
SAMPLE_VALUES = 2.1e7  # in one replicate: its points times the field's size
DRAWN_VALUES = 1.7e8  # in all functions together
SLIGHT_NOISE = 0.01  # of the field's spread: it only widens the intervals


@dataclass(frozen=True)
class FieldStatistics:
    mean: Estimate  # (size,)
    std: Estimate
    quantiles: tuple[Estimate, ...]  # one for each probability


def describe_field(
    field: Field,
    inputs: Inputs,
    probabilities: Sequence[float] = PROBABILITIES,
    *,
    include_noise: bool = True,
    seed: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> FieldStatistics:
    """A larger field gets fewer points, and its intervals allow for that."""
    random, at = np.random.default_rng(seed), np.array(probabilities)
    points = affordable(SAMPLE_VALUES, field, 256, POINTS)
    scores = replicated_scores(points, len(inputs) + 1, random)  # the last is the noise's
    x = inputs.from_scores(scores[:, :-1]).reshape(REPLICATES, points, -1)
    noise_scores = scores[:, -1].reshape(REPLICATES, points, 1)

    # Taken out, to keep the digits of a field with an offset or in extreme units.
    some = field.central(x[0, :FEW_POINTS])
    error, truncation, typical_noise = typical_stds(field, x[0])
    level = np.median(some, axis=0)
    unit = float(np.max(np.abs(some - level) + error)) or 1.0
    # Slight noise is as dear to sample as any, and often only the roughness of an alignment.
    is_noisy = include_noise and rms(typical_noise) > SLIGHT_NOISE * spread(some)

    def noise(*index: int | slice) -> Floats | float:
        return field.noise_std(x[index]) * noise_scores[index] if is_noisy else 0.0

    def ordered(values: Floats) -> Singles:
        """Sorted at each point, as (size, points). Single precision halves time and memory."""
        standard = (np.clip(values, *field.bounds) - level) / unit
        return np.sort(np.ascontiguousarray(standard.T, dtype=np.float32))

    samples: Singles = np.empty((field.size, REPLICATES, points), dtype=np.float32)
    for replicate in range(REPLICATES):
        progress(replicate / REPLICATES / 2)
        samples[:, replicate] = ordered(field.central(x[replicate]) + noise(replicate))
    by_replicate = np.array([_statistics(samples[:, each], at) for each in range(REPLICATES)])
    samples = samples.reshape(field.size, -1)
    samples.sort()
    pooled, coarseness = _statistics(samples, at), _coarseness(samples, at)
    del samples

    few = slice(affordable(DRAWN_VALUES / DRAWS, field, 64, points))
    function, fixed_noise = independent_draws(field, x[0], DRAWS, random), noise(0, few)
    central = _statistics(ordered(field.central(x[0, few]) + fixed_noise), at)
    squares = np.zeros_like(pooled)
    for k in range(DRAWS):
        progress((1 + k / DRAWS) / 2)
        squares += (_statistics(ordered(function(x[0, few], k) + fixed_noise), at) - central) ** 2

    departure = np.hypot(np.sqrt(squares / DRAWS), SYSTEMATIC * error / unit)
    departure[1] = np.hypot(departure[1], truncation / unit)
    departure[2:] = np.hypot(departure[2:], coarseness)
    if include_noise and not is_noisy:
        departure[1:] = np.hypot(departure[1:], typical_noise / unit)
    found = estimate_around(pooled, by_replicate, departure, DRAWS)
    mean, std, *quantiles = np.stack([found.value, found.lower, found.upper], axis=1) * unit
    return FieldStatistics(
        mean=Estimate(*(level + mean)).clipped(*field.bounds),
        std=Estimate(*std).clipped(0),
        quantiles=tuple(Estimate(*(level + each)).clipped(*field.bounds) for each in quantiles),
    )


def _statistics(ordered: Singles, probabilities: Floats) -> Floats:
    """The mean, the std and each quantile (2 + k, size), of sorted samples (size, m)."""
    mean = ordered.mean(axis=1, dtype=float)
    square = np.einsum("ij,ij->i", ordered, ordered, dtype=float) / ordered.shape[1]
    std = np.sqrt(np.maximum(square - mean**2, 0))
    return np.vstack([mean, std, quantiles_of(ordered, probabilities).T])


def _coarseness(ordered: Singles, probabilities: Floats) -> Floats:
    """The error (k, size) of a quantile from which side of it each replicate's nearest point fell.

    The replicates' own quantiles hide that, above all where they are too small to reach it.
    """
    step = np.sqrt(REPLICATES) / 2 / ordered.shape[1]
    above, below = (quantiles_of(ordered, probabilities + each) for each in (step, -step))
    return np.asarray(above - below).T / 2
