"""Moments, in the user's units, of a Gaussian on a transform's scale.

A log with tangents has closed forms, but they cancel to nothing when the variance is small.
Gauss-Hermite quadrature does not, and one rule keeps the mean, its gradient, the variance and
the covariance consistent with one another.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander

from gpserve_engine.arrays import Floats
from gpserve_engine.gp.transforms import Identity, Log, Transform

NODES, WEIGHTS = hermegauss(16)
WEIGHTS /= WEIGHTS.sum()
_HERMITE = hermevander(NODES, len(NODES) - 1)[:, 1:]
_HERMITE /= np.sqrt(WEIGHTS @ _HERMITE**2)  # orthonormal under the rule
TAME_LOG_STD = 0.7  # past a factor of two, a log-normal's mean is ruled by a tail nobody has seen


class Summary(NamedTuple):
    """Each (m,). `lower` and `upper` are quantiles, equally far from the median in probability."""

    mean: Floats
    variance: Floats
    lower: Floats
    median: Floats
    upper: Floats


def summary(transform: Transform, mean: Floats, std: Floats, width: float) -> Summary:
    """Of transform.inverse(z) for z ~ N(mean, std^2), with an interval of `width` stds of z."""
    if isinstance(transform, Identity):
        return Summary(mean, std * std, mean - width * std, mean, mean + width * std)
    values = transform.inverse(mean + std * _quantiles_and_nodes(width))
    expectation = WEIGHTS.dot(values[3:])
    variance = WEIGHTS.dot(np.square(values[3:] - expectation))
    return Summary(expectation, variance, values[0], values[1], values[2])


def mean_slopes(transform: Log, mean: Floats, std: Floats) -> tuple[Floats, Floats]:
    """The derivatives of the expectation in `mean` and in `std`."""
    slopes = transform.inverse_slope(_at_nodes(mean, std))
    return slopes @ WEIGHTS, slopes @ (WEIGHTS * NODES)


def covariance(transform: Transform, mean: Floats, std: Floats, correlation: Floats) -> Floats:
    """Of transform.inverse(z), by Mehler's formula: a power series in the correlation (m, m)."""
    if isinstance(transform, Identity):
        return correlation * np.outer(std, std)
    values = transform.inverse(_at_nodes(mean, std))
    terms = (values - (values @ WEIGHTS)[:, None]) @ (WEIGHTS[:, None] * _HERMITE)
    total = np.zeros_like(correlation)
    for term in terms.T[::-1]:
        total += np.outer(term, term)
        total *= correlation
    return total


def _at_nodes(mean: Floats, std: Floats) -> Floats:
    return mean[:, None] + std[:, None] * NODES


@lru_cache(maxsize=64)
def _quantiles_and_nodes(width: float) -> Floats:
    return np.append([-width, 0.0, width], NODES)[:, None]
