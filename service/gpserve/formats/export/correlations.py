"""How a point correlates with the runs' values, and with their derivatives."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from gpserve.formats.export.graph import Array, add_up, joined
from gpserve_engine.arrays import Indices
from gpserve_engine.gp import kernels
from gpserve_engine.gp.enhanced import EnhancedPosterior
from gpserve_engine.gp.posterior import Posterior


def correlations(posterior: Posterior, point: Array, order: Indices) -> Array:
    """`Posterior.cross`, with the rows of K in this order.

    It works from differences, since a^2 - 2ab + b^2 would lose close points' digits.
    """
    kernel, has_slopes = posterior.kernel, isinstance(posterior, EnhancedPosterior)
    profile, decay = PROFILES[kernel.profile], _DECAYS[kernel.profile]
    gaps = point.T - (posterior.points if has_slopes else posterior.points[order]).T  # (D, n)
    if isinstance(kernel, kernels.Product):
        squared = gaps.square()
        own = profile(squared)
        factors = own * (1 - kernel.floor) + kernel.floor
        values = factors.prod(0)
        slopes = gaps * (decay(squared, own) / factors) * (values * (1 - kernel.floor))
    else:
        squared = gaps.square().sum(0)
        values = profile(squared)
        slopes = gaps * decay(squared, values)
    if isinstance(posterior, EnhancedPosterior):
        return joined([values, _along(posterior, slopes)]).take(order)
    return values


def _along(posterior: EnhancedPosterior, slopes: Array) -> Array:
    """`Partials.along`, for slopes (D, n). A derivative moves one axis, or a circle's two."""
    partials = posterior.partials
    directions = partials.directions[:, partials.runs] * (
        partials.owners[:, None] == partials.inputs
    )
    most = np.count_nonzero(directions, axis=0).max()
    return add_up(
        [
            slopes.take(axes * len(posterior.points) + partials.runs)
            * directions[axes, np.arange(len(partials))]
            for axes in np.argsort(-np.abs(directions), axis=0)[:most]
        ]
    )


def _envelope(exponent: Array) -> Array:
    return exponent.at_least(-100).exp()


def _matern52(squared: Array) -> Array:
    minus_s = squared.sqrt() * -sqrt(5)
    return (squared * (5 / 3) - minus_s + 1) * _envelope(minus_s)


def _matern32(squared: Array) -> Array:
    minus_s = squared.sqrt() * -sqrt(3)
    return (1 - minus_s) * _envelope(minus_s)


def _matern52_decay(squared: Array, value: Array) -> Array:
    linear = squared.sqrt() * sqrt(5) + 1
    return value * linear / (linear * 0.6 + squared)


PROFILES: dict[kernels.Profile, Callable[[Array], Array]] = {
    kernels.squared_exponential: lambda squared: _envelope(squared * -0.5),
    kernels.matern52: _matern52,
    kernels.matern32: _matern32,
}
# -2 dk/d(r^2), from r^2 and k.
_DECAYS: dict[kernels.Profile, Callable[[Array, Array], Array]] = {
    kernels.squared_exponential: lambda squared, value: value,
    kernels.matern52: _matern52_decay,
    kernels.matern32: lambda squared, value: value * 3 / (squared.sqrt() * sqrt(3) + 1),
}
