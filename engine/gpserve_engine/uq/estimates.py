"""Intervals that count both the surrogate's error and the error of sampling.

A statistic is computed for each function of an `Ensemble`, on several independently scrambled
Sobol samples. The functions show the first error and the samples the second.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import sobol_scores

REPLICATES = 8
# Equally likely sampling errors. With 60, the second and the last but one bound 95% exactly.
_STUDENT = stdtrit(REPLICATES - 1, (np.arange(60) + 0.5) / 60)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval: three arrays of one shape, which may be ()."""

    value: Floats
    lower: Floats
    upper: Floats

    def spanning(self, other: "Estimate") -> "Estimate":
        """The same value, with an interval that holds the other's too."""
        return Estimate(
            self.value, np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper)
        )

    def take(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.lower[index], self.upper[index])

    def clipped(self, least: float, most: float | Floats = np.inf) -> "Estimate":
        parts = (self.value, self.lower, self.upper)
        return Estimate(*(np.clip(part, least, most) for part in parts))


@dataclass(frozen=True)
class Curve:
    at: Floats
    estimate: Estimate


def replicated_scores(count: int, dimensions: int, random: np.random.Generator) -> Floats:
    """REPLICATES independent samples of `count` standard normal points, one after the other."""
    return np.vstack([sobol_scores(count, dimensions, random) for _ in range(REPLICATES)])


def replicate_means(terms: Floats) -> Floats:
    """From (..., m) to the mean (..., REPLICATES) of each replicate."""
    return np.asarray(terms.reshape(*terms.shape[:-1], REPLICATES, -1).mean(axis=-1))


def estimate(by_replicate: Floats, pooled: Floats | None = None) -> Estimate:
    """From a statistic (draws, REPLICATES, ...) of each function on each sample.

    `pooled` (draws, ...) is the statistic on all samples together, if that is not their mean.
    """
    pooled = by_replicate.mean(axis=1) if pooled is None else pooled
    size = np.abs(by_replicate).max() or 1.0  # taken out, so that no square overflows or vanishes
    error = size * (by_replicate / size).std(axis=1, ddof=1) / sqrt(REPLICATES)
    plausible = pooled + np.multiply.outer(_STUDENT, error)
    lower, upper = np.quantile(plausible, [0.025, 0.975], axis=(0, 1))
    return Estimate(np.clip(np.median(pooled, axis=0), lower, upper), lower, upper)


def allowing_for_noise(shares: Estimate, noise_share: float | Floats) -> Estimate:
    """What was fitted as noise may be an effect too fine for the runs to show, and any input's."""
    lower, upper = (1 - noise_share) * shares.lower, (1 - noise_share) * shares.upper + noise_share
    return Estimate(shares.value, lower, np.maximum(upper, shares.upper))
