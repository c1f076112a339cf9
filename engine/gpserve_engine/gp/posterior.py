"""A Gaussian process conditioned on data: the linear algebra, with no units and no transforms.

Symbols follow Rasmussen and Williams, with everything divided by the process variance:
K is the correlation matrix plus the noise, L its Cholesky factor, H the trend's basis at the
data, and P = K^-1 less its projection on H.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi
from typing import Literal, Self

import numpy as np
from scipy.linalg import blas, lapack, qr

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.errors import EngineError
from gpserve_engine.gp import linalg
from gpserve_engine.gp.expansion import Expansion
from gpserve_engine.gp.gram import Gram
from gpserve_engine.gp.kernels import Kernel

Trend = Literal["zero", "constant", "linear"]

NUGGET = 1e-11  # of the variance. Much less still factorises, but variances turn to round-off.
NUGGET_A_ROW = 1e-14  # some fifty times the round-off that each row adds to a variance
JITTERS = (0.0, *(NUGGET * 10.0**power for power in range(10)))  # added in turn until K factorises
SOLVE_ROWS = 256  # a triangular solve streams all of L, so give it enough rows to pay for that
_BATCH_PAIRS = 256_000  # and with a small L, enough that Python's share of the time is small


@dataclass(frozen=True)
class Basis:
    """The trend's functions: none, a constant, or a constant and some of the inputs."""

    constant: bool
    columns: Indices

    @classmethod
    def of(cls, trend: Trend, points: Floats) -> "Basis":
        """A linear trend leaves out inputs that are constant or follow from the others."""
        varying = np.flatnonzero(np.ptp(points, axis=0) > 0)
        if trend != "linear" or not len(varying):
            return cls(trend != "zero", varying[:0])
        centred = points[:, varying] - points[:, varying].mean(axis=0)
        triangle, order = qr(centred / np.ptp(centred, axis=0), mode="r", pivoting=True)
        pivots = np.abs(np.diag(triangle))
        return cls(True, np.sort(varying[order[: np.sum(pivots > 1e-7 * pivots[0])]]))

    def __len__(self) -> int:
        return self.constant + len(self.columns)

    def at(self, points: Floats) -> Floats:
        """(m, p) for points (m, d)."""
        values = np.empty((len(points), len(self)))
        values[:, :1] = 1.0
        values[:, 1:] = points.take(self.columns, axis=1)
        return values


@dataclass(frozen=True)
class Factor:
    """The factorisation of K and of the trend's normal equations."""

    lower: Floats  # L (n, n), in Fortran order
    span: Floats  # Q (n, p), where L^-1 H = Q R
    unmix: Floats  # R^-1 (p, p)

    @classmethod
    def of(cls, matrix: Floats, basis: Floats) -> "Factor | None":
        """Factorise K in place, or return None if it is not numerically positive definite."""
        lower = linalg.cholesky(matrix.T)
        if lower is None:
            return None
        if not basis.shape[1]:
            return cls(lower, basis, np.empty((0, 0)))
        packed, reflectors, *_ = lapack.dgeqrf(blas.dtrsm(1.0, lower, basis, lower=True))
        unmix, failed = lapack.dtrtri(np.triu(packed[: basis.shape[1]]))
        return None if failed else cls(lower, lapack.dorgqr(packed, reflectors)[0], unmix)

    def solve(self, z: Floats) -> tuple[Floats, Floats, float]:
        """Generalised least squares: the weights P z (n,), the trend's (p,), and z' P z."""
        whitened = blas.dtrsv(self.lower, z, lower=True)
        along = whitened @ self.span
        residual = whitened - self.span @ along
        weights = blas.dtrsv(self.lower, residual, lower=True, trans=True)
        return weights, self.unmix @ along, float(residual @ residual)

    def log_determinant(self) -> float:
        """log |K| + log |H' K^-1 H|."""
        halves = np.log(self.lower.diagonal()).sum() - np.log(np.abs(self.unmix.diagonal())).sum()
        return 2 * float(halves)

    def neg_log_likelihood(
        self, basis: Floats, misfit: float, variance: float, log_slope: Floats
    ) -> float:
        """Equation (2.30), or (2.45) with a trend, for `misfit` z' P z.

        It is a density of y: `log_slope` (n,), of z in y, is the Jacobian.
        """
        rows, coefficients = basis.shape
        spread = (rows - coefficients) * (log(2 * pi * variance) - 2 * log_slope.sum() / rows)
        return float(misfit / variance + self.log_determinant() + spread) / 2 - log_volume(basis)

    def trend_precision(self) -> Floats:
        """B (n, p) such that P = K^-1 - B B'."""
        spread: Floats = blas.dtrsm(1.0, self.lower, self.span, lower=True, trans_a=True)
        return spread

    def into_precision(self, trend: Floats) -> Floats:
        """P's lower triangle, given `trend_precision`. It takes the place of L in memory."""
        precision: Floats = lapack.dpotri(self.lower, lower=True, overwrite_c=True)[0]
        if trend.size:
            precision = blas.dsyrk(-1.0, trend, 1.0, precision, lower=True, overwrite_c=True)
        return precision


@dataclass(frozen=True)
class Posterior:
    """Everything a prediction needs but the factor, which is large and can be rebuilt."""

    kernel: Kernel
    basis: Basis
    points: Floats  # (n, d) inputs over their length scales
    diagonal: Floats  # (n,) noise and nugget on K's diagonal
    weights: Floats  # (n,) P z
    coefficients: Floats  # (p,) of the trend

    @classmethod
    def unconditioned(cls, kernel: Kernel, trend: Trend, points: Floats, diagonal: Floats) -> Self:
        """It has no weights yet, and is of use only to `given`."""
        return cls(kernel, Basis.of(trend, points), points, diagonal, diagonal[:0], diagonal[:0])

    def given(self, z: Floats) -> Self:
        """Condition on a datum for each row of K. The result's diagonal is larger if K needs it."""
        design = self.design()
        factor, diagonal = factorise(self.matrix, design, self.diagonal)
        # Solving for the deviations keeps the digits of an output with a large offset.
        level = float(np.median(z[: len(self.points)])) if self.basis.constant else 0.0
        weights, coefficients, _ = factor.solve(z - level * design[:, :1].sum(axis=1))
        coefficients[:1] += level
        posterior = replace(self, diagonal=diagonal, weights=weights, coefficients=coefficients)
        vars(posterior)["factor"] = factor
        return posterior

    @cached_property
    def factor(self) -> Factor:
        return factorise(self.matrix, self.design(), self.diagonal)[0]

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.kernel, self.points)

    @property
    def value_noise(self) -> Floats:
        """The part (n,) of `diagonal` that belongs to the runs' values."""
        return self.diagonal[: len(self.points)]

    def matrix(self, order: Indices | None = None) -> Floats:
        """K without `diagonal`, with its rows in any order. Only its upper triangle is certain."""
        points = self.points if order is None else self.points[order]
        return Gram(self.kernel, points).matrix

    def design(self) -> Floats:
        """H."""
        return self.basis.at(self.points)

    def cross(self, points: Floats) -> Floats:
        """The correlations of points (m, d) with the rows of K, in Fortran order."""
        return self.expansion.cross(points).T

    def mean(self, points: Floats) -> Floats:
        """Equation (2.41), as (m,)."""
        mean = self.basis.at(points) @ self.coefficients
        for rows in self._batches(points):
            mean[rows] += self.cross(points[rows]) @ self.weights
        return mean

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance, each (m,): equations (2.41) and (2.42)."""
        if len(points) > SOLVE_ROWS and len(batches := self._batches(points)) > 1:
            means, variances = zip(*(self.moments(points[rows]) for rows in batches), strict=True)
            return np.concatenate(means), np.concatenate(variances)
        mean, explained, unknown_trend = self.project(points)
        variance = 1.0 - np.einsum("ij,ij->i", explained, explained)
        variance += np.vecdot(unknown_trend, unknown_trend)
        return mean, np.maximum(variance, 0.0)

    def _batches(self, points: Floats) -> list[slice]:
        step = max(SOLVE_ROWS, _BATCH_PAIRS // len(self.weights))
        return [slice(start, start + step) for start in range(0, len(points), step)]

    def covariance(self, a: Floats, b: Floats) -> Floats:
        """Equation (2.42) between points a (m, d) and b (k, d), as (m, k)."""
        _, explained_a, trend_a = self.project(a)
        explained_b, trend_b = (explained_a, trend_a) if b is a else self.project(b)[1:]
        prior = self.kernel.cross(a, b)
        return prior - explained_a @ explained_b.T + trend_a @ trend_b.T

    def project(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean (m,), and E (m, n) and T (m, p) such that the covariance is k - E E' + T T'."""
        cross, basis, factor = self.cross(points), self.basis.at(points), self.factor
        mean = basis.dot(self.coefficients) + cross.dot(self.weights)
        explained = linalg.solve_rows(factor.lower, cross)
        return mean, explained, basis.dot(factor.unmix) - explained.dot(factor.span)

    def mean_gradient(self, points: Floats) -> Floats:
        """(m, d)."""
        return self._gradient(points, self.weights[None, :], self.coefficients[None, :])

    def variance_gradient(self, points: Floats) -> Floats:
        """(m, d)."""
        gradient, factor = np.empty_like(points), self.factor
        for rows in blocks(len(points), len(self.points), at_least=SOLVE_ROWS):
            _, explained, unknown_trend = self.project(points[rows])
            whitened = explained + unknown_trend @ factor.span.T
            kriging = blas.dtrsm(1.0, factor.lower, whitened.T, lower=True, trans_a=True).T
            gradient[rows] = 2 * self._gradient(
                points[rows], -kriging, unknown_trend @ factor.unmix.T
            )
        return gradient

    def _gradient(self, points: Floats, weights: Floats, coefficients: Floats) -> Floats:
        """The gradient of weights . k(x) + coefficients . h(x), holding both factors fixed."""
        gradient = np.zeros_like(points)
        gradient[:, self.basis.columns] = coefficients[:, 1:]
        weights = np.broadcast_to(weights, (len(points), len(self.points)))
        for rows in blocks(len(points), self.points.size):
            slopes = self.kernel.slopes(points[rows], self.points)
            gradient[rows] += np.vecdot(slopes, weights[rows]).T
        return gradient

    def leave_one_out(self, repeats: list[Indices]) -> tuple[Floats, Floats]:
        """Each row's error when predicted from the others, and its variance, each (n,)."""
        inverse = lapack.dtrtri(self.factor.lower, lower=True)[0]
        span = self.factor.span
        for columns in blocks(len(span), len(span), at_least=SOLVE_ROWS):
            inverse[:, columns] -= span @ (span.T @ inverse[:, columns])  # now P = inverse' inverse
        precision = np.maximum(np.einsum("ij,ij->j", inverse, inverse), 1e-300)
        errors, variances = closed_form_errors(
            self.weights.reshape(len(precision), -1),
            precision,
            repeats,
            lambda at: inverse[:, at].T @ inverse[:, at],
        )
        return errors.reshape(self.weights.shape), variances


def closed_form_errors(
    weights: Floats, diagonal: Floats, groups: list[Indices], block: Callable[[Indices], Floats]
) -> tuple[Floats, Floats]:
    """Equation (5.12), with P for K^-1: the errors for each column of P z (n, k), and variances.

    `diagonal` (n,) is P's. The rows of a group are held out together, which takes their `block`.
    """
    variances = 1 / diagonal
    errors = weights * variances[:, None]
    for group in groups:
        covariance = np.linalg.pinv(block(group), 1e-15, hermitian=True)
        errors[group] = covariance @ weights[group]
        variances[group] = np.maximum(covariance.diagonal(), variances[group])
    return errors, variances


def log_volume(basis: Floats) -> float:
    """log |H' H| / 2. The likelihood leaves it out, so that the basis's scale does not matter."""
    return float(np.linalg.slogdet(basis.T @ basis)[1]) / 2


def least_nugget(rows: int) -> float:
    """With less on the diagonal of a K of this many rows, the variances are round-off."""
    return min(NUGGET_A_ROW * max(rows, 100), NUGGET) / 2


def factorise(
    build: Callable[[], Floats], design: Floats, diagonal: Floats
) -> tuple[Factor, Floats]:
    """Factorise K, adding no more to its diagonal than this machine's LAPACK needs."""
    for jitter in JITTERS:
        matrix = build()
        matrix[np.diag_indices_from(matrix)] += diagonal + jitter
        if factor := Factor.of(matrix, design):
            return factor, diagonal + jitter
    raise EngineError("The rows cannot be fitted with these options: try the defaults.")
