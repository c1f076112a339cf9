"""Sobol indices and main effects.

The indices come from pick-and-freeze samples: Saltelli's estimator for the first order, and
Jansen's for the total. Both are slow to converge, so they are also applied to a sum of splines
that resembles the model and whose indices are known, and the error that they make there is
taken off. The same splines, fitted to each function of the ensemble, are the main effects.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline
from scipy.special import ndtri, softmax

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Discrete, Inputs, Marginal
from gpserve_engine.models.emulator import DRAWS, Emulator
from gpserve_engine.uq.estimates import (
    REPLICATES,
    Curve,
    Estimate,
    allowing_for_noise,
    estimate,
    replicated_scores,
)

CURVE_POINTS = 41
CURVE_SCORE = 2.576  # curves span the middle 99% of an input


@dataclass(frozen=True)
class Sensitivity:
    first_order: Estimate | None  # (d,); None if the output does not vary
    total: Estimate | None
    main_effects: tuple[Curve, ...]  # the output's expectation, given each input
    noise_share: float  # of the output's variance, which the model ascribes to no input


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


def analyse(model: Emulator, inputs: Inputs, *, seed: int = 0) -> Sensitivity:
    """Indices are those of independent inputs, even where the runs are a mixture."""
    inputs = inputs.independent
    random, d = np.random.default_rng(seed), len(inputs)
    scores = replicated_scores(1024 if d <= 4 else 512 if d <= 12 else 256, 2 * d, random)
    a, b = inputs.from_scores(scores[:, :d]), inputs.from_scores(scores[:, d:])
    draw = model.ensemble(a, random)

    def ensemble(x: Floats) -> Floats:
        """The functions (DRAWS + 1, m), of which the last is the mean of the others."""
        values = draw(x)
        return np.vstack([values, values.mean(axis=0)])

    values = np.stack([ensemble(a), ensemble(b)], axis=1)  # (DRAWS + 1, 2, m)
    levels = values.mean(axis=(1, 2))[:, None]
    noise = float(np.mean(model.noise_std(a, values[0, 0]) ** 2))
    values -= levels[:, None]
    curves, effects, variances = _main_effects(inputs, np.stack([a, b]), values[:-1], levels[:-1])
    if model.runs.is_constant or not inputs.varying or not values[-1].any():
        return Sensitivity(None, None, curves, 0.0)

    additive = effects.sum(axis=0)
    variance = _means(np.mean(values**2 - additive**2, axis=1)) + variances.sum()
    first, total = np.empty((2, DRAWS + 1, REPLICATES, d))
    unsure, errors = np.empty((2, d)), values[:, 1] - values[:, 1].mean(axis=0)
    for j in range(d):
        change = ensemble(np.where(np.arange(d) == j, b, a)) - levels - values[:, 0]
        known = effects[j, 1] - effects[j, 0]
        first[..., j] = _means(values[:, 1] * change) - _means(additive[1] * known) + variances[j]
        total[..., j] = (_means(change**2) - _means(known**2)) / 2 + variances[j]
        change -= change.mean(axis=0)
        unsure[:, j] = (
            np.vdot(errors, change) / change.size,
            np.vdot(change, change) / change.size / 2,
        )
    noise_share = noise / (noise + float(np.median(np.mean(values**2, axis=(1, 2)))))
    totals = _shares(total, variance, unsure[1], noise_share)
    firsts = _shares(first, variance, unsure[0], noise_share)
    ordered = map(np.minimum, vars(firsts).values(), vars(totals).values())
    return Sensitivity(Estimate(*ordered), totals, curves, noise_share)


def _quadrature(marginal: Marginal) -> tuple[Floats, Floats]:
    """Values and weights that give the expectation of any function of one input."""
    if isinstance(marginal, Discrete):
        return marginal.values, marginal.probabilities
    # The trapezoidal rule in the normal score. It is slow to converge on a staircase.
    scores = np.linspace(-7, 7, 140_001 if marginal.step else 1401)
    values, of_score = np.unique(marginal.from_scores(scores), return_inverse=True)
    return values, np.asarray(np.bincount(of_score, softmax(-(scores**2) / 2)), dtype=float)


def _means(terms: Floats) -> Floats:
    """From (..., m) to the mean (..., REPLICATES) of each replicate."""
    return np.asarray(terms.reshape(*terms.shape[:-1], REPLICATES, -1).mean(axis=-1))


def _shares(parts: Floats, variance: Floats, unsure: Floats, noise_share: float) -> Estimate:
    """The indices, from partial variances (DRAWS + 1, REPLICATES, d) and the whole.

    `unsure` (d,) are the partial variances of the functions' departures from their mean.
    """
    whole = np.maximum(variance.mean(axis=1), np.abs(variance).mean(axis=1) / 2)[:, None, None]
    whole = np.maximum(whole, 1e-6 * whole[-1])  # a function may never leave its bound
    pooled = parts.mean(axis=1, keepdims=True) / whole
    # The ratio is linearised, since one replicate's variance may be far off.
    shares = estimate(pooled + (parts - pooled * variance[..., None]) / whole, pooled[:, 0])
    # Every function depends a little on every input, if only through the model's error: once in
    # the mean and once in its departure from it. So the truth may be that much less, even 0.
    spurious = 2 * np.maximum(unsure, 0) / np.median(whole)
    # For the same reason the value is that of their mean: doubt about an input is no effect of it.
    value = pooled[-1, 0]
    lower, upper = np.minimum(shares.lower - spurious, value), np.maximum(shares.upper, value)
    return allowing_for_noise(Estimate(value, lower, upper).clipped(0, 1), noise_share)


def _main_effects(
    inputs: Inputs, x: Floats, values: Floats, levels: Floats
) -> tuple[tuple[Curve, ...], Floats, Floats]:
    """Fit a sum of splines to each function's centred values (DRAWS, 2, m) at x (2, m, d).

    Returns the curves; and, for the ensemble's mean, each input's centred term (d, 2, m) at x
    with its exact variance (d,).
    """
    points, targets = x.reshape(-1, len(inputs)), values.reshape(DRAWS, -1).T
    pieces = int(np.clip(len(points) // (24 * len(inputs)), 5, 32))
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
    level_errors = _means(values.mean(axis=1))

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
