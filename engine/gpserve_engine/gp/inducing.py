"""A process that is carried by a few of its rows, and fitted to all of them.

This is the projected process of Rasmussen and Williams, section 8.3.4. As in `posterior`,
variances are in units of the process variance.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp import linalg
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.posterior import Posterior, factorise
from gpserve_engine.threads import in_threads

STRIP_ROWS = 1024
SHARES = 4  # of the rows, each summed by one thread; fixed, so that round-off is too
LEAST_VARIANCE = 1e-13  # below this, what a row leaves unexplained is round-off


def pivots(kernel: Kernel, points: Floats, most: int, enough: float) -> tuple[Indices, float]:
    """The rows that explain the others best, by pivoted Cholesky, and the variance that they leave.

    No more are taken once every row has less than `enough` left.
    """
    matrix = kernel.cross(points, points).T
    tolerance = max(enough, LEAST_VARIANCE)
    lower, order, rank, _ = lapack.dpstrf(matrix, tolerance, lower=True, overwrite_a=True)
    rank = min(rank, most)
    others = lower[rank:, :rank]
    left = 1 - np.einsum("ij,ij->", others, others) / len(others) if len(others) else 0.0
    return np.sort(order[:rank] - 1), max(float(left), LEAST_VARIANCE)


def project(prior: Posterior, points: Floats, z: Floats, noise: Floats) -> tuple[Posterior, Floats]:
    """Fit the weights of `prior`'s points (k, d) to all rows (n,), which have this much noise.

    Also gives the precision (k,) of the rows that are nearest to each of those points.
    """
    count, basis = len(prior.points), prior.basis
    # On the basis L^-1 k(x) the weights are independent, and the normal equations well conditioned.
    jitter = np.full(count, LEAST_VARIANCE)
    lower = factorise(prior.matrix, prior.points[:, :0], jitter)[0].lower
    level = float(np.median(z)) * basis.constant
    size = count + len(basis)

    def accumulate(rows: Indices) -> tuple[Floats, Floats]:
        products, precision = np.zeros((size + 1, size + 1)), np.zeros(count)
        for strip in np.array_split(rows, 1 + len(rows) // STRIP_ROWS):
            cross, stds = prior.cross(points[strip]), np.sqrt(noise[strip, None])
            precision += np.bincount(cross.argmax(axis=1), 1 / noise[strip], count)
            trend = np.column_stack([basis.at(points[strip]), z[strip] - level])
            columns = np.hstack([linalg.solve_rows(lower, cross), trend]) / stds
            products += columns.T @ columns
        return products, precision

    shares = np.array_split(np.arange(len(z)), SHARES)
    products, precision = map(sum, zip(*in_threads(accumulate, shares), strict=True))
    weights = _solve(np.asarray(products), np.repeat([1.0, 0.0], [count, len(basis)]))
    coefficients = weights[count:] + level * (np.arange(len(basis)) == 0)
    weights = solve_triangular(lower, weights[:count], lower=True, trans=1, check_finite=False)
    return replace(prior, weights=weights, coefficients=coefficients), np.asarray(precision)


def _solve(products: Floats, prior_precision: Floats) -> Floats:
    """Ridge regression, from the products of the columns. The last column is the target."""
    scales = np.sqrt(products.diagonal()[:-1] + prior_precision)
    factor, _ = factorise(
        lambda: products[:-1, :-1] / np.outer(scales, scales),
        np.empty((len(scales), 0)),
        prior_precision / scales**2,
    )
    return np.asarray(cho_solve((factor.lower, True), products[-1, :-1] / scales) / scales)
