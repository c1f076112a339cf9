"""The correlations of a model's points with many queries, as matrix products.

A kernel's own formula takes a dozen passes over each pair, or over each pair and axis. Expanded,
most of that work is done once for each point. The price is cancellation, which grows as the square
of the points' distance from their middle. So only what lies within a few length scales is expanded,
and K itself never is.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from gpserve_engine.arrays import Flags, Floats, blocks
from gpserve_engine.gp.kernels import Kernel, Product, Radial, matern52
from gpserve_engine.threads import for_blocks

_REACH = 6.0  # length scales from the middle; the round-off is then about 1e-14
_BEYOND = 36.0  # length scales from the middle, past which a Matern 5/2 is below 1e-25
_BLOCK_ROWS = 24  # threads that make briefer calls mostly wait for the interpreter
_FEWEST_QUERIES = 16  # fewer do not pay for their terms


@dataclass(frozen=True)
class Expansion:
    kernel: Kernel
    points: Floats  # (n, d) about their middle, as `Hyperparameters.points` gives them

    def cross(self, queries: Floats) -> Floats:
        """`kernel.cross(points, queries)`, to round-off."""
        if len(queries) >= _FEWEST_QUERIES:
            match self.kernel:
                case Radial() if self._radial_terms is not None:
                    return self._radial(self._radial_terms, queries)
                case Product(profile=profile, floor=floor) if profile is matern52:
                    return self._product(floor, queries)
        return self.kernel.cross(self.points, queries)

    # |a - b|^2 = |a|^2 + |b|^2 - 2 a.b

    @cached_property
    def _radial_terms(self) -> Floats | None:
        squares = np.vecdot(self.points, self.points)
        if squares.max() > _REACH**2:
            return None
        return np.column_stack([squares, np.ones_like(squares), -2 * self.points])

    def _radial(self, terms: Floats, queries: Floats) -> Floats:
        others = np.vstack([np.ones(len(queries)), np.vecdot(queries, queries), queries.T])
        matrix = np.empty((len(terms), len(queries)))

        def fill(rows: slice) -> None:
            squared = np.matmul(terms[rows], others, out=matrix[rows])
            matrix[rows] = self.kernel.profile(np.abs(squared, out=squared), None)

        for_blocks(fill, blocks(*matrix.shape, at_least=_BLOCK_ROWS))
        return matrix

    # With t = sqrt(5) (a - b), a Matern 5/2 is the lesser of f(t) and f(-t), for
    # f(t) = (1 + t + t^2 / 3) exp(-t), and that is a sum of three products g(a) h(b).

    @cached_property
    def _product_terms(self) -> tuple[Flags, Floats]:
        """Which axes (d,) are near, and for those g as (axes, 2, n, 4)."""
        is_near = np.abs(self.points).max(axis=0) <= _REACH
        a = _both_ways(self.points[:, is_near])
        polynomials = np.stack([1 + a + a * a / 3, -1 - 2 * a / 3, np.full_like(a, 1 / 3)], axis=-1)
        terms = polynomials * np.exp(-a)[..., None]
        return is_near, np.insert(terms, 3, 1, axis=-1)  # the last is for the floor

    def _product(self, floor: float, queries: Floats) -> Floats:
        is_near, terms = self._product_terms
        b = _both_ways(queries[:, is_near].clip(-_BEYOND, _BEYOND))
        others = np.empty((*b.shape[:2], 4, len(queries)))
        others[:, :, 0] = (1 - floor) * np.exp(b)
        others[:, :, 1] = others[:, :, 0] * b
        others[:, :, 2] = others[:, :, 1] * b
        others[:, :, 3] = floor
        if is_near.all():
            matrix = np.ones((len(self.points), len(queries)))
        else:
            matrix = self.kernel.cross(self.points[:, ~is_near], queries[:, ~is_near])

        def fill(rows: slice) -> None:
            block = matrix[rows]
            branches = np.empty((2, *block.shape))
            for g, h in zip(terms[:, :, rows], others, strict=True):
                np.matmul(g, h, out=branches)
                block *= np.minimum(branches[0], branches[1], out=branches[0])

        for_blocks(fill, blocks(*matrix.shape, at_least=_BLOCK_ROWS))
        return matrix


def _both_ways(points: Floats) -> Floats:
    """sqrt(5) times the points (m, d), and minus that, as (d, 2, m)."""
    return np.multiply(points.T[:, None, :], [[sqrt(5)], [-sqrt(5)]], order="C")
