"""The correlation matrix K of the data, and how it changes when the points move.

A length scale and a bend both move all the points along one input. If point i moves by q_i along
input j, then dK_il = (q_i - q_l) dk(u_i, u_l)/du_ij. The likelihood needs only tr(P dK) and
dK alpha, and these come from matrix products without forming any dK.
"""

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.kernels import Kernel, Radial


class Gram:
    """For any kernel, by one pass over its slopes."""

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self.kernel, self.points = kernel, points
        self.matrix = kernel.cross(points, points)  # the caller may overwrite it

    def derivatives(self, moves: Floats, triangle: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        """tr(P dK) as (k, d) and dK alpha as (n, k, d), for k moves (n, k, d) along each input.

        `triangle` is P with zeros on one side of its diagonal.
        """
        count = len(alpha)
        pulls, products = np.zeros_like(self.points), np.empty_like(moves)
        pushed = moves * alpha[:, None, None]
        for rows in blocks(count, count):
            for j, slope in enumerate(self.kernel.slopes(self.points[rows], self.points)):
                products[rows, :, j] = moves[rows, :, j] * (slope @ alpha)[:, None]
                products[rows, :, j] -= slope @ pushed[:, :, j]
                slope *= triangle[rows]
                pulls[rows, j] += slope.sum(axis=1)
                pulls[:, j] -= slope.sum(axis=0)
        return 2 * np.einsum("ikj,ij->kj", moves, pulls), products


class RadialGram(Gram):
    """Where dK_il = -G_il (u_ij - u_lj) (q_i - q_l), with one matrix G for all the inputs."""

    def __init__(self, kernel: Radial, points: Floats) -> None:
        count = len(points)
        self.points = points
        self.matrix, self.decay = np.empty((count, count)), np.empty((count, count))
        for rows in blocks(count, count):
            squared = cdist(points[rows], points, "sqeuclidean")
            self.matrix[rows] = kernel.profile(squared, self.decay[rows])
        np.fill_diagonal(self.decay, 0)  # its terms would cancel, and cost digits

    def derivatives(self, moves: Floats, triangle: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        count, kinds, inputs = moves.shape
        u = self.points[:, None, :]
        # Multiplying out the two differences leaves sums over l of these four terms.
        terms = np.concatenate([np.ones_like(u), u, moves, u * moves], axis=1)
        flat = terms.reshape(count, -1)[:, inputs - 1 :]
        sums = np.zeros((2, count, terms[0].size))
        sums[0, :, inputs - 1 :] = self.decay @ (alpha[:, None] * flat)
        self.decay *= triangle
        sums[1, :, inputs - 1 :] = self.decay @ flat
        sums = sums.reshape(2, *terms.shape)
        of_one, of_u = sums[:, :, :1, -1:], sums[:, :, 1:2]
        of_q, of_uq = sums[:, :, 2 : 2 + kinds], sums[:, :, 2 + kinds :]
        products, traces = moves * (of_u - u * of_one) + u * of_q - of_uq
        return 2 * traces.sum(axis=0), products


def gram(kernel: Kernel, points: Floats) -> Gram:
    return RadialGram(kernel, points) if isinstance(kernel, Radial) else Gram(kernel, points)
