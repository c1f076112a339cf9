"""Sobol indices at each point of a field, and of the whole field.

The estimators are those of Azzini, Mara and Rosati, which swap each input both ways between two
samples. They are exact for a point that one input rules and for an input without effect, so they
need no control variate, which would have to be fitted at every point.
"""

from collections.abc import Callable
from dataclasses import dataclass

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

DRAWS = 24
SAMPLE_VALUES = 5e7  # in one replicate: its pairs of points times the inputs times the field's size
DRAWN_VALUES = 1e8  # the same, in all functions together


@dataclass(frozen=True)
class FieldSensitivity:
    first_order: Estimate | None  # (d,) of all points' variance together; None if there is none
    total: Estimate | None
    pointwise_first_order: Estimate  # (d, size); NaN at a point that does not vary
    pointwise_total: Estimate
    noise_share: float  # of the whole field's variance


def analyse_field(
    field: Field,
    inputs: Inputs,
    *,
    seed: int = 0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> FieldSensitivity:
    """A larger field gets fewer points, and its intervals allow for that."""
    inputs = inputs.independent
    random, d = np.random.default_rng(seed), len(inputs)
    pairs = affordable(SAMPLE_VALUES / max(d, 4), field, 32, 1024)
    scores = replicated_scores(pairs, 2 * d, random)
    a, b = (inputs.from_scores(each).reshape(REPLICATES, pairs, d) for each in np.hsplit(scores, 2))
    # Taken out, so that no square leaves the floats.
    unit = float(np.abs(field.central(a[0, :FEW_POINTS])).max()) or 1.0

    parts = np.empty((REPLICATES, 3, d, field.size + 1))
    for replicate, pair in enumerate(zip(a, b, strict=True)):
        progress(replicate / REPLICATES / 2)
        values = [field.central(each) / unit for each in pair]
        for j in range(d):
            swapped = (field.central(each) / unit for each in _swapped(*pair, j))
            parts[replicate, :, j] = _partial_variances(*values, *swapped)
    pooled = parts.mean(axis=0)
    variance = np.where(pooled[2] > ROUND_OFF**2, pooled[2], np.nan)
    shares = pooled[:2] / variance

    few = affordable(DRAWN_VALUES / DRAWS / d, field, 16, min(pairs, 256))
    function, squares = independent_draws(field, a[0], DRAWS, random), np.zeros_like(shares)
    for j in range(d):
        progress((1 + j / d) / 2)
        x = np.vstack([a[0, :few], b[0, :few], *_swapped(a[0, :few], b[0, :few], j)])
        central = _partial_variances(*np.split(field.central(x) / unit, 4))
        for k in range(DRAWS):
            change = _partial_variances(*np.split(function(x, k) / unit, 4)) - central
            squares[:, j] += ((change[:2] - shares[:, j] * change[2]) / variance[j]) ** 2

    # The ratios are linearised, since a small sample may show no variance at some point.
    by_replicate = (parts[:, :2] - shares * parts[:, 2:]) / variance
    error, truncation, noise = _with_mean((typical_stds(field, a[0]) / unit) ** 2)
    # An error e that follows the output moves an index S by up to 2 e sqrt(S (1 - S) / variance).
    systematic = SYSTEMATIC**2 * error / variance
    departure = np.sqrt(squares / DRAWS + 4 * np.abs(shares * (1 - shares)) * systematic)
    found = estimate_around(shares, by_replicate, departure, DRAWS).clipped(0, 1)
    noise_share = noise / (noise + variance.mean(axis=0))
    # Where the modes leave out as much as they hold, what they hold may be there by chance.
    unexplained = np.minimum(noise_share + truncation / variance.mean(axis=0), 1)
    found = allowing_for_noise(found, unexplained)
    first, total = (found.take(np.s_[kind, :, :-1]) for kind in range(2))
    if np.isnan(variance[:, -1]).any():
        return FieldSensitivity(None, None, first, total, 0.0)
    overall = found.take(np.s_[0, :, -1]), found.take(np.s_[1, :, -1])
    return FieldSensitivity(*overall, first, total, float(noise_share[-1]))


def _swapped(a: Floats, b: Floats, j: int) -> tuple[Floats, Floats]:
    """Each sample (m, d), with input j from the other."""
    is_swapped = np.arange(a.shape[1]) == j
    return np.where(is_swapped, b, a), np.where(is_swapped, a, b)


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
