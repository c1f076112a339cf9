"""Correlation functions of points that are already divided by their length scales.

Rasmussen and Williams, section 4.2. Every kernel here is 1 at distance 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats, blocks

# A profile maps squared distances r^2 to k and, if given `decay`, writes -2 dk/d(r^2) there.
# It may overwrite its argument: these few lines are most of the cost of a prediction.
Profile = Callable[[Floats, Floats | None], Floats]


def squared_exponential(squared: Floats, decay: Floats | None) -> Floats:
    """k = exp(-r^2 / 2)."""
    squared *= -0.5
    value = _exp_in_place(squared)
    if decay is not None:
        decay[...] = value
    return value


def matern52(squared: Floats, decay: Floats | None) -> Floats:
    """k = (1 + s + s^2 / 3) exp(-s), with s = sqrt(5) r."""
    linear = np.sqrt(squared)
    envelope = _exp_in_place(linear * -sqrt(5))
    linear *= sqrt(5)
    linear += 1
    if decay is not None:
        np.multiply(linear, envelope, out=decay)
        decay *= 5 / 3
    squared *= 5 / 3
    squared += linear
    squared *= envelope
    return squared


def matern32(squared: Floats, decay: Floats | None) -> Floats:
    """k = (1 + s) exp(-s), with s = sqrt(3) r."""
    linear = np.sqrt(squared, out=squared)
    envelope = _exp_in_place(linear * -sqrt(3))
    if decay is not None:
        np.multiply(envelope, 3, out=decay)
    linear *= sqrt(3)
    linear += 1
    linear *= envelope
    return linear


def _exp_in_place(exponent: Floats) -> Floats:
    # The floor keeps products of correlations clear of denormal numbers, which are very slow.
    np.maximum(exponent, -100.0, out=exponent)
    return np.exp(exponent, out=exponent)


class Kernel(ABC):
    """A stationary correlation function with a gradient."""

    @abstractmethod
    def correlation(self, a: Floats, b: Floats) -> Floats:
        """k(a_i, b_l) for a (m, d) and b (n, d), as (m, n)."""

    @abstractmethod
    def slopes(self, a: Floats, b: Floats) -> Iterator[Floats]:
        """The derivative of k(a_i, b_l) in a_ij, as one (m, n) matrix for each input j."""

    def cross(self, a: Floats, b: Floats) -> Floats:
        """`correlation` for any number of points, with no large temporaries."""
        matrix = np.empty((len(a), len(b)))
        for rows in blocks(len(a), len(b)):
            matrix[rows] = self.correlation(a[rows], b)
        return matrix


@dataclass(frozen=True)
class Radial(Kernel):
    """A profile of the Euclidean distance."""

    profile: Profile

    def correlation(self, a: Floats, b: Floats) -> Floats:
        return self.profile(cdist(a, b, "sqeuclidean"), None)

    def slopes(self, a: Floats, b: Floats) -> Iterator[Floats]:
        decay = np.empty((len(a), len(b)))
        self.profile(cdist(a, b, "sqeuclidean"), decay)
        for ours, theirs in zip(a.T, b.T, strict=True):
            yield (theirs - ours[:, None]) * decay


@dataclass(frozen=True)
class Product(Kernel):
    """k = product over the inputs of (floor + (1 - floor) profile(distance along that input)).

    A floor keeps points correlated that are far apart along only a few inputs, so the kernel
    favours sums of effects of few inputs each.
    """

    profile: Profile
    floor: float = 0.0

    def correlation(self, a: Floats, b: Floats) -> Floats:
        product = np.ones((len(a), len(b)))
        for ours, theirs in zip(a.T, b.T, strict=True):
            product *= self.factor(theirs - ours[:, None], None)
        return product

    def slopes(self, a: Floats, b: Floats) -> Iterator[Floats]:
        product = self.correlation(a, b)
        decay = np.empty_like(product)
        for ours, theirs in zip(a.T, b.T, strict=True):
            gap = theirs - ours[:, None]
            others = product / self.factor(gap, decay)
            yield others * decay * gap

    def factor(self, gap: Floats, decay: Floats | None) -> Floats:
        """One input's term of the product."""
        value = self.profile(gap * gap, decay)
        if self.floor:
            value *= 1 - self.floor
            value += self.floor
            if decay is not None:
                decay *= 1 - self.floor
        return value


KERNELS: dict[str, Kernel] = {
    "matern52": Radial(matern52),
    "matern32": Radial(matern32),
    "squared_exponential": Radial(squared_exponential),
    "matern52_product": Product(matern52),
}
