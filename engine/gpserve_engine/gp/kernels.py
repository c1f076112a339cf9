"""Correlation functions of points that are already divided by their length scales.

Rasmussen and Williams, section 4.2. Every kernel here is 1 at distance 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from math import log, sqrt

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import BLOCK_ELEMENTS, Floats, blocks
from gpserve_engine.threads import for_blocks

FAR = 1e12  # length scales from the data; queries are held within this so that nothing overflows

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
    minus_s = np.sqrt(squared)
    minus_s *= -sqrt(5)
    squared *= 5 / 3
    squared -= minus_s
    squared += 1
    if decay is not None:
        np.subtract(5 / 3, minus_s * (5 / 3), out=decay)
    envelope = _exp_in_place(minus_s)
    if decay is not None:
        decay *= envelope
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


@dataclass(frozen=True)
class Kernel(ABC):
    """A stationary correlation function, with its gradient and all that a fit must know of it.

    Its parameters are the logs of one length scale for each input, in ranges of that input.
    """

    name: str  # in options, reports and stored models
    profile: Profile
    _: KW_ONLY
    label: str
    suits: str  # completes "The output looks ..."
    # Roughly what to add to Matern 5/2's log length scales to describe the same function.
    log_scale_shift: float = 0.0
    # The log of a further factor on the std: what assumes the most errs the most where it is wrong.
    calibration_margin: float = 0.0
    log_scale_bounds: tuple[float, float] = (-8.0, 9.0)

    def log_scale_start(self, inputs: int) -> float:
        return _log_typical_distance(inputs) - 0.5

    def log_scale_prior(self, inputs: int) -> tuple[float, Floats]:
        """The mean and the covariance (d, d). It is weak, and matters only with few rows."""
        own_std = shared_std = 2.0
        return _log_typical_distance(inputs) + 0.5, own_std**2 * np.eye(inputs) + shared_std**2

    def log_scales_like(self, other: "Kernel", log_scales: Floats) -> Floats:
        """A warm start from what was fitted with another kernel."""
        return np.minimum(log_scales, 5) + (self.log_scale_shift - other.log_scale_shift)

    @abstractmethod
    def correlation(self, a: Floats, b: Floats) -> Floats:
        """k(a_i, b_l) for a block of points a (m, d) and b (n, d), as (m, n)."""

    @abstractmethod
    def slopes(self, a: Floats, b: Floats) -> Floats:
        """The derivative of k(a_i, b_l) in a_ij for a block of points, as (d, m, n)."""

    @abstractmethod
    def profiles_per_pair(self, inputs: int) -> int:
        """How many exponentials one correlation costs."""

    def cross(self, a: Floats, b: Floats) -> Floats:
        """`correlation` for any number of points, with no large temporaries."""
        width = len(b) * self.profiles_per_pair(a.shape[1])
        if len(a) * width <= BLOCK_ELEMENTS:
            return self.correlation(a, b)
        matrix = np.empty((len(a), len(b)))

        def fill(rows: slice) -> None:
            matrix[rows] = self.correlation(a[rows], b)

        for_blocks(fill, blocks(len(a), width))
        return matrix


@dataclass(frozen=True)
class Radial(Kernel):
    """A profile of the Euclidean distance."""

    def correlation(self, a: Floats, b: Floats) -> Floats:
        return self.profile(cdist(a, b, "sqeuclidean"), None)

    def slopes(self, a: Floats, b: Floats) -> Floats:
        decay = np.empty((len(a), len(b)))
        self.profile(cdist(a, b, "sqeuclidean"), decay)
        return _gaps(a, b) * decay

    def profiles_per_pair(self, inputs: int) -> int:
        return 1


@dataclass(frozen=True)
class Product(Kernel):
    """k = product over the inputs of (floor + (1 - floor) profile(distance along that input)).

    A floor keeps points correlated that are far apart along only a few inputs, so the kernel
    favours sums of effects of few inputs each, as in an analysis of variance.
    """

    floor: float = 0.0

    def correlation(self, a: Floats, b: Floats) -> Floats:
        gaps = _gaps(a, b)
        product: Floats = self._factors(np.square(gaps, out=gaps), None).prod(axis=0)
        return product

    def slopes(self, a: Floats, b: Floats) -> Floats:
        gaps = _gaps(a, b)
        decay = np.empty_like(gaps)
        factors = self._factors(gaps * gaps, decay)
        gaps *= decay
        gaps /= factors
        gaps *= (1 - self.floor) * factors.prod(axis=0)
        return gaps

    def profiles_per_pair(self, inputs: int) -> int:
        return inputs

    def _factors(self, squared: Floats, decay: Floats | None) -> Floats:
        factors = self.profile(squared, decay)
        if self.floor:
            factors *= 1 - self.floor
            factors += self.floor
        return factors


def _gaps(a: Floats, b: Floats) -> Floats:
    """b_lj - a_ij, as (d, m, n)."""
    return np.subtract(np.ascontiguousarray(b.T)[:, None, :], a.T[:, :, None], order="C")


def _log_typical_distance(inputs: int) -> float:
    """Between two points of the unit cube, up to a constant."""
    return log(inputs) / 2


MATERN52 = Radial("matern52", matern52, label="Matérn 5/2", suits="smooth, with some local detail")
MATERN32 = Radial(
    "matern32", matern32, label="Matérn 3/2", suits="rough, as with kinks", log_scale_shift=0.5
)
SQUARED_EXPONENTIAL = Radial(
    "squared_exponential",
    squared_exponential,
    label="Squared exponential",
    suits="very smooth",
    log_scale_shift=-0.8,
    calibration_margin=0.25,
)
MATERN52_PRODUCT = Product(
    "matern52_product",
    matern52,
    label="Product of Matérn 5/2",
    suits="smooth along each input, with detail that follows the axes",
)
MATERN52_ANOVA = Product(
    "matern52_anova",
    matern52,
    floor=0.8,
    label="ANOVA of Matérn 5/2",
    suits="close to a sum of effects of one or two inputs each",
    log_scale_shift=-0.8,
)
KERNELS: dict[str, Kernel] = {
    each.name: each
    for each in (
        MATERN52,
        MATERN32,
        SQUARED_EXPONENTIAL,
        MATERN52_PRODUCT,
        MATERN52_ANOVA,
    )
}
