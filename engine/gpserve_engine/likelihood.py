"""The negative log marginal likelihood, its exact gradient, and an estimate of its Hessian.

Rasmussen and Williams (5.8) and (5.9). A trend is integrated out (2.45: the restricted
likelihood). The Hessian is the "average information" of mixed-model software, which costs
O(n^2) a parameter and brings the optimiser down from a hundred steps to about ten.

Everything is on unit coordinates, so the user's units cannot affect the search. The parameters:
log length scales (d), input bends (d), log variance, log(noise^2 / variance), output bend.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log, pi

import numpy as np
from scipy.linalg import blas, lapack

from gpserve_engine.arrays import Floats
from gpserve_engine.bend import UnitColumns
from gpserve_engine.gram import gram
from gpserve_engine.kernels import KERNELS
from gpserve_engine.posterior import Basis, Factor

VARIANCE, NOISE, OUTPUT_BEND = -3, -2, -1  # positions among the parameters


def scales_and_bends(parameters: Floats) -> Floats:
    """A view (2, d) of the log length scales and the input bends."""
    return parameters[:VARIANCE].reshape(2, -1)


@dataclass(frozen=True)
class Likelihood:
    """The data and the form of one candidate model."""

    kernel: str
    basis: Basis
    inputs: UnitColumns
    output: UnitColumns
    offset: float  # added to the unit output, so that a zero trend is zero in the user's units
    known_variance: Floats  # (n,) noise known beforehand, in the unit output before its bend
    nugget: float  # as a share of the variance
    profiled: bool  # the variance takes its best value, which has a closed form

    def at(self, parameters: Floats) -> "Evaluation | None":
        """None where K cannot be factorised."""
        try:
            return Evaluation(self, parameters)
        except np.linalg.LinAlgError:
            return None


class Evaluation:
    """The likelihood at one point. Derivatives are worked out on first use."""

    def __init__(self, likelihood: Likelihood, parameters: Floats) -> None:
        self.likelihood, self.parameters = likelihood, parameters.copy()
        log_scales, bends = scales_and_bends(parameters)
        self.inputs = likelihood.inputs.bend(bends)
        self.output = likelihood.output.bend(parameters[OUTPUT_BEND:])
        self.inverse_scales, centred = np.exp(-log_scales), self.inputs.values - 0.5
        self.points, self.basis = centred * self.inverse_scales, likelihood.basis.at(centred)
        self.z = self.output.values[:, 0] + likelihood.offset
        log_slope = self.output.log_slope[:, 0]
        self.known = likelihood.known_variance * np.exp(2 * log_slope - parameters[VARIANCE])
        self.diagonal = self.known + (likelihood.nugget + exp(parameters[NOISE]))

        self.gram = gram(KERNELS[likelihood.kernel], self.points)
        self.gram.matrix.flat[:: len(self.z) + 1] += self.diagonal
        factor = Factor.of(self.gram.matrix, self.basis)
        if factor is None:
            raise np.linalg.LinAlgError
        self.factor = factor
        self.alpha, self.coefficients = factor.solve(self.z)
        self.residual = self.z - self.basis @ self.coefficients
        self.freedom = len(self.z) - self.basis.shape[1]
        self.misfit = max(
            float(np.sum(blas.dtrmv(factor.lower, self.alpha, lower=1, trans=1) ** 2)), 1e-24
        )
        if likelihood.profiled:
            self.parameters[VARIANCE] = log(self.misfit / self.freedom)
        self.variance = exp(self.parameters[VARIANCE])
        self.moments = self.basis.T @ self.basis
        volume = factor.log_determinant() - np.linalg.slogdet(self.moments)[1]
        spread = self.freedom * (log(2 * pi * self.variance) - 2 * log_slope.mean())
        self.value = float(self.misfit / self.variance + volume + spread) / 2

    @cached_property
    def precision(self) -> Floats:
        """The lower triangle of P. It takes the place of the factor."""
        spread = self.factor.trend_precision()
        inverse: Floats = lapack.dpotri(self.factor.lower, lower=True, overwrite_c=True)[0]
        if spread.size:
            inverse = blas.dsyrk(-1.0, spread, 1.0, inverse, lower=True, overwrite_c=True)
        self.trend_spread = spread
        return inverse

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient (p,) and the information (p, p)."""
        alpha, precision, columns = self.alpha, self.precision, self.likelihood.basis.columns
        count, inputs = self.points.shape
        moves = np.stack([-self.points, self.inputs.motion * self.inverse_scales], axis=1)
        traces, products = self.gram.derivatives(moves, precision.T, alpha)

        # Column j of `pushes` is dK alpha for parameter j, and of `shifts`, d(z - H beta).
        diagonals = np.column_stack(
            [
                -self.known,
                np.full(count, exp(self.parameters[NOISE])),
                2 * self.known * self.output.log_slope_motion[:, 0],
            ]
        )
        pushes = np.hstack([products.reshape(count, -1), diagonals * alpha[:, None]])
        pushes[:, VARIANCE] += self.residual
        traces = np.append(traces, precision.diagonal() @ diagonals)
        traces[VARIANCE] += self.freedom
        shifts = np.zeros_like(pushes)
        shifts[:, OUTPUT_BEND] = self.output.motion[:, 0]
        shifts[:, inputs + columns] = -self.inputs.motion[:, columns] * self.coefficients[1:]

        gradient = traces / 2 + alpha @ (shifts - pushes / 2) / self.variance
        gradient[OUTPUT_BEND] -= self.freedom * self.output.log_slope_motion.mean()
        if len(columns):  # a bend also changes the trend's basis, and so the determinants
            by_basis = self.trend_spread @ self.factor.unmix.T
            by_basis -= self.basis @ np.linalg.inv(self.moments)
            gradient[inputs + columns] += np.vecdot(
                by_basis[:, 1:].T, self.inputs.motion.T[columns]
            )

        self.effects = shifts - pushes
        self.responses = blas.dsymm(1.0, precision, self.effects, lower=True)  # d alpha
        # A bend moves the mean, and counts in full; the others move the covariance, and count half.
        share = np.full(len(gradient), 0.5**0.5)
        share[inputs:VARIANCE] = share[OUTPUT_BEND] = 1
        information = self.effects.T @ self.responses * np.outer(share, share) / self.variance
        return gradient, (information + information.T) / 2
