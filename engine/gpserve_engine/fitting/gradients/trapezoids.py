"""A first look at whether gradients agree with the values, which needs no fit.

Between two runs, y_b - y_a = (g_a + g_b) . (x_b - x_a) / 2 holds exactly for a quadratic. So a
regression of the one side on the terms of the other gives the factor by which each input's
derivatives are off, whatever its sign and size. On a rough output the answer is rough too, so it
serves only as a lead, which the likelihood must bear out.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.gradients.choosing import holders, unit_slopes

FEWEST_NEIGHBOURS = 4
FAR_OFF = 1.5  # a smaller factor is an adjoint's inexactness, and is fitted


@dataclass(frozen=True)
class Trapezoids:
    """From each of m runs that have a gradient to its k nearest neighbours."""

    starts: Indices  # (m,)
    ends: Indices  # (m, k)
    rises: Floats  # (m, k) less what derivatives that were not given account for
    terms: Floats  # (m, k, d)

    @classmethod
    def of(cls, runs: Runs, expected: Floats) -> "Trapezoids":
        """`expected` (n, d) stands in for the derivatives that are not known."""
        ranges, starts = np.ptp(runs.x, axis=0), np.flatnonzero(holders(runs))
        unit = runs.wrapping(runs.x) / np.where(ranges > 0, ranges, 1)
        # Another level is as far as can be, and a neighbour across a period's seam is not sought.
        distances = cdist(*(unit[rows] * (1 + 1e3 * runs.categorical) for rows in (starts, ...)))
        distances[distances == 0] = np.inf
        count = min(max(runs.varying.sum(), FEWEST_NEIGHBOURS), len(runs) - 1)
        ends = np.argsort(distances, axis=1, kind="stable")[:, :count]

        def integrals(gradients: Floats) -> Floats:
            slopes = unit_slopes(runs, gradients)
            return (slopes[starts, None] + slopes[ends]) * (unit[ends] - unit[starts, None]) / 2

        known = np.isfinite(runs.known_gradients)
        rises = (runs.y[ends] - runs.y[starts, None]) / runs.spread
        rises -= integrals(np.where(known, 0, expected)).sum(axis=2)
        return cls(starts, ends, rises, integrals(np.where(known, runs.known_gradients, 0)))

    def misses(self, out: Flags) -> Floats:
        """How far each run (n,) typically misses its neighbours, whatever the inputs' factors."""
        shares, _ = self._regress(self.terms, out)
        misses = np.full(len(out), -1.0)
        misses[self.starts] = np.median(np.abs(self.rises - self.terms @ shares), axis=1)
        return misses

    def leads(self, out: Flags) -> list[Floats]:
        """Factors (d,) by which the derivatives may be off: one for all, and then each its own."""
        together = self._regress(self.terms.sum(axis=2, keepdims=True), out)
        common = np.where(_differ(*together, 1.0), together[0], 1.0).repeat(self.terms.shape[2])
        shares, errors = self._regress(self.terms, out)
        found = [common]
        for usual in (np.ones_like(common), common):
            found.append(np.where(_differ(shares, errors, usual), shares, usual))
        return [1 / each for each in np.unique(found, axis=0) if (each != 1).any()]

    def _regress(self, terms: Floats, out: Flags) -> tuple[Floats, Floats]:
        """What each term must be multiplied by, and the standard error of that."""
        kept = ~(out[self.starts, None] | out[self.ends])
        terms, rises = terms[kept], self.rises[kept]
        if not terms.any():
            return np.ones(terms.shape[1]), np.full(terms.shape[1], np.inf)
        sizes = np.array(
            [np.median(np.abs(each[each != 0])) if each.any() else 1 for each in terms.T]
        )
        # No pair may weigh more than a typical one, since one of its runs may be far off.
        norms = np.linalg.norm(terms / sizes, axis=1)
        weights = 1 / np.maximum(norms, np.median(norms[norms > 0]))
        design, target = terms / sizes * weights[:, None], rises * weights
        inverse = np.linalg.inv(design.T @ design + 1e-9 * np.eye(len(sizes)))
        shares = inverse @ (design.T @ target)
        # Most pairs are there twice.
        variance = np.sum((target - design @ shares) ** 2) / max(len(target) / 2 - len(sizes), 0.5)
        return shares / sizes, np.sqrt(variance * inverse.diagonal()) / sizes


def is_far_off(factors: Floats, limit: float = FAR_OFF) -> Flags:
    return np.asarray((factors < 1 / limit) | (factors > limit))


def _differ(shares: Floats, errors: Floats, usual: Floats | float) -> Flags:
    is_clear = (np.abs(shares - usual) > 2.5 * errors) & (shares != 0)
    return np.asarray(is_clear & is_far_off(shares / usual))
