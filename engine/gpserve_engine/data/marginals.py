"""The distribution of one input, with its normal scores and its coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log1p, pi, sqrt
from typing import Any

import numpy as np
import scipy  # its `stats` loads when first used, so a fit does not wait a third of a second
from scipy.special import ndtr, ndtri

from gpserve_engine.arrays import Floats
from gpserve_engine.errors import EngineError

LARGEST_SCORE = 12.0  # a probability of 2e-33
LIKELY_SCORE = 3.0  # coordinates span this many standard deviations, or their like, either way
LARGEST_VALUE = 1e100
LEAST_UNUSED_ARC = 0.35  # of a period; three runs that are evenly spread leave less


@dataclass(frozen=True)
class Varying:
    """An input that follows a continuous distribution, or the nearest integer to one."""

    law: Any  # a frozen distribution of scipy.stats
    logarithmic: bool = False  # whether its values differ by factors rather than by amounts
    is_integer: bool = False  # its values are then rounded
    shift: float = 0.0  # from which those factors count

    def from_scores(self, scores: Floats) -> Floats:
        tail, above = ndtr(-np.minimum(np.abs(scores), LARGEST_SCORE)), scores > 0
        x = np.empty_like(tail)
        x[above], x[~above] = self.law.isf(tail[above]), self.law.ppf(tail[~above])
        return self._allowed(x)

    def scores(self, x: Floats) -> Floats:
        """The inverse of `from_scores`. An integer stands in the middle of its probability."""
        ends = np.add.outer([-self.step / 2, self.step / 2], x)
        return _scores(self.law.cdf(ends).mean(axis=0), self.law.sf(ends).mean(axis=0))

    def probability_outside(self, lower: float, upper: float) -> float:
        return float(self.law.cdf(lower - self.step / 2) + self.law.sf(upper + self.step / 2))

    @property
    def step(self) -> float:
        """The least distance between two of its values."""
        return float(self.is_integer)

    @cached_property
    def span(self) -> Floats:
        """The ends (2,) of the likely region: those of the support, unless they are far out."""
        likely = self.from_scores(np.array([-LIKELY_SCORE, LIKELY_SCORE]))
        support = np.array(self.law.support(), dtype=float)
        gaps = np.abs(self._warp(support) - self._warp(likely))
        return np.where(gaps <= np.ptp(self._warp(likely)) / 4, support, likely)

    def coordinates(self, x: Floats) -> Floats:
        lower, upper = self._warp(self.span)
        return np.asarray((self._warp(x) - lower) / (upper - lower))

    def from_coordinates(self, coordinates: Floats) -> Floats:
        lower, upper = self._warp(self.span)
        warped = lower + coordinates * (upper - lower)
        return self._allowed(self.shift + np.exp(warped) if self.logarithmic else warped)

    def log_density(self, x: Floats) -> Floats:
        """Of the coordinate, up to a constant. Held finite at the ends of the support."""
        x = np.clip(x, *self.from_scores(np.array([-5.0, 5.0])))
        density = self.law.logpdf(x) + (self._warp(x) if self.logarithmic else 0)
        middle = self.from_scores(np.array([-1.0, 0.0, 1.0]))
        usual = self.law.logpdf(middle) + (self._warp(middle) if self.logarithmic else 0)
        return np.asarray(np.clip(density - np.median(usual), -30, 1))

    def _allowed(self, x: Floats) -> Floats:
        lower, upper = self.law.support()
        if not self.is_integer:
            return np.asarray(np.clip(x, lower, upper))
        least = max(np.ceil(lower), self.shift // 1 + 1) if self.logarithmic else np.ceil(lower)
        return np.asarray(np.clip(np.rint(x), least, np.floor(upper)))

    def _warp(self, x: Floats) -> Floats:
        return np.log(np.maximum(x - self.shift, 1e-300)) if self.logarithmic else x


@dataclass(frozen=True)
class Fixed:
    """An input that has one value."""

    value: float
    step = 0.0

    @property
    def span(self) -> Floats:
        return np.full(2, self.value)

    def from_scores(self, scores: Floats) -> Floats:
        return np.full_like(scores, self.value)

    def scores(self, x: Floats) -> Floats:
        return np.zeros_like(x)

    def probability_outside(self, lower: float, upper: float) -> float:
        return float(not lower <= self.value <= upper)

    def coordinates(self, x: Floats) -> Floats:
        return np.full_like(x, 0.5)

    def from_coordinates(self, coordinates: Floats) -> Floats:
        return np.full_like(coordinates, self.value)

    def log_density(self, x: Floats) -> Floats:
        return np.zeros_like(x)


@dataclass(frozen=True)
class Discrete:
    """An input that takes listed values, or the indices of levels. In coordinates they are even."""

    values: Floats  # (k,) ascending
    probabilities: Floats

    @property
    def span(self) -> Floats:
        return self.values[[0, -1]]

    @property
    def step(self) -> float:
        return float(np.diff(self.values).min()) if len(self.values) > 1 else 1.0

    def from_scores(self, scores: Floats) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.probabilities)[:-1], ndtr(scores))
        return np.asarray(self.values[chosen])

    def scores(self, x: Floats) -> Floats:
        below = np.interp(x, self.values, np.cumsum(self.probabilities) - self.probabilities / 2)
        return _scores(below, 1 - below)

    def probability_outside(self, lower: float, upper: float) -> float:
        return float(self.probabilities @ ((self.values < lower) | (self.values > upper)))

    def coordinates(self, x: Floats) -> Floats:
        beyond = (x - np.clip(x, *self.span)) / self.step
        places = np.interp(x, self.values, np.arange(len(self.values))) + beyond
        return np.asarray((places + 0.5) / len(self.values))

    def from_coordinates(self, coordinates: Floats) -> Floats:
        count = len(self.values)
        return self.values[np.clip(coordinates * count, 0, count - 1).astype(np.intp)]

    def log_density(self, x: Floats) -> Floats:
        shares: Floats = np.interp(x, self.values, self.probabilities / self.probabilities.max())
        return np.log(shares)


Marginal = Varying | Fixed | Discrete


def _scores(below: Floats, above: Floats) -> Floats:
    """From the probability on each side, of which the smaller has the digits."""
    tail = np.maximum(np.minimum(below, above), ndtr(-LARGEST_SCORE))
    return np.asarray(np.copysign(ndtri(tail), below - above))


def normal(mean: float, std: float) -> Marginal:
    return Varying(scipy.stats.norm(mean, std))


def uniform(lower: float, upper: float) -> Marginal:
    return Varying(scipy.stats.uniform(lower, upper - lower)) if upper > lower else Fixed(lower)


def lognormal(mean: float, std: float, shift: float = 0.0) -> Marginal:
    """By the mean, the standard deviation and the least value of the variable itself."""
    ratio = (std / (mean - shift)) * (std / (mean - shift))
    law = scipy.stats.lognorm(sqrt(log1p(ratio)), shift, (mean - shift) / sqrt(1 + ratio))
    return Varying(law, logarithmic=True, shift=shift)


def loguniform(lower: float, upper: float) -> Marginal:
    return Varying(scipy.stats.loguniform(lower, upper), logarithmic=True)


def triangular(lower: float, mode: float, upper: float) -> Marginal:
    return Varying(scipy.stats.triang((mode - lower) / (upper - lower), lower, upper - lower))


def truncated_normal(mean: float, std: float, lower: float = -inf, upper: float = inf) -> Marginal:
    """By the mean and standard deviation before the cut."""
    return Varying(scipy.stats.truncnorm((lower - mean) / std, (upper - mean) / std, mean, std))


def gumbel(mean: float, std: float) -> Marginal:
    scale = std * sqrt(6) / pi
    return Varying(scipy.stats.gumbel_r(mean - np.euler_gamma * scale, scale))


def weibull(shape: float, scale: float, shift: float = 0.0) -> Marginal:
    return Varying(scipy.stats.weibull_min(shape, shift, scale), logarithmic=shape < 1, shift=shift)


def beta(alpha: float, beta: float, lower: float, upper: float) -> Marginal:
    return Varying(scipy.stats.beta(alpha, beta, lower, upper - lower))


def discrete(values: Sequence[float], weights: Sequence[float] | None = None) -> Marginal:
    shares = np.ones(len(values)) if weights is None else np.divide(weights, max(weights))
    order = [k for k in np.argsort(values) if shares[k] > 0]
    return Discrete(np.array(values, dtype=float)[order], shares[order] / shares.sum())


def rounded(marginal: Marginal, name: str) -> Marginal:
    """The distribution of an integer input. Within a uniform's bounds, all are equally likely."""
    if not isinstance(marginal, Varying):
        return marginal if isinstance(marginal, Discrete) else discrete([np.rint(marginal.value)])
    lower, upper = marginal.law.support()
    lower, upper = np.ceil(lower - 1e-9), np.floor(upper + 1e-9)
    if lower > upper:
        raise EngineError(f"The distribution of {name!r} holds no integer: widen its bounds.")
    if lower == upper:
        return discrete([lower])
    if marginal.law.dist.name == "uniform":
        marginal = Varying(scipy.stats.uniform(lower - 0.5, upper - lower + 1))
    return replace(marginal, is_integer=True)


def around(period: float, values: Floats) -> Marginal:
    """Uniform over the whole period; or over the arc of the values, if they keep to one."""
    start = -period / 2 if values.min(initial=0) < 0 else 0.0
    angles = np.unique(start + (values - start) % period)
    gaps = np.diff(np.append(angles, angles[:1] + period))
    if gaps.max(initial=0) < LEAST_UNUSED_ARC * period:
        return uniform(start, start + period)
    if gaps.argmax() == len(gaps) - 1:
        return uniform(float(angles[0]), float(angles[-1]))
    return uniform(float(angles[gaps.argmax() + 1]), float(angles[gaps.argmax()] + period))


FAMILIES: dict[str, Callable[..., Marginal]] = {
    "normal": normal,
    "uniform": uniform,
    "lognormal": lognormal,
    "loguniform": loguniform,
    "triangular": triangular,
    "truncated_normal": truncated_normal,
    "gumbel": gumbel,
    "weibull": weibull,
    "beta": beta,
    "discrete": discrete,
    "constant": Fixed,
}


def checked(marginal: Marginal, name: str) -> Marginal:
    """Refuse parameters that floating point cannot follow; fix a spread that it cannot resolve."""
    with np.errstate(all="ignore"):
        values = marginal.from_scores(np.array([-LARGEST_SCORE, -1.0, 0.0, 1.0, LARGEST_SCORE]))
    if not (np.abs(values) <= LARGEST_VALUE).all():
        raise EngineError(
            f"The distribution of {name!r} is too extreme to sample: its values must stay within "
            f"{LARGEST_VALUE:g} in size. Check its parameters, or change its units."
        )
    resolved = values[3] - values[1] > 1e-14 * abs(values[2]) + 1e-290
    return marginal if resolved or marginal.step else Fixed(float(values[2]))
