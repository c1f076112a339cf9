"""Normal densities of many values, whose covariance is a diagonal plus a few modes.

The values lie in *cells*, one for each output in each experiment. From one trial to the next only
the size of each kind of error in each cell changes, so all that is costly is prepared once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np

from gpserve_engine.arrays import Floats, Indices

MOST_MODES = 48  # of each kind of error; the rest counts as independent from value to value
NEGLIGIBLE = 1e-4  # as a share of a variance


def root(covariance: Floats) -> Floats:
    """Orthogonal modes M (k, n) with M' M = the covariance."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * values[-1]
    return np.asarray((vectors[:, kept] * np.sqrt(values[kept])).T)


def principal(modes: Floats) -> Floats:
    """Orthogonal modes with the same covariance as these."""
    return np.asarray(np.linalg.eigh(modes @ modes.T)[1].T @ modes)


@dataclass(frozen=True)
class Error:
    """Its covariance over n values is modes' modes + diag(rest)."""

    modes: Floats  # (k, n)
    rest: Floats  # (n,)

    @classmethod
    def separable(
        cls, between: Floats, along: Floats, places: tuple[Indices, ...], std: Floats
    ) -> "Error":
        """From orthogonal modes of its correlation between rows and along them, at some places."""
        variances = np.outer(np.vecdot(between, between), np.vecdot(along, along))
        order = np.argsort(-variances, axis=None, kind="stable")
        ranked = variances.ravel()[order]
        # The first mode that is left out sets a floor under all, as in probabilistic PCA.
        excess = ranked - (ranked[MOST_MODES] if len(ranked) > MOST_MODES else 0)
        kept = excess > NEGLIGIBLE * ranked.max(initial=0)
        i, j = np.unravel_index(order[kept], variances.shape)
        modes = between[i][:, places[0]] * along[j][:, places[1]]
        modes *= np.sqrt(excess[kept] / ranked[kept])[:, None]
        return cls(modes * std, np.maximum(1 - np.square(modes).sum(axis=0), NEGLIGIBLE) * std**2)


@dataclass(frozen=True)
class Covariance:
    """Independent noise plus some errors, each times a factor that is the same within a cell."""

    starts: Indices  # (cells,) of each among the n values
    noise: Floats  # (n,) variances
    errors: Sequence[Error]
    profile: Floats  # (n,) within each cell, the diagonal is a multiple of this

    @cached_property
    def counts(self) -> Indices:
        return np.diff(self.starts, append=len(self.noise))

    @property
    def elements(self) -> int:
        """The size of the temporaries for each trial."""
        return len(self.noise) + sum(len(each.modes) for each in self.errors) ** 2

    @property
    def operations(self) -> int:
        """The rough cost of each trial, on the scale of a model's `operations_per_point`."""
        return 1_000 * len(self.noise) + 3 * sum(len(each.modes) for each in self.errors) ** 3

    def weigh(
        self, residuals: Floats, factors: Sequence[Floats], blur: float = 0.0
    ) -> tuple[Floats, Floats]:
        """r' C^-1 r and, less a constant, log |C|, each (m,), by Woodbury's identity.

        `residuals` are (m, n). `factors` (m, cells) are on the stds of the noise and of each error.
        `blur` is the std of more noise.
        """
        diagonal = blur**2 * self.counts / np.add.reduceat(self.profile, self.starts)
        diagonal = diagonal + sum(f * f * k for f, k in zip(factors, self._levels, strict=True))
        weights = [each / np.sqrt(diagonal) for each in factors[1:]]
        scaled = np.repeat(1 / diagonal, self.counts, axis=1)
        scaled *= residuals
        squares, size = (scaled * residuals) @ (1 / self.profile), self._slices[-1].stop
        # With the projections as a last row, one batched factorisation also solves for them.
        matrix = np.zeros((len(scaled), size + 1, size + 1))
        for (a, b), grams in self._grams.items():
            block = np.tensordot(weights[a] * weights[b], grams, axes=1)
            matrix[:, self._slices[b], self._slices[a]] = block
        for own, dual, each in zip(self._slices, self._duals, factors[1:], strict=True):
            along = np.repeat(each, self.counts, axis=1)
            along *= scaled
            matrix[:, -1, own] = along @ dual
        matrix[:, -1, -1] = 2 * squares
        matrix[:, range(size + 1), range(size + 1)] += 1
        lower = np.linalg.cholesky(matrix)
        solved, pivots = lower[:, -1, :-1], lower.diagonal(axis1=1, axis2=2)[:, :-1]
        log_determinant = np.log(diagonal) @ self.counts + 2 * np.log(pivots).sum(axis=1)
        return squares - np.vecdot(solved, solved), log_determinant

    @cached_property
    def _levels(self) -> list[Floats]:
        """What the noise and each error's rest add to the diagonal, in profiles, as (cells,)."""
        parts = [self.noise, *(each.rest for each in self.errors)]
        return [np.add.reduceat(each / self.profile, self.starts) / self.counts for each in parts]

    @cached_property
    def _duals(self) -> list[Floats]:
        return [(each.modes / self.profile).T for each in self.errors]

    @cached_property
    def _slices(self) -> list[slice]:
        ends = np.cumsum([0, *(len(each.modes) for each in self.errors)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def _grams(self) -> dict[tuple[int, int], Floats]:
        """For each pair of errors, the products (cells, k, l) of their modes within each cell."""
        white = (each.modes / np.sqrt(self.profile) for each in self.errors)
        cells = [np.split(each, self.starts[1:], axis=1) for each in white]
        return {
            (a, b): np.array([q @ p.T for p, q in zip(cells[a], cells[b], strict=True)])
            for a, b in combinations_with_replacement(range(len(cells)), 2)
        }
