"""Kriging from a point's nearest rows, which is continuous although they change as it moves.

With the rows in order of distance, L^-1 turns them into innovations, and the prediction from the
nearest j is a partial sum of their terms. Each term is tapered to 0 as its row nears the edge of
the neighbourhood. Two rows swap places only where their tapers are equal, and the sum of their
terms does not depend on their order.

As in `posterior`, variances are in units of the process variance.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, blocks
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

    points = np.concatenate([offsets[:, :-1], np.zeros_like(offsets[:, :1])], axis=1)
    points -= offsets[:, :1]  # so the rows' distances keep their digits, however far the point is
    loadings, innovations = _whitened(kernel, points, values[:, :-1], 1 + diagonal[:, :-1])
    return Kriged(
        mean=np.vecdot(taper * loadings, innovations),
        variance=np.maximum(1 - np.vecdot(taper * (2 - taper), loadings**2), 0),
        misfit=np.vecdot(taper, innovations**2),
        rows=taper.sum(axis=1),
    )


def _whitened(kernel: Kernel, points: Floats, values: Floats, diagonal: Floats) -> Floats:
    """L^-1 k and L^-1 z, as (2, m, k), where each point follows its rows in `points` (m, k + 1, d).

    With k and z as two more rows of K, its factor holds both.
    """
    count, norms = values.shape[1], np.vecdot(points, points)[..., None]
    # |a - b|^2 = |a|^2 + |b|^2 - 2 a.b, as one product.
    left = np.dstack([points, norms, np.ones_like(norms)])
    right = np.dstack([-2 * points, np.ones_like(norms), norms]).mT
    diagonal = np.hstack([diagonal, np.tile([2, UNBOUNDED], (len(points), 1))])
    solved, groups = np.empty((len(points), 2, count)), list(blocks(len(points), count**2))
    matrices = np.zeros((groups[0].stop, count + 2, count + 2))
    for group in groups:
        own = matrices[: group.stop - group.start]
        for strip in blocks(count + 1, count):  # only the lower triangle is read
            squared = left[group, strip] @ right[group, :, : strip.stop]
            own[:, strip, : strip.stop] = kernel.profile(np.abs(squared, out=squared), None)
        own[:, -1, :count] = values[group]
        solved[group] = _cholesky(own, diagonal[group])[:, -2:, :count]
    return solved.transpose(1, 0, 2)


def _cholesky(matrices: Floats, diagonals: Floats) -> Floats:
    for jitter in JITTERS:
        matrices.reshape(len(matrices), -1)[:, :: diagonals.shape[1] + 1] = diagonals + jitter
        with suppress(np.linalg.LinAlgError):
            # Transposed, they are already in the order that LAPACK is given them in.
            return np.asarray(np.linalg.cholesky(matrices.mT, upper=True).mT)
    raise EngineError("The runs near this point cannot be factorised.")
