"""The correlation matrix K of the data, and how it changes when the points move.

A length scale and a warp both move all the points along one input. If point i moves by q_i along
input j, then dK_il = (q_i - q_l) dk(u_i, u_l)/du_ij. The likelihood needs only tr(P dK) and
dK alpha, and these come from matrix products without forming any dK.

All the matrices are symmetric, so only the entries with l >= i are worked out: in Fortran's order
that is the lower triangle, which is all that LAPACK reads.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.gp.kernels import Kernel, Radial
from gpserve_engine.threads import for_blocks, in_threads, shares

Strip = tuple[slice, slice]  # some rows, and the columns from their diagonal on


class Gram:
    """For any kernel, by a second pass that takes its slopes."""

    fewest_rows = 1  # of a strip

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self.kernel, self.points = kernel, points
        self.matrix = np.empty((len(points), len(points)))  # the caller may overwrite it
        for_blocks(self._fill, self._strips())

    def derivatives(self, moves: Floats, triangle: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        """tr(P dK) as (k, d) and dK alpha as (n, k, d), for k moves (n, k, d) along each input.

        `triangle` is P with zeros below its diagonal.
        """
        along = moves.transpose(2, 0, 1)  # (d, n, k)
        pushed = np.concatenate([np.ones_like(along[..., :1]), along], axis=2) * alpha[:, None]

        def over(strips: list[Strip]) -> tuple[Floats, Floats]:
            pulls, sums = np.zeros_like(along[..., 0]), np.zeros_like(pushed)
            for rows, onward in strips:
                slopes = self.kernel.slopes(self.points[rows], self.points[onward])
                # Swapping the two points changes the slope's sign, which gives the other triangle.
                mirrored = slopes[:, :, rows.stop - rows.start :].transpose(0, 2, 1)
                sums[:, rows] += slopes @ pushed[:, onward]
                sums[:, rows.stop :] -= mirrored @ pushed[:, rows]
                slopes *= triangle[rows, onward]
                pulls[:, rows] += slopes.sum(axis=2)
                pulls[:, onward] -= slopes.sum(axis=1)
            return pulls, sums

        pulls, sums = self._summed(over)
        products = along * sums[..., :1] - sums[..., 1:]
        return 2 * np.einsum("jik,ji->kj", along, pulls), products.transpose(1, 2, 0)

    def slopes_along(self, axes: slice) -> Iterator[Floats]:
        """dk(u_i, u_l)/du_ij (n, n) for each of these j, with zeros below the diagonal.

        It must come before `derivatives`.
        """
        slopes = np.zeros((self.points[:, axes].shape[1], *self.matrix.shape))
        for rows, onward in self._strips():
            strip = self.kernel.slopes(self.points[rows], self.points[onward])
            slopes[:, rows, onward] = strip[axes]
        return map(np.triu, slopes)

    def _summed(self, over: Callable[[list[Strip]], tuple[Floats, Floats]]) -> Iterator[Floats]:
        parts = in_threads(over, shares(self._strips(), most=8))  # each has arrays of its own
        return (reduce(np.add, each) for each in zip(*parts, strict=True))

    def _fill(self, strip: Strip) -> None:
        self.matrix[strip] = self.kernel.correlation(self.points[strip[0]], self.points[strip[1]])

    def _strips(self) -> Iterator[Strip]:
        """Of equal area, so that the short rows at the end cost no more calls than they must."""
        (count, inputs), start = self.points.shape, 0
        while start < count:
            width = (count - start) * self.kernel.profiles_per_pair(inputs)
            stop = start + next(blocks(count - start, width, at_least=self.fewest_rows)).stop
            yield slice(start, stop), slice(start, count)
            start = stop


class RadialGram(Gram):
    """Where dK_il = -G_il (u_ij - u_lj) (q_i - q_l), with one matrix G for all the inputs."""

    fewest_rows = 32  # for its matrix products to run at speed

    def __init__(self, kernel: Radial, points: Floats) -> None:
        self.profile, self.decay = kernel.profile, np.empty((len(points), len(points)))
        super().__init__(kernel, points)
        self.decay.flat[:: len(points) + 1] = 0  # these terms would cancel, and cost digits

    def derivatives(self, moves: Floats, triangle: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        count, u = len(alpha), self.points[:, None, :]
        # Multiplying out the two differences leaves sums over l of 1, u, q and u q.
        varying = np.hstack([u, moves, u * moves]).reshape(count, -1)
        terms = np.column_stack([np.ones(count), varying])

        def combine(sums: Floats) -> Floats:
            parts = sums[:, 1:].reshape(count, -1, u.shape[2])
            of_u, of_q, of_uq = (
                parts[:, :1],
                parts[:, 1 : 1 + moves.shape[1]],
                parts[:, -moves.shape[1] :],
            )
            return moves * (of_u - u * sums[:, :1, None]) + u * of_q - of_uq

        pushed = alpha[:, None] * terms

        def over(strips: list[Strip]) -> tuple[Floats, Floats]:
            sums, weighted = np.zeros((2, *terms.shape))
            for rows, onward in strips:
                decay = self.decay[rows, onward]
                sums[rows] += decay @ pushed[onward]
                sums[rows.stop :] += decay[:, len(decay) :].T @ pushed[rows]
                weighted[rows] = (decay * triangle[rows, onward]) @ terms[onward]
            return sums, weighted

        sums, weighted = self._summed(over)
        return 2 * combine(weighted).sum(axis=0), combine(sums)

    def slopes_along(self, axes: slice) -> Iterator[Floats]:
        decay = np.triu(self.decay)
        return (decay * (u - u[:, None]) for u in self.points[:, axes].T)

    def _fill(self, strip: Strip) -> None:
        squared = cdist(self.points[strip[0]], self.points[strip[1]], "sqeuclidean")
        self.matrix[strip] = self.profile(squared, self.decay[strip])


def gram(kernel: Kernel, points: Floats) -> Gram:
    return RadialGram(kernel, points) if isinstance(kernel, Radial) else Gram(kernel, points)
