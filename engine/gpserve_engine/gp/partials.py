"""Partial derivatives that are known at the runs, as further rows of K.

K holds the n values first, and then the derivatives, input by input. Each derivative is divided by
its prior std. K then has a unit diagonal, and one nugget suits all its rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import members
from gpserve_engine.gp.jets import slope_variance
from gpserve_engine.gp.kernels import Kernel


@dataclass(frozen=True)
class Partials:
    """r derivatives at n runs of d inputs. The kernel has D axes: a periodic input moves two."""

    known: Flags  # (d, n)
    owners: Indices  # (D,) the input of each axis
    directions: Floats  # (D, n) of the derivative along each axis's input; 0 where it is not known
    stds: Floats  # (r,) of the derivatives before any run, over the std of the process

    @classmethod
    def of(cls, kernel: Kernel, known: Flags, owners: Indices, tangents: Floats) -> "Partials":
        """`known` is (n, d). `tangents` (n, D) say how fast each axis moves with its input."""
        known, squares = known.T, np.zeros(known.T.shape)
        moves = np.where(known[owners], tangents.T, 0.0)
        np.add.at(squares, owners, moves * moves)
        stds = np.where(known, np.sqrt(slope_variance(kernel) * squares), 1.0)
        return cls(known, owners, moves / stds[owners], stds[known])

    def __len__(self) -> int:
        return len(self.stds)

    @cached_property
    def inputs(self) -> Indices:
        """(r,)."""
        return np.nonzero(self.known)[0]

    @cached_property
    def runs(self) -> Indices:
        """(r,)."""
        return np.nonzero(self.known)[1]

    @cached_property
    def run_of_row(self) -> Indices:
        """For all n + r rows of K."""
        return np.append(np.arange(self.known.shape[1]), self.runs)

    @cached_property
    def rows(self) -> Indices:
        """The row of K (D, n) that goes with each of `directions`; any row where that is 0."""
        return (np.cumsum(self.known).reshape(self.known.shape) + len(self.known.T) - 1)[
            self.owners
        ]

    def by_input(self) -> Iterator[tuple[int, slice]]:
        """Each input that has derivatives, and which of the r they are."""
        ends = np.cumsum([0, *self.known.sum(axis=1)]).tolist()
        for j in np.flatnonzero(np.diff(ends)).tolist():
            yield j, slice(ends[j], ends[j + 1])

    def observed(self, gradients: Floats) -> Floats:
        """The data (r,) of these rows, from gradients (n, d) along the inputs."""
        return np.asarray(gradients.T[self.known] / self.stds)

    def along(self, gradients: Floats) -> Floats:
        """What these rows (r, k) see of k functions with these gradients (D, n, k) at the runs."""
        parts = self.directions[..., None] * gradients
        if len(self.owners) > len(self.known):
            parts = np.tensordot(self.owners == np.arange(len(self.known))[:, None], parts, 1)
        return np.asarray(parts[self.known])

    def as_vectors(self, weights: Floats) -> Floats:
        """The transpose of `along`: from weights (..., n + r) of K's rows to (..., D, n)."""
        return np.asarray(weights[..., self.rows] * self.directions)

    def design(self, basis: Floats, columns: Indices, slopes: Floats) -> Floats:
        """H (n + r, p), from a trend's `basis` (n, p) that has `slopes` (D,) along `columns`."""
        gradients = np.zeros((*self.directions.shape, basis.shape[1]))
        gradients[columns, :, 1 + np.arange(len(columns))] = slopes[columns, None]
        return np.vstack([basis, self.along(gradients)])

    def whole_runs(self, groups: list[Indices]) -> list[Indices]:
        """The rows of K that are held out together, if these groups of runs are."""
        labels = np.arange(self.known.shape[1])
        for group in groups:
            labels[group] = group[0]
        return members(labels[self.run_of_row])
