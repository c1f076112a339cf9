"""A mixture of normals that follows the walkers, to propose where they go next."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from gpserve_engine.arrays import Flags, Floats

MOST_COMPONENTS = 24
EM_STEPS = 4
HALVING = -np.log(1 - 2 / np.pi)  # what cutting a normal in two takes off its log determinant
WIDE_SHARE, WIDE_VARIANCE = 0.05, 3.0  # of one more component, which covers the tails


@dataclass(frozen=True)
class NormalMixture:
    weights: Floats  # (k,)
    means: Floats  # (k, d)
    roots: Floats  # (k, d, d) Cholesky factors of the covariances

    @classmethod
    def fit(cls, points: Floats, distinct: float) -> "NormalMixture":
        """By expectation-maximisation, on points (m, d) that count as `distinct` ones."""
        size = points.shape[1]
        overall = np.cov(points.T) + 1e-24 * np.eye(size)
        floor = 1e-12 * np.diag(overall.diagonal())
        shares = _clusters(points, distinct / len(points), floor)
        for _ in range(EM_STEPS):
            shares = shares[shares.mean(axis=1) * distinct > 1]
            totals, means, covariances = _moments(points, shares)
            # Few points understate a spread, and a proposal is better too wide than too narrow.
            widening = 1 + size * len(points) / (distinct * totals)
            roots = np.linalg.cholesky(covariances * widening[:, None, None] + floor)
            found = cls(totals / totals.sum(), means, roots)
            shares = softmax(found._log_parts(points), axis=0)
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


@dataclass(frozen=True)
class Proposal:
    """Each half of the walkers is moved by the mixture of the other.

    A mixture that had seen the walker itself would draw it away from wherever it is alone.
    """

    mixtures: list[NormalMixture]

    @classmethod
    def fit(cls, seen: Floats, distinct: float) -> "Proposal":
        """To points (steps, walkers, d), in which copies of one walker are neighbours."""
        halves = [each.reshape(-1, seen.shape[2]) for each in np.array_split(seen, 2, axis=1)]
        return cls([NormalMixture.fit(each, distinct / 2) for each in reversed(halves)])

    def __call__(self, points: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        pairs = zip(self.mixtures, np.array_split(points, 2), strict=True)
        proposed, ratios = zip(*(each.propose(half, random) for each, half in pairs), strict=True)
        return np.vstack(proposed), np.concatenate(ratios)


def _moments(points: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """The count, the mean and the covariance of the points under each row of shares (k, m)."""
    totals = shares.sum(axis=1)
    means = shares @ points / totals[:, None]
    offsets = points - means[:, None]
    return totals, means, (offsets.mT * shares[:, None]) @ offsets / totals[:, None, None]


def _clusters(points: Floats, worth: float, floor: Floats) -> Floats:
    """Memberships (k, m), from cuts that shrink a cluster by more than chance would (by AIC).

    Random starts would now and then lump two modes together, and one of them would die out.
    """
    size, queue = points.shape[1], deque([np.ones(len(points), dtype=bool)])
    done: list[Flags] = []
    while queue:
        member = queue.popleft()
        own = points[member] - points[member].mean(axis=0)
        axes = np.hstack([np.eye(size), np.linalg.eigh(own.T @ own)[1]])
        above = (own @ axes > 0).T
        above = above[np.minimum(above.sum(axis=1), (~above).sum(axis=1)) * worth > size + 1]
        if len(above) and len(done) + len(queue) + 1 < MOST_COMPONENTS:
            sides = np.vstack([np.ones(len(own)), above, ~above])
            counts, _, covariances = _moments(own, sides)
            costs = counts * np.linalg.slogdet(covariances + floor)[1]
            gains = costs[0] - costs[1:].reshape(2, -1).sum(axis=0) - HALVING * len(own)
            if worth * gains.max() > size * (size + 3):
                upper = member.copy()
                upper[member] = above[gains.argmax()]
                queue += [upper, member & ~upper]
                continue
        done.append(member)
    return np.array(done, dtype=float)
