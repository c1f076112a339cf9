"""What is believed of a correction before any dear run: with three runs, that is most of the fit.

It is small, made of few terms, and smoother than the cheap output, on whose inputs it mostly
depends. Sizes are in stds of that output. `benchmarks/fidelities.py` set the constants.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.correction import Terms
from gpserve_engine.models.fidelities.coordinates import LEVEL, Coordinates
from gpserve_engine.models.fidelities.link import Form

FADE = 6.0  # in logs, for each unit of the score


class Size(NamedTuple):
    """A log-normal, which below some normal score fades to nothing: the term is then absent."""

    log_mean: float
    log_std: float
    fades_below: float = -9.0

    def squared(self, scores: Floats) -> Floats:
        faded = FADE * np.minimum(scores - self.fades_below, 0)
        logs: Floats = np.maximum(self.log_mean + self.log_std * scores + faded, -20)
        return np.exp(2 * logs)


COMMON = Size(-2.2, 1.2, -1.5)
COMMON_IF_UNRELATED = Size(0.0, 0.5)
TERMS = {  # over the common size
    "offset": Size(0.4, 1.0, -1.5),
    "slope": Size(0.0, 1.0, -1.5),
    "square": Size(-20.0, 0.0),
    "linear": Size(0.0, 1.0, -0.7),
    "additive": Size(0.0, 1.2, -0.7),
    "varying": Size(-1.0, 1.2, -0.2),
    "nonlinear": Size(-1.0, 1.8, -0.2),
    "scatter": Size(-3.0, 1.5, 0.0),
}
IN_OTHER_UNITS = {  # where these carry the whole of the link
    "offset": Size(0.0, 0.5, -1.5),
    "slope": Size(0.0, 0.5, -1.5),
    "square": Size(-1.0, 0.7, 0.6),
    "nonlinear": Size(0.0, 1.0, -0.3),
}
SHAPES = {
    "varying_square": Size(-1.2, 0.8, -0.7),  # over `square`
    "rate": Size(0.4, 0.9),  # 1 / length scale, where the inputs together span 1
    "cheap_rate": Size(-0.7, 0.8),
    "damping": Size(-1.8, 1.5),
    "gain": Size(-0.35, 0.3),  # the cheap model's std has a margin of its own
}
OWN_RATE = Size(-0.5, 1.0)  # each input's factor on the rate
EVENNESS = (-1.5, 1.5)  # the log odds of the weight that inputs get whatever the cheap model says
SMOOTH = 0.7  # the chance of the squared exponential
UNRUN = 0.5  # the offset of a level with no dear run, times the number of levels that have one
LARGEST_GAIN = 2.0  # units are such that the true slope is near 1, however vague its prior

_SCORES = ("form", "common", "evenness", "smoothness", *TERMS, *SHAPES)  # then one for each input


class Hypothesis(NamedTuple):
    form: Form
    chance: float  # up to a common factor
    is_related: bool = True  # if not, the form hides the cheap output


def of_unrun_levels(coordinates: Coordinates, points: Floats) -> Floats:
    """What `linear` gains (D,) for the levels that the dear runs' points (n, D) lack.

    That the other levels share one correction does not show that these do, so it is not learned.
    """
    owners, is_run = coordinates.owners, points.any(axis=0)
    is_level = np.array([bool(each.levels) for each in coordinates.types])[owners]
    offsets = UNRUN / np.maximum(np.bincount(owners, is_run), 1)
    return np.where(is_level & ~is_run, (offsets / LEVEL / coordinates.rates)[owners] ** 2, 0)


@dataclass(frozen=True)
class Prior:
    """A map from standard normal scores (p, size) to forms and terms."""

    hypotheses: tuple[Hypothesis, ...]
    relevance: Floats  # (d,) of each input to the cheap output; it sums to 1
    owners: Indices  # (D,) as in `Coordinates`
    stretch: Floats  # (d,) its `rates`
    unrun: Floats  # (D,) from `of_unrun_levels`
    is_noisy: bool  # scatter is noise, and not detail that is finer than the runs
    given_noise: float  # a std, after the dear output's transform

    @property
    def size(self) -> int:
        return len(_SCORES) + len(self.relevance)

    def forms(self, scores: Floats) -> Indices:
        """Each sample's place (p,) in `hypotheses`."""
        chances = np.cumsum([each.chance for each in self.hypotheses])
        return np.asarray(np.searchsorted(chances[:-1], chances[-1] * ndtr(scores[:, 0])))

    def terms(self, scores: Floats) -> Terms:
        named = dict(zip(_SCORES, scores.T[:, :, None], strict=False))
        base, unit, is_related = self._traits[:, self.forms(scores), None]
        common = np.where(
            is_related, *(each.squared(named["common"]) for each in (COMMON, COMMON_IF_UNRELATED))
        )
        size = {name: common * each.squared(named[name]) for name, each in TERMS.items()}
        for name, each in IN_OTHER_UNITS.items():
            size[name] = np.where(base, size[name], each.squared(named[name]))
        shape = {name: each.squared(named[name]) for name, each in SHAPES.items()}
        rate, cheap_rate = shape["rate"] * np.where(is_related, 1, 4), shape["cheap_rate"]

        even = expit(EVENNESS[0] + EVENNESS[1] * named["evenness"])
        weights = (1 - even) * self.relevance + even / len(self.relevance)
        weights *= OWN_RATE.squared(scores[:, len(_SCORES) :]) / self.stretch**2
        # A size is that of the variation among the runs, of which a slow process shows only part.
        shown, shown_along_u = np.minimum(rate, 1), np.minimum(cheap_rate, 1)
        nonlinear = size["nonlinear"] / shown_along_u
        gain = base + size["slope"] + size["varying"] + 4 * size["square"] + nonlinear * cheap_rate
        return Terms(
            offset=size["offset"],
            slope=size["slope"],
            square=size["square"],
            linear=12 * size["linear"] * weights[:, self.owners] + self.unrun,
            additive=size["additive"] / shown,
            varying=size["varying"] / shown,
            varying_square=size["square"] * shape["varying_square"] / shown,
            nonlinear=nonlinear,
            scatter=size["scatter"] * (not self.is_noisy),
            noise=size["scatter"] * self.is_noisy + (self.given_noise / unit) ** 2,
            gain=np.minimum(gain, LARGEST_GAIN) * shape["gain"],
            rates=rate * weights[:, self.owners],
            damping=shape["damping"],
            cheap_rate=cheap_rate,
            is_smooth=(ndtr(named["smoothness"]) < SMOOTH).astype(float),
        )

    @cached_property
    def _traits(self) -> Floats:
        return np.array([[k.form.base, k.form.dear.unit, k.is_related] for k in self.hypotheses]).T
