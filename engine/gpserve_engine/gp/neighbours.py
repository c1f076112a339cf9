"""Kriging from a point's nearest rows, which is continuous although they change as it moves.

With the rows in order of distance, L^-1 turns them into innovations, and the prediction from the
nearest j is a partial sum of their terms. Each term is tapered to 0 as its row nears the edge of
the neighbourhood. Two rows swap places only where their tapers are equal, and the sum of their
terms does not depend on their order.

As in `posterior`, variances are in units of the process variance.
"""

from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.errors import EngineError
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.posterior import JITTERS

UNTAPERED = 0.75  # of the rows, which count in full
UNBOUNDED = 1e300


class Kriged(NamedTuple):
    """Each (m,)."""

    mean: Floats
    variance: Floats
    misfit: Floats  # the sum of the squared innovations, which is about `rows` times the variance
    rows: Floats  # how many count, after the taper


def krige(kernel: Kernel, offsets: Floats, values: Floats, diagonal: Floats) -> Kriged:
    """From each point's rows (m, k + 1), nearest first, at `offsets` (m, k + 1, d) from it.

    The kernel is radial. The last row only marks the edge.
    """
    count, squared = offsets.shape[1] - 1, np.vecdot(offsets, offsets)
    edge, inner = squared[:, -1:], squared[:, [int(UNTAPERED * count)]]
    taper = np.minimum(
        (edge - squared[:, :-1]) / np.maximum(edge - inner, 1e-12 * edge + 1e-300), 1
    )

    # With the point and the values as two more rows of K, the factor holds both solves.
    points = np.pad(offsets[:, :-1], [(0, 0), (0, 2), (0, 0)])
    matrix = kernel.profile(_squared_distances(points), None)
    matrix[:, -1, :count] = values[:, :-1]
    on_diagonal = np.pad(1 + diagonal[:, :-1], [(0, 0), (0, 2)], constant_values=2)
    on_diagonal[:, -1] = UNBOUNDED
    loadings, innovations = _cholesky(matrix, on_diagonal)[:, -2:, :count].transpose(1, 0, 2)
    return Kriged(
        mean=np.vecdot(taper * loadings, innovations),
        variance=np.maximum(1 - np.vecdot(taper * (2 - taper), loadings**2), 0),
        misfit=np.vecdot(taper, innovations**2),
        rows=taper.sum(axis=1),
    )


def _squared_distances(points: Floats) -> Floats:
    """(m, k, k) within each group of points (m, k, d), as |a|^2 + |b|^2 - 2 a.b in one product."""
    norms = np.vecdot(points, points)[..., None]
    ones = np.ones_like(norms)
    left, right = np.dstack([points, norms, ones]), np.dstack([-2 * points, ones, norms])
    squared: Floats = left @ right.mT
    return np.abs(squared, out=squared)


def _cholesky(matrices: Floats, diagonals: Floats) -> Floats:
    rows = np.arange(diagonals.shape[1])
    for jitter in JITTERS:
        matrices[:, rows, rows] = diagonals + jitter
        try:
            return np.asarray(np.linalg.cholesky(matrices))
        except np.linalg.LinAlgError:
            continue
    raise EngineError("The runs near this point cannot be factorised.")
