"""A kernel's derivatives up to the third, which runs with gradients call for.

Every kernel here is k = F(sum over the axes of h(a_j - b_j)). A radial one has h(t) = t^2 / 2,
and a product has F(s) = exp(-s). So one set of formulas serves for all. With F's derivatives
written -G1, G2 and -G3,

    dk/da_j = -G1 h'_j,    d2k/da_j db_m = G1 h''_j [j = m] - G2 h'_j h'_m.
"""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.gp import kernels
from gpserve_engine.gp.kernels import Kernel, Product


class Jet(NamedTuple):
    """Between points a (m, d) and b (n, d)."""

    k: Floats  # (m, n), as are the next three
    g1: Floats
    g2: Floats
    g3: Floats
    h1: Floats  # (d, m, n), as are the next two
    h2: Floats
    h3: Floats

    @classmethod
    def of(cls, kernel: Kernel, a: Floats, b: Floats) -> "Jet":
        gaps = np.subtract(a.T[:, :, None], np.ascontiguousarray(b.T)[:, None, :], order="C")
        if not isinstance(kernel, Product):
            outer = _radial(kernel.profile, np.einsum("jil,jil->il", gaps, gaps))
            return cls(*outer, gaps, *(np.broadcast_to(each, gaps.shape) for each in (1.0, 0.0)))
        squared = gaps * gaps
        profile, g1, g2, g3 = _radial(kernel.profile, squared)
        factors = kernel.floor + (1 - kernel.floor) * profile
        share, k = (1 - kernel.floor) / factors, factors.prod(axis=0)
        h1 = share * g1 * gaps
        h2 = share * (g1 - g2 * squared) + h1 * h1
        h3 = share * gaps * (g3 * squared - 3 * g2) + h1 * (3 * h2 - h1 * h1)
        return cls(k, k, k, k, h1, h2, h3)


def slope_variance(kernel: Kernel) -> float:
    """The prior variance of a derivative along any direction of unit length."""
    jet = Jet.of(kernel, np.zeros((1, 1)), np.zeros((1, 1)))
    return (jet.g1 * jet.h2).item()


def _radial(profile: kernels.Profile, squared: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """k, G1, G2 and G3 of a profile."""
    decay = np.empty_like(squared)
    value = profile(squared.copy(), decay)
    # Where a Matern's derivative is infinite, it is multiplied by a higher power of the distance.
    return value, decay, *_HIGHER[profile](np.maximum(np.sqrt(squared), 1e-30), decay)


def _matern52(distance: Floats, g1: Floats) -> tuple[Floats, Floats]:
    s = sqrt(5) * distance
    g2 = 5 * g1 / (1 + s)
    return g2, 5 * g2 / s


def _matern32(distance: Floats, g1: Floats) -> tuple[Floats, Floats]:
    s = sqrt(3) * distance
    g2 = 3 * g1 / s
    return g2, 3 * g2 * (1 + s) / (s * s)


# G2 and G3, from the distance and G1.
_HIGHER: dict[kernels.Profile, Callable[[Floats, Floats], tuple[Floats, Floats]]] = {
    kernels.squared_exponential: lambda distance, g1: (g1, g1),
    kernels.matern52: _matern52,
    kernels.matern32: _matern32,
}
