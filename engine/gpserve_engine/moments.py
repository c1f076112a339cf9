"""Moments, in the user's units, of a Gaussian on a transform's scale.

A log with tangents has closed forms, but they cancel to nothing when the variance is small.
Gauss-Hermite quadrature does not, and one rule keeps the mean, its gradient, the variance and
the covariance consistent with one another.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander

from gpserve_engine.arrays import Floats
from gpserve_engine.transforms import Identity, Log, Transform

NODES, WEIGHTS = hermegauss(16)
WEIGHTS /= WEIGHTS.sum()
_HERMITE = hermevander(NODES, len(NODES) - 1)[:, 1:]
_HERMITE /= np.sqrt(WEIGHTS @ _HERMITE**2)  # orthonormal under the rule


def mean_and_variance(transform: Transform, mean: Floats, std: Floats) -> tuple[Floats, Floats]:
    """Of transform.inverse(z), for z ~ N(mean, std^2); all (m,)."""
    if isinstance(transform, Identity):
        return mean, std * std
    values = transform.inverse(_at_nodes(mean, std))
    expectation = values @ WEIGHTS
    return expectation, (values - expectation[:, None]) ** 2 @ WEIGHTS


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
