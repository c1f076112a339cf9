"""A mixture of normals that follows the walkers, to propose where they go next."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from gpserve_engine.arrays import Floats

MOST_COMPONENTS = 12
POINTS_PER_DIMENSION = 12  # for each component
EM_STEPS = 10
WIDE_SHARE, WIDE_VARIANCE = 0.05, 3.0  # of one more component, which covers the tails


@dataclass(frozen=True)
class NormalMixture:
    weights: Floats  # (k,)
    means: Floats  # (k, d)
    roots: Floats  # (k, d, d) Cholesky factors of the covariances

    @classmethod
    def fit(cls, points: Floats, distinct: float, random: np.random.Generator) -> "NormalMixture":
        """By expectation-maximisation, on points (m, d) that count as `distinct` ones."""
        size = points.shape[1]
        count = int(np.clip(distinct / (POINTS_PER_DIMENSION * size), 2, MOST_COMPONENTS))
        overall = np.cov(points.T) + 1e-24 * np.eye(size)
        floor = 1e-9 * np.diag(overall.diagonal())
        roots = np.tile(np.linalg.cholesky(overall + floor), (count, 1, 1))
        found = cls(np.ones(count), random.choice(points, count), roots / 2)
        for _ in range(EM_STEPS):
            shares = softmax(found._log_parts(points), axis=0)
            shares = shares[shares.mean(axis=1) * distinct > size + 1]
            totals = shares.sum(axis=1)
            means = shares @ points / totals[:, None]
            offsets = points - means[:, None]
            covariances = (offsets.mT * shares[:, None]) @ offsets / totals[:, None, None]
            # Few points understate a spread, and a proposal is better too wide than too narrow.
            widening = 1 + size * len(points) / (distinct * totals)
            roots = np.linalg.cholesky(covariances * widening[:, None, None] + floor)
            found = cls(totals / totals.sum(), means, roots)
        return cls(
            np.append((1 - WIDE_SHARE) * found.weights, WIDE_SHARE),
            np.vstack([found.means, points.mean(axis=0)]),
            np.vstack([found.roots, [np.linalg.cholesky(WIDE_VARIANCE * overall + floor)]]),
        )

    def propose(self, points: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        """New points, and the log of Hastings' ratio, as emcee takes them.

        Most are fresh draws, which cross between modes. The others are Crank-Nicolson steps within
        the point's own component, which are still taken where the mixture fits badly. Both kinds
        leave the mixture invariant, so they have the same ratio.
        """
        parts, count = self._log_parts(points), len(points)
        step = np.minimum(random.uniform(0.1, 2.5, count), 1)[:, None]
        odds = np.where(step.T < 1, parts, np.log(self.weights)[:, None])
        chosen = np.argmax(odds + random.gumbel(size=odds.shape), axis=0)
        fresh = np.vecdot(self.roots[chosen], random.standard_normal(points.shape)[:, None])
        centres = self.means[chosen]
        proposed = centres + np.sqrt(1 - step**2) * (points - centres) + step * fresh
        return proposed, logsumexp(parts, axis=0) - logsumexp(self._log_parts(proposed), axis=0)

    def _log_parts(self, points: Floats) -> Floats:
        """The log (k, m) of each component's weight times its density, up to a constant."""
        white = (points - self.means[:, None]) @ np.linalg.inv(self.roots).mT
        volumes = np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.asarray((np.log(self.weights) - volumes)[:, None] - np.vecdot(white, white) / 2)
