"""The likeliest point at which an output reaches a threshold, as in first-order reliability (FORM).

In independent normal scores u, that is the point of the limit state nearest the origin, and its
distance is Hasofer and Lind's index. A search finds only a local one, so each starts from a sampled
failure that the points found so far do not account for.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.linalg import pinv
from scipy.optimize import minimize

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import LARGEST_SCORE, Marginal, Varying
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Emulator, Ensemble
from gpserve_engine.uq.estimates import Estimate
from gpserve_engine.uq.reliability import Probabilities

POINTS = 4096
SEARCHES = 6
NOTABLE_SHARE = 0.02  # of the probability; a way to fail with less gets no point
REACH = 0.7  # a point accounts for the failures that go this share of its way in its direction
STEP = 0.3  # in scores, over which a function's error is differenced
MANY_INTEGERS = 20  # within a score of the median; with so many, an integer has a slope
RAY = np.linspace(0, LARGEST_SCORE, 241)


class NoDesignPointError(EngineError):
    """The message says why."""


@dataclass(frozen=True)
class DesignPoint:
    x: Estimate  # (d,)
    index: Estimate  # its distance; the upper end is infinite if the limit may be out of reach
    importance: Estimate  # (d,) the squared slopes along the inputs' own scores, over their sum
    is_held: Flags  # (d,) the inputs that are discrete or fixed, and have no slope
    is_extrapolated: bool


@dataclass(frozen=True)
class _Space:
    """The scores (d,) that are `centre + u @ root`, which leave the discrete inputs as they are."""

    marginals: Inputs  # independent, so that they take their own scores
    smooth: Inputs  # the same, but that integers with many values are not rounded
    centre: Floats
    root: Floats  # (k, d)

    @classmethod
    def given(cls, inputs: Inputs, held: Flags, scores: Floats) -> "_Space":
        """The distribution of the other inputs' scores, given those (d,) of the held ones."""
        correlation = inputs.copula.correlation if inputs.copula else np.eye(len(inputs))
        gain = np.linalg.solve(correlation[held][:, held], correlation[held])
        rest = (correlation - correlation[:, held] @ gain)[~held][:, ~held]
        root = Copula(rest).root @ np.eye(len(inputs))[~held]
        smooth = Inputs([_smoothed(each) for each in inputs.marginals])
        return cls(inputs.independent, smooth, scores[held] @ gain, root)

    def scores(self, u: Floats) -> Floats:
        return self.centre + np.atleast_2d(u) @ self.root

    def x(self, u: Floats) -> Floats:
        return self.smooth.from_scores(self.scores(u))

    def rounded(self, u: Floats) -> Floats:
        return self.marginals.from_scores(self.scores(u))


@dataclass(frozen=True)
class _LimitState:
    model: Emulator
    space: _Space
    threshold: float
    side: int

    def margin(self, values: Floats) -> Floats:
        """Positive on the rare side."""
        return self.side * (values - self.threshold)

    def linearised(self, u: Floats) -> tuple[float, Floats]:
        """The mean's margin at u (k,), and its gradient (k,)."""
        x, below, above = self.space.smooth.from_scores(
            self.space.scores(u) + np.array([[0], [-1e-4], [1e-4]])
        )
        slopes = self.side * self.model.gradient(x[None])[0] * (above - below) / 2e-4
        return float(self.margin(self.model.mean(x[None]))[0]), self.space.root @ slopes

    def nearest(self, start: Floats) -> Floats | None:
        """The point (k,) that a search from a failure comes to, if it settles."""
        at = lru_cache(1)(lambda *u: self.linearised(np.array(u)))
        unit = (at(*start)[0] - at(*0 * start)[0]) / np.linalg.norm(start)  # of output, a score
        fails = {
            "type": "ineq",
            "fun": lambda u: at(*u)[0] / unit,
            "jac": lambda u: at(*u)[1] / unit,
        }
        found = minimize(
            lambda u: (u @ u / 2, u), start, jac=True, method="SLSQP", constraints=fails, tol=1e-5
        )
        has_settled = found.success and found.fun <= start @ start / 2 + 1e-3
        return found.x if has_settled and found.x.any() and at(*found.x)[1].any() else None

    def described(self, u: Floats, ensemble: Ensemble) -> DesignPoint:
        """Each function moves it along its ray to the threshold, and turns it as its slopes do."""
        space, index = self.space, np.linalg.norm(u)
        x, ray = space.rounded(u), space.x(np.outer(RAY, u / index))
        indices = _crossings(self.margin(ensemble(ray)))

        around = space.x(u + STEP * np.vstack([np.eye(len(u)), -np.eye(len(u))]))
        above, below = np.hsplit(ensemble(around) - self.model.mean(around), 2)
        slopes = np.hypot.reduce(self.linearised(u)[1], initial=0) * u / index  # even at a corner
        directions = _unit(slopes + self.side * (above - below) / (2 * STEP))
        moved, to_own = directions * indices.clip(0, LARGEST_SCORE)[:, None], pinv(space.root).T
        return DesignPoint(
            _around(x[0], space.rounded(moved)),
            _around(np.asarray(index), indices),
            _around(_unit(u @ to_own) ** 2, _unit(directions @ to_own) ** 2),
            np.count_nonzero(space.root, axis=0) == 0,
            bool(self.model.extrapolated(x)[0]),
        )


def design_points(
    model: Emulator, inputs: Inputs, threshold: float, chances: Probabilities, *, seed: int = 0
) -> list[DesignPoint]:
    """Those of the mean without noise, the likeliest first; or raise `NoDesignPointError`.

    Discrete inputs have no slope to follow, so they keep their likeliest values in a failure.
    """
    held = np.array([bool(k.step) or not np.ptp(k.span) for k in map(_smoothed, inputs.marginals)])
    if inputs.mixtures:
        raise NoDesignPointError("the fractions of a mixture have no normal scores of their own")
    if held.all():
        raise NoDesignPointError("no continuous input varies")
    random, model = np.random.default_rng(seed), model.unbounded
    scores, weights = chances.proposal.sample(POINTS, random)
    x = inputs.from_scores(scores[:, :-1])
    fails = chances.side * (model.mean(x) - threshold) > 0
    if not (chances.rare.value and fails.any()):
        raise NoDesignPointError("the prediction was not found to pass the threshold")
    choices = np.unique(x * held, axis=0, return_inverse=True)[1]
    fails &= choices == np.bincount(choices, weights * fails).argmax()
    own = inputs.scores(x[fails])
    limit = _LimitState(model, space := _Space.given(inputs, held, own[0]), threshold, chances.side)
    if limit.linearised(np.zeros(len(space.root)))[0] >= 0:
        raise NoDesignPointError(
            "the prediction is on the rare side even at the continuous inputs' medians"
            + ", once the others have their likeliest values on that side" * bool(choices.any())
        )
    failures = (own - space.centre) @ pinv(space.root)
    if not (found := _search(limit, failures, weights[fails] / weights[fails].sum())):
        raise NoDesignPointError("the search for it did not settle")
    ensemble = model.ensemble(x, random)
    return [limit.described(u, ensemble) for u in sorted(found, key=np.linalg.norm)]


def _smoothed(marginal: Marginal) -> Marginal:
    if isinstance(marginal, Varying):
        has_many = np.ptp(marginal.from_scores(np.array([-1.0, 1.0]))) >= MANY_INTEGERS
        return replace(marginal, is_integer=False) if has_many else marginal
    return marginal


def _search(limit: _LimitState, failures: Floats, shares: Floats) -> list[Floats]:
    """The distinct design points of these failures (m, k), which have these shares (m,)."""
    found: list[Floats] = []
    for _ in range(SEARCHES):
        start = failures[np.argmin(np.vecdot(failures, failures))]
        u = limit.nearest(start)
        if u is not None and not any(u @ each > 0.95 * (each @ each) for each in found):
            found.append(u)
        left = np.all([failures @ p < REACH * (p @ p) for p in (start, *found)], axis=0)
        failures, shares = failures[left], shares[left]
        if shares.sum() < NOTABLE_SHARE:
            break
    return found


def _crossings(margins: Floats) -> Floats:
    """Where along `RAY` each function's margins (DRAWS, m) are first positive, if they ever are."""
    reached = np.maximum.accumulate(margins, axis=1)
    return np.array([np.interp(0, each, RAY, right=np.inf) for each in reached])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.hypot.reduce(vectors, axis=-1, keepdims=True, initial=1e-300))


def _around(value: Floats, draws: Floats) -> Estimate:
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0, method="inverted_cdf")
    return Estimate(value, np.minimum(lower, value), np.maximum(upper, value))
