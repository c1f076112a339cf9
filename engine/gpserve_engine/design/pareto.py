"""The Pareto front of some gains, and the volume that one more design would add to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np
from moocore import is_nondominated
from scipy.special import erfcx, ndtr

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.design.goal import Objective

MARGIN = 0.1  # of the front's extent. The reference lies this far past it, so that its ends count


def best_rows(gains: Floats) -> Indices:
    """Those of (n, k) that no other beats in every objective. Of equal rows, one."""
    if gains.shape[1] == 1 or len(gains) < 2:
        return np.argsort(-gains[:, 0])[:1]
    return np.flatnonzero(is_nondominated(gains, maximise=True))


def reference_of(gains: Floats) -> Floats:
    """The corner (k,) from which volumes are measured."""
    front = gains[best_rows(gains)]
    extent = np.where(np.ptp(front, axis=0) > 0, np.ptp(front, axis=0), np.ptp(gains, axis=0))
    return np.asarray(front.min(axis=0) - MARGIN * np.where(extent > 0, extent, 1))


@dataclass(frozen=True)
class OpenRegion:
    """The gains that pass the reference and that no design so far dominates, as disjoint boxes."""

    lower: Floats  # (boxes, k)
    upper: Floats

    @classmethod
    def of(cls, gains: Floats, reference: Floats) -> "OpenRegion":
        region = cls(reference[None], np.full((1, len(reference)), np.inf))
        front = gains[best_rows(gains)]
        for point in front[np.argsort(-front[:, -1])]:  # in this order, few boxes are cut twice
            region = region.without(point)
        return region

    def without(self, point: Floats) -> "OpenRegion":
        """Less what a point (k,) dominates. A box's piece j passes it in gain j, but none later."""
        is_cut, axes = (self.lower < point).all(axis=1), np.arange(len(point))
        lower = np.where(axes[:, None] == axes, point, self.lower[is_cut, None])
        upper = np.minimum(np.where(axes[:, None] < axes, point, np.inf), self.upper[is_cut, None])
        kept = (lower < upper).all(axis=2)
        return OpenRegion(
            np.vstack([self.lower[~is_cut], lower[kept]]),
            np.vstack([self.upper[~is_cut], upper[kept]]),
        )

    def dominated_by(self, point: Floats) -> "OpenRegion":
        """The rest, which `without` takes away."""
        is_cut = (self.lower < point).all(axis=1)
        return OpenRegion(self.lower[is_cut], np.minimum(self.upper[is_cut], point))

    def improvement(self, gains: Floats) -> Floats:
        """The volume (m,) that each of these gains (m, k) would dominate."""
        volumes = np.ones((len(gains), len(self.lower)))
        for gain, lower, upper in zip(gains.T, self.lower.T, self.upper.T, strict=True):
            volumes *= np.clip(gain[:, None], lower, upper) - lower
        return np.asarray(volumes.sum(axis=1))

    def log_expected_improvement(
        self, objectives: Sequence[Objective], means: Floats, stds: Floats
    ) -> Floats:
        """The same, for independent gains that are normal (m, k) once they are warped.

        A box then counts as the product of its sides, each the integral of P(gain > t) along it.
        In logs it still ranks points where the improvement underflows (Ament and others, 2023).
        """
        total, sides = np.zeros(len(means)), []
        for k, objective in enumerate(objectives):
            knots, ends = np.unique([self.lower[:, k], self.upper[:, k]], return_inverse=True)
            scale, tails = _tail_integrals(objective, knots[:-1], means[:, k], stds[:, k])
            total += scale
            sides.append((tails.T.copy(), ends[0], ends[1]))
        for rows in blocks(len(means), len(self.lower), at_least=64):
            volumes = np.prod([tails[a, rows] - tails[b, rows] for tails, a, b in sides], axis=0)
            total[rows] += np.log(volumes.sum(axis=0) + 1e-300)
        return total


def _tail_integrals(
    objective: Objective, knots: Floats, mean: Floats, std: Floats
) -> tuple[Floats, Floats]:
    """The integrals of P(gain > t) from each knot up, and from infinity: exp(a (m,)) b (m, n + 1).

    The warp is taken as straight from each knot to the next.
    """
    warped, tangents = objective.warped(knots), 1 / objective.warp_slope(knots)
    slopes, rises = tangents.copy(), np.diff(warped)
    np.divide(np.diff(knots), rises, out=slopes[:-1], where=rises > 0)
    std = np.maximum(std, 1e-12 * (np.abs(mean) + np.abs(warped).max()) + 1e-150)
    logs = log_standard_improvement((mean[:, None] - warped) / std[:, None])
    steps = np.abs(np.diff(np.exp(logs - logs[:, :1]), axis=1, append=0)) * slopes
    tails = np.cumsum(steps[:, ::-1], axis=1)[:, ::-1]
    return logs[:, 0] + np.log(std), np.pad(tails, [(0, 0), (0, 1)])


def log_standard_improvement(z: Floats) -> Floats:
    """log E max(z + N(0, 1), 0) = log(pdf(z) + z cdf(z))."""
    found, is_near = np.empty(np.shape(z)), z > -1
    near, far = np.minimum(z[is_near], 1e100), np.minimum(-z[~is_near], 1e100)
    found[is_near] = np.log(np.exp(-(near**2) / 2) / sqrt(2 * pi) + near * ndtr(near))
    # pdf(z) (1 - |z| Mills' ratio), where the bracket tends to 1 / z^2 and then cancels.
    moderate = np.minimum(far, 1e3)
    bracket = (1 - moderate * sqrt(pi / 2) * erfcx(moderate / sqrt(2))) * (moderate / far) ** 2
    found[~is_near] = np.log(bracket) - far**2 / 2 - log(2 * pi) / 2
    return found
