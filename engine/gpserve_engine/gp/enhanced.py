"""A posterior that is conditioned on derivatives as well as on values: gradient-enhanced kriging.

Rasmussen and Williams, section 9.4. Its `diagonal` and `weights` run over all n + r rows of K.
"""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.gp.enhanced_gram import EnhancedGram
from gpserve_engine.gp.jets import Jet
from gpserve_engine.gp.linalg import mirrored
from gpserve_engine.gp.partials import Partials
from gpserve_engine.gp.posterior import Posterior

MOST_ROWS = 5_000  # of K. Its factor then takes 200 MB, and a fit some minutes.


@dataclass(frozen=True)
class EnhancedPosterior(Posterior):
    partials: Partials

    @classmethod
    def of(cls, values: Posterior, partials: Partials, noise: Floats) -> "EnhancedPosterior":
        """With further rows, whose `noise` (r,) goes on K's diagonal. `given` must follow."""
        diagonal, none = np.append(values.diagonal, noise), noise[:0]
        return cls(values.kernel, values.basis, values.points, diagonal, none, none, partials)

    def matrix(self, order: Indices | None = None) -> Floats:
        matrix = EnhancedGram(self.kernel, self.points, self.partials).matrix
        return matrix if order is None else mirrored(matrix)[np.ix_(order, order)]

    def design(self) -> Floats:
        slopes = np.ones(self.points.shape[1])
        return self.partials.design(super().design(), self.basis.columns, slopes)

    def cross(self, points: Floats) -> Floats:
        count, cross = len(self.points), np.empty((len(self.weights), len(points)))
        cross[:count] = self.expansion.cross(points)
        for rows in blocks(len(points), self.points.size, at_least=8):
            cross[count:, rows] = self.partials.along(self.kernel.slopes(self.points, points[rows]))
        return cross.T

    def leave_one_out(self, repeats: list[Indices]) -> tuple[Floats, Floats]:
        """A run's derivatives are held out with its value."""
        errors, variances = super().leave_one_out(self.partials.whole_runs(repeats))
        return errors[: len(self.points)], variances[: len(self.points)]

    def _gradient(self, points: Floats, weights: Floats, coefficients: Floats) -> Floats:
        gradient = super()._gradient(points, weights[:, : len(self.points)], coefficients)
        for rows in blocks(len(points), self.points.size):
            jet = Jet.of(self.kernel, points[rows], self.points)
            own = weights if len(weights) == 1 else weights[rows]
            vectors = self.partials.as_vectors(own).transpose(1, 0, 2)
            projected = jet.g2 * (jet.h1 * vectors).sum(axis=0)
            gradient[rows] += (np.vecdot(jet.h2 * vectors, jet.g1) - np.vecdot(jet.h1, projected)).T
        return gradient
