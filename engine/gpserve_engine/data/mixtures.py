"""Inputs that always add up to the same total, as the fractions of an alloy do."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr
from scipy.special import ndtr

from gpserve_engine.arrays import Floats, Indices

ROUNDING = 0.07  # of a fraction's std: by this much the total may scatter, as whole percents do


@dataclass(frozen=True)
class Mixture:
    columns: Indices  # (k,)
    total: float
    lower: Floats  # (k,) the range of each fraction among the runs
    upper: Floats

    def from_scores(self, scores: Floats) -> Floats:
        """Fractions (m, k) that are nearly uniform on the part of the simplex within their ranges.

        Each is drawn in turn and cut to its range. That favours the later ones, so the last
        score, which is spare, decides which comes first.
        """
        count, uniforms = len(self.columns), ndtr(scores)
        order = (np.arange(count) + (count * uniforms[:, -1:]).astype(int)) % count
        widths, shares = (self.upper - self.lower)[order], np.empty_like(scores)
        left = np.full(len(scores), max(self.total - self.lower.sum(), 1e-300))
        for j in range(count - 1):
            # The share of what is left that the later fractions get is a power of a uniform.
            later, whole = count - 1 - j, np.maximum(left, 1e-300)
            ends = np.clip([left - widths[:, j], widths[:, j + 1 :].sum(axis=1)], 0, left)
            least, most = (ends / whole) ** later
            rest = left * (most + uniforms[:, j] * (least - most)) ** (1 / later)
            shares[:, j], left = left - rest, rest
        shares[:, -1] = left
        return self.lower + np.take_along_axis(shares, order.argsort(axis=1), axis=1)

    def nearest(self, fractions: Floats) -> Floats:
        """The nearest points (m, k) with the right total: a common shift, found by bisection."""
        widths, shift = self.upper - self.lower, np.zeros((len(fractions), 1))
        fractions = np.clip(fractions, self.lower, self.upper)
        for step in 0.5 ** np.arange(1, 54):
            moved = np.clip(fractions + shift * widths, self.lower, self.upper)
            shift += step * np.sign(self.total - moved.sum(axis=1, keepdims=True))
        return moved


def find_mixtures(x: Floats) -> list[Mixture]:
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0) if len(x) else np.arange(0)
    if len(varying) < 2 or len(x) < len(varying) + 2:
        return []
    centred = x[:, varying] - x[:, varying].mean(axis=0)
    std = centred.std(axis=0)
    triangle, order = qr(centred / std, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(triangle.diagonal()) > 2 * ROUNDING * np.sqrt(len(x))))
    slopes = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    found: list[Mixture] = []
    for dependent, column in zip(order[rank:], slopes.T, strict=True):
        # A trace element has a small slope in stds, so slopes are judged in the inputs' units.
        in_units = column * std[dependent] / std[order[:rank]]
        columns = np.sort(varying[[dependent, *order[:rank][np.abs(in_units + 1) < 0.3]]])
        totals, parts = x[:, columns].sum(axis=1), x[:, columns]
        is_new = not any(np.isin(columns, each.columns).any() for each in found)
        if is_new and totals.std() < ROUNDING * parts.std(axis=0).max():
            found.append(Mixture(columns, float(np.median(totals)), parts.min(0), parts.max(0)))
    return found
