"""The output's expectation given one input, from splines fitted to each function of an ensemble."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline
from scipy.special import ndtri, softmax

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import Discrete, Marginal
from gpserve_engine.models.emulator import DRAWS
from gpserve_engine.uq.estimates import REPLICATES, Curve, estimate, replicate_means

CURVE_POINTS = 41
CURVE_SCORE = 2.576  # curves span the middle 99% of an input
LONE_PIECES = 8  # of a spline that is fitted alone, for which the other inputs are noise


@dataclass(frozen=True)
class _Splines:
    """Cubic splines of one input, with knots between evenly spaced and equally likely.

    An input with few values has a linear spline for each, which is its indicator.
    """

    knots: Floats
    degree: int
    shown: Floats  # the values at which a main effect is given

    @classmethod
    def of(cls, marginal: Marginal, pieces: int) -> "_Splines":
        if isinstance(marginal, Discrete):
            return cls(np.pad(marginal.values, 1, mode="edge"), 1, marginal.values)
        ends = marginal.coordinates(marginal.from_scores(np.array([-CURVE_SCORE, CURVE_SCORE])))
        ends = np.where(np.abs(ends - [0, 1]) < 0.02, [0, 1], ends)  # as far as a bound next to it
        shown = np.unique(marginal.from_coordinates(np.linspace(ends[0], ends[1], CURVE_POINTS)))
        if marginal.step and len(shown) < CURVE_POINTS:
            return cls(np.pad(shown, 1, mode="edge"), 1, shown)
        scores = ndtri(np.linspace(2e-4, 1 - 2e-4, pieces + 1))
        likely = marginal.coordinates(marginal.from_scores(scores))
        even = np.linspace(likely[0], likely[-1], pieces + 1)
        inner = np.unique(marginal.from_coordinates((likely + even) / 2))
        return cls(np.pad(inner, 3, mode="edge"), 3, shown)

    def at(self, column: Floats) -> sparse.csr_array:
        """The basis (m, k), which is level beyond the outer knots."""
        if self.knots[0] == self.knots[-1]:
            return sparse.csr_array(np.ones((len(column), 1)))
        inside = np.clip(column, self.knots[0], self.knots[-1])
        return BSpline.design_matrix(inside, self.knots, self.degree)


def additive_effects(
    inputs: Inputs, x: Floats, values: Floats, levels: Floats, most_pieces: int = 32
) -> tuple[tuple[Curve, ...], Floats, Floats]:
    """Fit a sum of splines to each function's centred values (DRAWS, 2, m) at x (2, m, d).

    Returns the curves; and, for the ensemble's mean, each input's centred term (d, 2, m) at x
    with its exact variance (d,).
    """
    points, targets = x.reshape(-1, len(inputs)), values.reshape(DRAWS, -1).T
    pieces = int(np.clip(len(points) // (24 * len(inputs)), 5, most_pieces))
    splines = [_Splines.of(each, pieces) for each in inputs.marginals]
    bases = [each.at(column) for each, column in zip(splines, points.T, strict=True)]
    design = sparse.hstack(bases, format="csr")
    inverse = linalg.pinvh((design.T @ design).toarray(), rtol=1e-10)
    coefficients = inverse @ (design.T @ targets)  # (k, DRAWS)
    central = coefficients.mean(axis=1)
    # To first order, each replicate alone would have moved the coefficients by this much.
    residual = targets.mean(axis=1) - design @ central
    replicate = np.arange(len(points)) % x.shape[1] * REPLICATES // x.shape[1]
    moves = REPLICATES * inverse @ (design.T @ (residual[:, None] * np.eye(REPLICATES)[replicate]))
    level_errors = replicate_means(values.mean(axis=1))

    curves, effects, variances, first = [], [], [], 0
    for marginal, spline, basis in zip(inputs.marginals, splines, bases, strict=True):
        own = slice(first, first := first + basis.shape[1])
        nodes, weights = _quadrature(marginal)
        at_nodes = spline.at(nodes)
        average = weights @ at_nodes
        effects.append(basis @ central[own] - average @ central[own])
        variances.append(weights @ (at_nodes @ central[own] - average @ central[own]) ** 2)
        shape = spline.at(spline.shown).toarray() - average
        pooled = levels + (shape @ coefficients[own]).T
        errors = level_errors[..., None] + (shape @ moves[own]).T
        curves.append(Curve(spline.shown, estimate(errors, pooled)))
    return tuple(curves), np.reshape(effects, (len(inputs), 2, -1)), np.array(variances)


def correlated_effects(
    inputs: Inputs, scores: Floats, slopes: Floats, values: Floats, levels: Floats
) -> tuple[Curve, ...]:
    """The same curves, from values at the inputs' own scores (2, m, d), which are correlated.

    The other inputs follow the one that is held, so each spline is fitted alone. What they add to
    a linear fit with these slopes (d,), beyond that, has a mean of 0 and is first taken out.
    """
    assert inputs.copula is not None
    others = (scores @ slopes)[..., None] - scores * (inputs.copula.correlation @ slopes)
    curves: tuple[Curve, ...] = ()
    for j, marginal in enumerate(inputs.marginals):
        x, own = marginal.from_scores(scores[..., [j]]), values - others[..., j]
        curves += additive_effects(inputs.only([j]), x, own, levels, LONE_PIECES)[0]
    return curves


def _quadrature(marginal: Marginal) -> tuple[Floats, Floats]:
    """Values and weights that give the expectation of any function of one input."""
    if isinstance(marginal, Discrete):
        return marginal.values, marginal.probabilities
    # The trapezoidal rule in the normal score. It is slow to converge on a staircase.
    scores = np.linspace(-7, 7, 140_001 if marginal.step else 1401)
    values, of_score = np.unique(marginal.from_scores(scores), return_inverse=True)
    return values, np.asarray(np.bincount(of_score, softmax(-(scores**2) / 2)), dtype=float)
