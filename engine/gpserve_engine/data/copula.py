"""The Gaussian copula: inputs depend on each other as their normal scores do, which are linear."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices

LEAST_EIGENVALUE = 1e-9  # below it, one score is a sum of the others to within round-off


@dataclass(frozen=True)
class Copula:
    correlation: Floats  # (d, d) of the normal scores

    @classmethod
    def of(cls, size: int, pairs: Iterable[tuple[int, int, float]]) -> "Copula":
        """From two columns and their Spearman correlation. Any other pair is independent."""
        correlation = np.eye(size)
        for i, j, spearman in pairs:
            correlation[i, j] = correlation[j, i] = 2 * np.sin(np.pi / 6 * spearman)
        return cls(correlation)

    @property
    def is_correlated(self) -> Flags:
        return np.asarray(np.count_nonzero(self.correlation, axis=0) > 1)

    @cached_property
    def root(self) -> Floats:
        """The symmetric one, which favours no input and moves each score the least."""
        values, vectors = np.linalg.eigh(self.correlation)
        return np.asarray(vectors * np.sqrt(values) @ vectors.T)

    def only(self, columns: Indices) -> "Copula | None":
        """None if these are independent of each other."""
        correlation = self.correlation[np.ix_(columns, columns)]
        return Copula(correlation) if np.triu(correlation, 1).any() else None

    def log_density(self, scores: Floats) -> Floats:
        """Over that of independent scores (m, d), up to a constant."""
        solved = np.linalg.solve(self.correlation, scores.T).T
        return np.asarray(np.vecdot(scores, scores - solved) / 2)

    def stratified(self, scores: Floats) -> Floats:
        """Independent scores (m, d), moved so that once correlated each column has these values.

        That is Iman and Conover's way to keep a Latin hypercube one.
        """
        ranks = (scores @ self.root).argsort(axis=0).argsort(axis=0)
        wanted = np.take_along_axis(np.sort(scores, axis=0), ranks, axis=0)
        return np.asarray(np.linalg.solve(self.root, wanted.T).T)

    def conflict(self) -> Indices:
        """Columns whose correlations cannot all hold, though those of any fewer of them can.

        There are none if the matrix is positive definite.
        """
        values, vectors = np.linalg.eigh(self.correlation)
        kept = np.arange(len(values) if values[0] < LEAST_EIGENVALUE else 0)
        for column in np.argsort(np.abs(vectors[kept, 0])):  # the least to blame go first
            rest = kept[kept != column]
            if np.linalg.eigvalsh(self.correlation[np.ix_(rest, rest)])[0] < LEAST_EIGENVALUE:
                kept = rest
        return kept
