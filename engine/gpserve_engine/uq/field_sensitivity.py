"""Sobol indices or Shapley effects at each point of a field, and of the whole field.

Sobol indices are by Azzini, Mara and Rosati's estimators, which swap each input both ways between
two samples. They are exact for a point that one input rules and for an input without effect, so
they need no control variate, which would have to be fitted at every point.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.runs import ROUND_OFF
from gpserve_engine.models.field import Field
from gpserve_engine.uq.estimates import REPLICATES, Estimate, allowing_for_noise, replicated_scores
from gpserve_engine.uq.field_estimates import (
    FEW_POINTS,
    SYSTEMATIC,
    affordable,
    estimate_around,
    independent_draws,
    typical_stds,
)
from gpserve_engine.uq.shapley import Walks

DRAWS = 24
SAMPLE_VALUES = 5e7  # in one replicate: its pairs of points times the inputs times the field's size
DRAWN_VALUES = 1e8  # the same, in all functions together


Function = Callable[[Floats], Floats]  # from points (m, d) to fields (m, size)
# The parts (kinds + 1, d, size + 1) of a function's variance: for each kind of index, then all.
Estimator = Callable[[Function], Floats]


@dataclass(frozen=True)
class FieldSensitivity:
    """By kind of index: "first_order" and "total", or "shapley" if the inputs are correlated."""

    overall: dict[str, Estimate]  # (d,) of all points' variance together; empty if there is none
    pointwise: dict[str, Estimate]  # (d, size); NaN at a point that does not vary
    noise_share: float  # of the whole field's variance


def analyse_field(
    field: Field,
    inputs: Inputs,
    *,
    seed: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> FieldSensitivity:
    """A larger field gets fewer points, and its intervals allow for that."""
    inputs = replace(inputs, mixtures=())
    random, d = np.random.default_rng(seed), len(inputs)
    kinds, estimator_at = (
        (["shapley"], _shapley) if inputs.copula else (["first_order", "total"], _sobol)
    )
    pairs = affordable(SAMPLE_VALUES / max(d, 4), field, 32, 1024)
    scores = replicated_scores(pairs, (3 if inputs.copula else 2) * d, random)
    x = inputs.from_scores(scores[:pairs, :d])
    # Taken out, so that no square leaves the floats.
    unit = float(np.abs(field.central(x[:FEW_POINTS])).max()) or 1.0

    def central(x: Floats) -> Floats:
        return field.central(x) / unit

    parts = np.empty((REPLICATES, len(kinds) + 1, d, field.size + 1))
    for replicate, own in enumerate(np.split(scores, REPLICATES)):
        progress(replicate / REPLICATES / 2)
        parts[replicate] = estimator_at(inputs, own)(central)
    pooled = parts.mean(axis=0)
    variance = np.where(pooled[-1] > ROUND_OFF**2, pooled[-1], np.nan)
    shares = pooled[:-1] / variance

    few = affordable(DRAWN_VALUES / DRAWS / d, field, 16, min(pairs, 256))
    function, squares = independent_draws(field, x, DRAWS, random), np.zeros_like(shares)
    estimator = estimator_at(inputs, scores[:few])
    of_central = estimator(central)
    for k in range(DRAWS):
        progress((1 + k / DRAWS) / 2)
        change = estimator(lambda x: function(x, k) / unit) - of_central  # noqa: B023
        squares += ((change[:-1] - shares * change[-1]) / variance) ** 2

    # The ratios are linearised, since a small sample may show no variance at some point.
    by_replicate = (parts[:, :-1] - shares * parts[:, -1:]) / variance
    error, truncation, noise = _with_mean((typical_stds(field, x) / unit) ** 2)
    # An error e that follows the output moves an index S by up to 2 e sqrt(S (1 - S) / variance).
    systematic = SYSTEMATIC**2 * error / variance
    departure = np.sqrt(squares / DRAWS + 4 * np.abs(shares * (1 - shares)) * systematic)
    found = estimate_around(shares, by_replicate, departure, DRAWS).clipped(0, 1)
    noise_share = noise / (noise + variance.mean(axis=0))
    # Where the modes leave out as much as they hold, what they hold may be there by chance.
    unexplained = np.minimum(noise_share + truncation / variance.mean(axis=0), 1)
    found = allowing_for_noise(found, unexplained)
    pointwise = {kind: found.take(np.s_[k, :, :-1]) for k, kind in enumerate(kinds)}
    if np.isnan(variance[:, -1]).any():
        return FieldSensitivity({}, pointwise, 0.0)
    overall = {kind: found.take(np.s_[k, :, -1]) for k, kind in enumerate(kinds)}
    return FieldSensitivity(overall, pointwise, float(noise_share[-1]))


def _shapley(inputs: Inputs, scores: Floats) -> Estimator:
    walks = Walks.of(inputs, scores)

    def estimator(function: Function) -> Floats:
        parts = _with_mean(walks.variances(function))
        return np.stack(np.broadcast_arrays(parts, parts.sum(axis=0)))

    return estimator


def _sobol(inputs: Inputs, scores: Floats) -> Estimator:
    a, b = map(inputs.from_scores, np.hsplit(scores, 2))

    def estimator(function: Function) -> Floats:
        values, parts = (function(a), function(b)), []
        for is_swapped in np.eye(len(inputs), dtype=bool):
            swapped = function(np.where(is_swapped, b, a)), function(np.where(is_swapped, a, b))
            parts.append(_partial_variances(*values, *swapped))
        return np.stack(parts, axis=1)

    return estimator


def _partial_variances(a: Floats, b: Floats, a_swapped: Floats, b_swapped: Floats) -> Floats:
    """The first-order, total and whole variances (3, size + 1), from fields (m, size)."""
    sums = np.zeros((3, a.shape[1]))
    for rows in blocks(*a.shape):
        from_a, from_b = a[rows] - a_swapped[rows], b_swapped[rows] - b[rows]
        across, across_swapped = a[rows] - b[rows], a_swapped[rows] - b_swapped[rows]
        sums[0] += 2 * _products(from_a, from_b)
        sums[1] += _products(from_a, from_a) + _products(from_b, from_b)
        sums[2] += _products(across, across) + _products(across_swapped, across_swapped)
    return _with_mean(sums / (4 * len(a)))


def _products(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _with_mean(by_point: Floats) -> Floats:
    return np.concatenate([by_point, by_point.mean(axis=-1, keepdims=True)], axis=-1)
