"""K for values and derivatives together, and how it changes when an axis is deformed.

As in `gram`, the likelihood needs only tr(P dK) and dK alpha, and no dK is formed. A length scale,
a warp and a latent coordinate each move the points along one axis. The first two also stretch that
axis, and with it the derivatives along it. The symbols are those of `jets`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.gp.jets import Jet
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.partials import Partials


class Deformations(NamedTuple):
    axes: Indices  # (p,)
    moves: Floats  # (p, n) of each run along that axis
    stretches: Floats  # (p, n) the derivative of the move along that axis


class EnhancedGram:
    def __init__(self, kernel: Kernel, points: Floats, partials: Partials) -> None:
        self.kernel, self.points, self.partials = kernel, points, partials
        count, runs = len(points), partials.runs
        # Only the upper triangle is filled, and the caller may overwrite it.
        self.matrix = np.zeros((count + len(partials),) * 2)
        self.slopes = np.empty((len(partials), count))  # h' along each derivative, to each run
        g1, g2 = np.empty((2, count, count))
        among, rows, directions = self.matrix[count:, count:], partials.rows, partials.directions
        for strip, jet in self._jets():
            self.matrix[strip, :count], g1[strip], g2[strip] = jet.k, jet.g1, jet.g2
            self.slopes[:, strip] = -partials.along(jet.h1.mT)
            for axis in np.flatnonzero(directions[:, strip].any(axis=1)):
                near, far = (np.flatnonzero(directions[axis, each]) for each in (strip, np.s_[:]))
                own = directions[axis, strip, None] * jet.g1 * jet.h2[axis] * directions[axis]
                self.matrix[rows[axis, strip][near, None], rows[axis, far]] += own[near][:, far]
        self.matrix[:count, count:] = -(g1[runs] * self.slopes).T
        curved, reverse = g2[runs] * self.slopes, np.ascontiguousarray(self.slopes.T)
        for _, own_rows in partials.by_input():
            onward = slice(own_rows.start, None)
            there = curved[own_rows].take(runs[onward], axis=1)
            among[own_rows, onward] += there * reverse[runs[own_rows], onward]

    def derivatives(
        self, changes: Deformations, precision: Floats, alpha: Floats
    ) -> tuple[Floats, Floats]:
        """tr(P dK) as (p,) and dK alpha as (n + r, p). `precision` is the whole of P."""
        partials, (count, axes) = self.partials, self.points.shape
        crossed, vectors = self._crossed(precision), partials.as_vectors(alpha)
        pulls, twists = np.zeros((2, axes, count))  # of tr(P K), by a move and by a stretch
        values, gradients = (np.empty((count, k, len(changes.axes))) for k in (1, axes))
        for strip, jet in self._jets():
            by_gap, twists[:, strip] = self._traces(strip, jet, precision, crossed)
            pulls[:, strip] += by_gap.sum(axis=2)
            pulls -= by_gap.sum(axis=1)
            values[strip, 0], gradients[strip] = _pushes(strip, jet, changes, alpha, vectors)
        traces = np.vecdot(pulls[changes.axes], changes.moves)
        traces += np.vecdot(twists[changes.axes], changes.stretches)
        return traces, np.vstack([values[:, 0], partials.along(gradients.transpose(1, 0, 2))])

    def _crossed(self, precision: Floats) -> Floats:
        """For each derivative and run (n + r, n): P times `slopes`, summed over that run's rows."""
        count, runs = len(self.points), self.partials.runs
        crossed, among = np.zeros((count, len(precision))), precision[count:, count:]
        for _, rows in self.partials.by_input():
            crossed[runs[rows], count:] += among[rows] * self.slopes[rows].take(runs, axis=1)
        return np.ascontiguousarray(crossed.T)

    def _traces(
        self, strip: slice, jet: Jet, precision: Floats, crossed: Floats
    ) -> tuple[Floats, Floats]:
        """The derivatives of tr(P K) in the gaps (D, m, n), and in the runs' stretches (D, m)."""
        count, rows, directions = len(self.points), self.partials.rows, self.partials.directions
        near = directions[:, strip, None]
        with_values = near * precision[rows[:, strip], :count]
        with_others = near * crossed[rows[:, strip]]
        with_like = near * precision[rows[:, strip, None], rows[:, None]] * directions[:, None]
        by_g1 = (with_like * jet.h2 - 2 * with_values * jet.h1).sum(axis=0)
        by_g2 = (with_others * jet.h1).sum(axis=0)
        by_h1, by_h2 = 2 * (jet.g2 * with_others - jet.g1 * with_values), jet.g1 * with_like
        by_sum = precision[strip, :count] * jet.g1 + by_g1 * jet.g2 + by_g2 * jet.g3
        by_gap = by_h1 * jet.h2 + by_h2 * jet.h3 - by_sum * jet.h1
        return by_gap, np.vecdot(by_h1, jet.h1) + 2 * np.vecdot(by_h2, jet.h2)

    def _jets(self) -> Iterator[tuple[slice, Jet]]:
        for strip in blocks(len(self.points), self.points.size, at_least=8):
            yield strip, Jet.of(self.kernel, self.points[strip], self.points)


def _pushes(
    strip: slice, jet: Jet, changes: Deformations, alpha: Floats, vectors: Floats
) -> tuple[Floats, Floats]:
    """The change in the value (m, p) and in the gradient (m, D, p) of k(u) . alpha at some runs."""
    axes, moves, stretches = changes
    weights, vectors = alpha[: moves.shape[1]], vectors[:, None]
    projected, bent = (jet.h1 * vectors).sum(axis=0), jet.h2 * vectors
    first, second = jet.g1 * weights + jet.g2 * projected, jet.g2 * weights + jet.g3 * projected
    # Each run's term in the gradient of k(u) . alpha, and the diagonal part of its Hessian.
    slope = (jet.g1 * bent - jet.h1 * first)[axes]
    diagonal = (jet.g1 * jet.h3 * vectors - jet.h2 * first)[axes]
    gaps, h1 = moves[:, strip, None] - moves[:, None], jet.h1[axes]
    stretched = stretches[:, None] * vectors[axes]
    values = np.vecdot(gaps, slope) + np.vecdot(stretched * h1, jet.g1)

    by_h1 = gaps * (jet.h1 * second - jet.g2 * bent)[axes] - stretched * jet.g2 * h1
    by_bent = gaps * jet.g2 * h1
    gradients = jet.h1.transpose(1, 0, 2) @ by_h1.transpose(1, 2, 0)
    gradients -= bent.transpose(1, 0, 2) @ by_bent.transpose(1, 2, 0)
    own = np.vecdot(gaps, diagonal) + np.vecdot(stretches[:, None], (jet.g1 * bent)[axes])
    gradients[:, axes, np.arange(len(axes))] += (own + stretches[:, strip] * slope.sum(axis=2)).T
    return values.T, gradients
