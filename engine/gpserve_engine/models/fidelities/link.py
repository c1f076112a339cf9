"""One way in which the dear output may follow from the cheap one, in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp import moments
from gpserve_engine.gp.correction import Correction, Sites, Terms
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.gp.transforms import FAR_REACH, Log, Transform
from gpserve_engine.models.emulator import Prediction

FEW_SAMPLES = 4
RETREAT = 2.0  # in stds


@dataclass(frozen=True)
class Scale:
    """Values after a transform, about a centre and in a unit."""

    transform: Transform
    centre: float
    unit: float

    def forward(self, values: Floats) -> Floats:
        return np.clip((self.transform.forward(values) - self.centre) / self.unit, -FAR, FAR)

    def slope(self, values: Floats) -> Floats:
        return self.transform.slope(values) / self.unit


@dataclass(frozen=True)
class Form:
    """dear.forward(y) = base u + correction(x, u), where u = cheap.forward(the cheap output)."""

    cheap: Scale
    dear: Scale
    base: float  # 1 if the cheap output is an estimate of the dear one; 0 if it may be anything

    def sites(self, coordinates: Floats, cheap: Prediction) -> Sites:
        mean = cheap.mean
        if isinstance(log := self.cheap.transform, Log):
            # The cheap model may overshoot 0, where the log's tangent is far too steep to follow.
            mean = log.origin + log.sign * np.maximum(log.sign * (mean - log.origin), 0)
        error = np.minimum(cheap.std * self.cheap.slope(mean), FAR)
        return Sites(coordinates, self.cheap.forward(mean), error)

    def observed(self, runs: Runs, sites: Sites) -> tuple[Floats, Floats]:
        """The correction (n,) at the runs, and the variance of its known noise."""
        noise = np.minimum(runs.known_noise * self.dear.slope(runs.y), FAR)
        return self.dear.forward(runs.y) - self.base * sites.cheap, noise**2


@dataclass(frozen=True)
class Link:
    form: Form
    correction: Correction
    log_weights: Floats  # (p,) of its samples. Over all of a model's links, the weights sum to 1.

    @classmethod
    def of(cls, form: Form, terms: Terms, log_weights: Floats, runs: Runs, sites: Sites) -> "Link":
        return cls(form, Correction(terms, sites, *form.observed(runs, sites)), log_weights)

    @cached_property
    def weight(self) -> float:
        return float(np.exp(self.log_weights).sum())

    @cached_property
    def shares(self) -> Floats:
        """Of each sample (p,), within this link."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.asarray(weights / weights.sum())

    def log_likelihood(self, runs: Runs) -> Floats:
        """(p,) of the runs that it is conditioned on, as a density of y."""
        return self.correction.log_likelihood + float(np.log(self.form.dear.slope(runs.y)).sum())

    def typical(self, variances: Floats) -> float:
        """The std that the samples' variances (p, 1) amount to."""
        return float(np.sqrt(self.shares @ variances[:, 0]))

    def summary(self, sites: Sites, mean: Floats, variance: Floats, width: float) -> Prediction:
        """From the moments (m,) of the correction to the distribution of y."""
        dear = self.form.dear
        latent = dear.centre + dear.unit * (self.form.base * sites.cheap + mean)
        std = dear.unit * np.sqrt(variance)
        found = moments.summary(dear.transform, latent, std, width)
        mean = moments.summary(dear.transform, *self._tamed(latent, std), 0.0).mean
        return Prediction(mean, np.sqrt(found.variance), found.lower, found.upper)

    @cached_property
    def tame_std(self) -> float:
        """On a log scale, the most that raises the mean. Noise does so rightly."""
        noise = self.form.dear.unit * self.typical(self.correction.terms.noise)
        return float(np.hypot(moments.TAME_LOG_STD, noise))

    def _tamed(self, latent: Floats, std: Floats) -> tuple[Floats, Floats]:
        """A wild guess of a log must not rule the mixture: it is drawn back to the likely range."""
        if not isinstance(log := self.form.dear.transform, Log):
            return latent, std
        doubt = np.maximum(std - self.tame_std, 0)
        beyond = log.sign * latent - np.log(log.far / FAR_REACH)
        return latent - log.sign * np.clip(beyond, 0, RETREAT * doubt), np.minimum(
            std, self.tame_std
        )

    def passed_variance(self, sites: Sites, inflation: float) -> tuple[Floats, Floats]:
        """What the cheap model's error adds (m,): as the correction assumes, and at most.

        The correction takes one gain for all points, but a curved link is steeper at some.
        """
        assumed = np.square(self.typical(self.correction.terms.gain) * sites.error)
        moved = Sites(*(np.concatenate([each, each]) for each in sites))
        moved = moved._replace(cheap=moved.cheap + np.append(sites.error, -sites.error))
        high, low = np.hsplit(self.few.moments(moved)[0], 2)
        secant = np.mean(np.square(self.form.base * sites.error + (high - low) / 2), axis=0)
        return assumed, np.maximum(secant, inflation**2 * assumed)

    def calibrated(self, sites: Sites, variance: Floats, inflation: float) -> Floats:
        """From the correction's variance (m,). It stays nil at a dear run."""
        assumed, passed = self.passed_variance(sites, inflation)
        unexplained = variance / np.maximum(assumed, variance)
        return np.asarray(inflation**2 * variance + unexplained * (passed - inflation**2 * assumed))

    def covariance(self, a: Sites, b: Sites) -> Floats:
        """(m, k) of the correction, but for its size: it serves only for correlations."""
        first, second = (self.few.moments(each)[0] for each in (a, b))
        disagreement = (first - first.mean(axis=0)).T @ (second - second.mean(axis=0))
        return np.asarray(self.few.covariance(a, b).sum(axis=0) + disagreement)

    @cached_property
    def few(self) -> Correction:
        """The heaviest samples, which stand for all where only a shape is needed."""
        heaviest = np.argsort(-self.log_weights, kind="stable")[:FEW_SAMPLES]
        return replace(self.correction, terms=self.correction.terms.take(heaviest))


def pooled(shares: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance (m,) of a mixture. Its parts run along the first axis of each."""
    mean = (shares * means).sum(axis=0)
    return mean, (shares * (variances + np.square(means - mean))).sum(axis=0)


def mixed(shares: Floats, parts: list[Prediction], width: float) -> Prediction:
    """A mixture with shares (k, 1) or (k, m), whose interval is as lopsided as its parts' are."""
    if len(parts) == 1:
        return parts[0]
    means, stds, lowers, uppers = np.stack([list(vars(each).values()) for each in parts], axis=1)
    mean, variance = pooled(shares, means, stds**2)
    middles, halves = (uppers + lowers) / 2, (uppers - lowers) / 2
    middle = (shares * middles).sum(axis=0)
    half = np.sqrt((shares * (halves**2 + (width * (means - mean)) ** 2)).sum(axis=0))
    return Prediction(mean, np.sqrt(variance), middle - half, middle + half)
