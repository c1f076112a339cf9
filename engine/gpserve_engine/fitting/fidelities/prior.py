"""What is believed of a correction before any dear run: with three runs, that is most of the fit.

It is small, made of few terms, and smoother than the cheap output, on whose inputs it mostly
depends. Sizes are in stds of that output. `benchmarks/fidelities.py` set the constants.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.correction import Terms
from gpserve_engine.models.fidelities.link import Form

SIZE = (-2.0, 1.2)  # the mean and the std of the log of the size that all terms share
SIZE_ALONE = (0.0, 0.5)  # where the cheap output is of no use
# Likewise for each term, over that size; and the normal score below which it fades away.
TERMS = {
    "offset": (0.7, 1.3, -1.5),
    "slope": (0.0, 1.0, -1.5),
    "linear": (0.0, 1.0, -0.7),
    "additive": (0.0, 1.2, -0.7),
    "varying": (-1.0, 1.2, -0.2),
    "nonlinear": (-1.0, 1.8, -0.2),
    "scatter": (-3.0, 1.5, 0.0),
}
FADE = 6.0  # in logs, for each unit of the score
RATE = (-0.3, 0.9)  # of the log of 1 / length scale, where the inputs together span 1
OWN_RATE_STD = 0.8  # of each input's, about that
CHEAP_RATE = (-0.7, 0.8)
DAMPING = (-1.5, 1.5)
EVENNESS = (-1.5, 1.5)  # the log odds of the weight that inputs get whatever the cheap model says
SMOOTH = 0.0
_SHARED = ("form", "size", "rate", "cheap_rate", "damping", "evenness", "smoothness", *TERMS)


class Hypothesis(NamedTuple):
    form: Form
    chance: float  # up to a common factor
    is_related: bool = True  # if not, the form hides the cheap output


@dataclass(frozen=True)
class Prior:
    """A map from standard normal scores to forms and terms."""

    hypotheses: tuple[Hypothesis, ...]
    relevance: Floats  # (d,) of each input to the cheap output; it sums to 1
    owners: Indices  # (D,) as in `Coordinates`
    stretch: Floats  # (d,) its `rates`
    is_noisy: bool  # scatter is noise, and not detail that is finer than the runs
    given_noise: float  # a std, after the dear output's transform

    @property
    def size(self) -> int:
        return len(_SHARED) + len(self.relevance)

    def forms(self, scores: Floats) -> Indices:
        """(p,), for scores (p, size)."""
        chances = np.cumsum([each.chance for each in self.hypotheses])
        return np.searchsorted(chances[:-1], chances[-1] * ndtr(scores[:, 0]))

    @cached_property
    def _traits(self) -> Floats:
        return np.array([[k.form.base, k.form.dear.unit, k.is_related] for k in self.hypotheses]).T

    def terms(self, scores: Floats) -> Terms:
        named = dict(zip(_SHARED, scores.T[:, :, None], strict=False))
        base, unit, is_related = self._traits[:, self.forms(scores), None]

        def squared(name: str, mean: float, std: float, fades_below: float = -9.0) -> Floats:
            faded = FADE * np.minimum(named[name] - fades_below, 0)
            return np.exp(2 * np.maximum(mean + std * named[name] + faded, -20))

        size = np.where(is_related, squared("size", *SIZE, -1.5), squared("size", *SIZE_ALONE))
        sizes = {name: size * squared(name, *constants) for name, constants in TERMS.items()}
        for name in ("offset", "slope"):
            sizes[name] = np.where(base, sizes[name], squared(name, 0.0, 0.5, -1.5))

        even = 1 / (1 + np.exp(-EVENNESS[0] - EVENNESS[1] * named["evenness"]))
        weights = (1 - even) * self.relevance + even / len(self.relevance)
        weights *= np.exp(2 * OWN_RATE_STD * scores[:, len(_SHARED) :] - OWN_RATE_STD**2)
        weights = (weights / self.stretch**2)[:, self.owners]
        cheap_rate, scatter = squared("cheap_rate", *CHEAP_RATE), sizes.pop("scatter")
        return Terms(
            **sizes | {"linear": 12 * weights * sizes["linear"]},
            scatter=scatter * (not self.is_noisy),
            noise=scatter * self.is_noisy + (self.given_noise / unit) ** 2,
            gain=base + sizes["slope"] + sizes["varying"] + sizes["nonlinear"] * cheap_rate,
            rates=weights * squared("rate", *RATE) * np.where(is_related, 4, 16),
            damping=squared("damping", *DAMPING),
            cheap_rate=cheap_rate,
            is_smooth=(named["smoothness"] > SMOOTH).astype(float),
        )
