"""The distribution at each point of a field, when the inputs follow theirs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.models.emulator import DRAWS
from gpserve_engine.models.field import Field
from gpserve_engine.uq.estimates import (
    REPLICATES,
    Estimate,
    affordable,
    estimate_around,
    replicated_scores,
)
from gpserve_engine.uq.statistics import POINTS, PROBABILITIES, quantiles_of

SAMPLE_VALUES = 1.2e7  # in one replicate: its points times the field's size
DRAWN_VALUES = 3e8  # in all functions together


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
    """A larger field gets fewer points and functions, and its intervals allow for that."""
    random, at = np.random.default_rng(seed), np.array(probabilities)
    points = affordable(SAMPLE_VALUES, field.size, 256, POINTS)
    draws = affordable(DRAWN_VALUES / points, field.size, 32, DRAWS // 3)
    scores = replicated_scores(points, len(inputs) + 1, random)  # the last is the noise's
    x = inputs.from_scores(scores[:, :-1]).reshape(REPLICATES, points, -1)
    noise_scores = scores[:, -1].reshape(REPLICATES, points, 1)

    def noise(replicate: int) -> Floats | float:
        return field.noise_std(x[replicate]) * noise_scores[replicate] if include_noise else 0.0

    level, unit = _level_and_unit(field, x[0])

    def ordered(values: Floats) -> Floats:
        """Sorted at each point, as (size, points). Single precision halves time and memory."""
        standard = (np.clip(values, *field.bounds) - level) / unit
        return np.sort(np.ascontiguousarray(standard.T, dtype=np.float32))

    samples = np.empty((field.size, REPLICATES, points), dtype=np.float32)
    for replicate in range(REPLICATES):
        progress(replicate / (REPLICATES + draws))
        samples[:, replicate] = ordered(field.mean(x[replicate]) + noise(replicate))
    by_replicate = np.array([_statistics(samples[:, each], at) for each in range(REPLICATES)])
    samples = samples.reshape(field.size, -1)
    samples.sort()
    pooled = _statistics(samples, at)
    del samples

    function, first_noise = field.ensemble(x[0], draws, random), noise(0)
    squares = np.zeros_like(pooled)
    for k in range(draws):
        progress((REPLICATES + k) / (REPLICATES + draws))
        squares += (
            _statistics(ordered(function(x[0], k) + first_noise), at) - by_replicate[0]
        ) ** 2

    # A replicate too small to reach a quantile stops short of it, where the tail is denser.
    by_replicate[:, 2:] *= np.sqrt(np.maximum(1 / (points * np.minimum(at, 1 - at)), 1))[:, None]
    found = estimate_around(pooled, by_replicate, np.sqrt(squares / draws), draws)
    mean, std, *quantiles = np.stack([found.value, found.lower, found.upper], axis=1) * unit
    return FieldStatistics(
        mean=Estimate(*(level + mean)).clipped(*field.bounds),
        std=Estimate(*std).clipped(0),
        quantiles=tuple(Estimate(*(level + each)).clipped(*field.bounds) for each in quantiles),
    )


def _level_and_unit(field: Field, x: Floats) -> tuple[Floats, float]:
    """Taken out, to keep the digits of a field with an offset or in extreme units."""
    predicted = field.predict(x[:32])
    level = np.median(predicted.mean, axis=0)
    return level, float(np.max(np.abs(predicted.mean - level) + predicted.std)) or 1.0


def _statistics(ordered: Floats, probabilities: Floats) -> Floats:
    """The mean, the std and each quantile (2 + k, size), of sorted samples (size, m)."""
    mean = ordered.mean(axis=1, dtype=float)
    square = np.einsum("ij,ij->i", ordered, ordered, dtype=float) / ordered.shape[1]
    std = np.sqrt(np.maximum(square - mean**2, 0))
    return np.vstack([mean, std, quantiles_of(ordered, probabilities).T])
