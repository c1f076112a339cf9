"""The negative log marginal likelihood, its exact gradient, and an estimate of its Hessian.

Rasmussen and Williams (5.8) and (5.9). A trend is integrated out (2.45: the restricted
likelihood). The Hessian is the "average information" of mixed-model software, which costs
O(n^2) a parameter and lets the optimiser take Newton steps.

Everything is on unit coordinates, so the user's units cannot affect the search. The parameters:
log length scales (d), input bends (d), log variance, log(noise^2 / variance), output bend.
"""

from dataclasses import dataclass
from math import exp, log, pi

import numpy as np
from scipy.linalg import blas, lapack

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.gram import gram
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import Basis, Factor

VARIANCE, NOISE, OUTPUT_BEND = -3, -2, -1  # positions among the parameters
LEAST_VARIANCE = 1e-6  # where a trend fits exactly, this keeps the std above round-off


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
    repeats: list[Indices]  # groups of rows that are held out together

    def at(self, parameters: Floats) -> "Evaluation | None":
        """None where K cannot be factorised."""
        try:
            return Evaluation(self, parameters)
        except np.linalg.LinAlgError:
            return None


@dataclass(frozen=True)
class Expansion:
    """The likelihood to second order about a point, and the leave-one-out errors to first."""

    parameters: Floats  # (p,)
    value: float
    gradient: Floats  # (p,)
    information: Floats  # (p, p)
    errors: Floats  # (n,) of z, each row predicted from the others
    variances: Floats  # (n,) that the model claims for them
    error_gradients: Floats  # (n, p)
    log_slope: Floats  # (n,) of the output's bend
    trend_volume: float  # log |H' H| / 2, which the restricted likelihood leaves out


class Evaluation:
    """The likelihood at one point. It holds two n x n matrices, so it should not be kept."""

    def __init__(self, likelihood: Likelihood, parameters: Floats) -> None:
        self.likelihood, self.parameters = likelihood, parameters.copy()
        log_scales, bends = scales_and_bends(parameters)
        self.inputs = likelihood.inputs.bend(bends)
        self.output = likelihood.output.bend(parameters[OUTPUT_BEND:])
        self.inverse_scales, centred = np.exp(-log_scales), self.inputs.values - 0.5
        self.points, self.basis = centred * self.inverse_scales, likelihood.basis.at(centred)
        z, log_slope = self.output.values[:, 0] + likelihood.offset, self.output.log_slope[:, 0]
        self.known = likelihood.known_variance * np.exp(2 * log_slope - parameters[VARIANCE])

        self.gram = gram(KERNELS[likelihood.kernel], self.points)
        diagonal = self.known + (likelihood.nugget + exp(parameters[NOISE]))
        self.gram.matrix.flat[:: len(z) + 1] += diagonal
        factor = Factor.of(self.gram.matrix, self.basis)
        if factor is None:
            raise np.linalg.LinAlgError
        self.factor = factor
        self.alpha, self.coefficients, misfit = factor.solve(z)
        self.residual = z - self.basis @ self.coefficients

        self.freedom = len(z) - self.basis.shape[1]
        if likelihood.profiled:
            self.parameters[VARIANCE] = log(max(misfit / self.freedom, LEAST_VARIANCE))
        self.variance = exp(self.parameters[VARIANCE])
        self.trend_volume = float(np.linalg.slogdet(self.basis.T @ self.basis)[1]) / 2
        spread = self.freedom * (log(2 * pi * self.variance) - 2 * log_slope.sum() / len(z))
        terms = misfit / self.variance + factor.log_determinant() + spread
        self.value = float(terms) / 2 - self.trend_volume

    def expand(self) -> Expansion:
        """Work out the derivatives. This overwrites the matrices, so it can be done only once."""
        inputs, columns = self.points.shape[1], self.likelihood.basis.columns
        trend = self.factor.trend_precision()
        precision = lapack.dpotri(self.factor.lower, lower=True, overwrite_c=True)[0]
        if trend.size:
            precision = blas.dsyrk(-1.0, trend, 1.0, precision, lower=True, overwrite_c=True)
        traces, pushes = self._covariance_derivatives(precision)
        shifts = np.zeros_like(pushes)  # the derivatives of z - H beta
        shifts[:, OUTPUT_BEND] = self.output.motion[:, 0]
        shifts[:, inputs + columns] = -self.inputs.motion[:, columns] * self.coefficients[1:]

        gradient = traces / 2 + self.alpha @ (shifts - pushes / 2) / self.variance
        gradient[OUTPUT_BEND] -= self.freedom * self.output.log_slope_motion.sum() / len(pushes)
        if len(columns):  # a bend also changes the trend's basis, and so both its determinants
            by_basis = trend @ self.factor.unmix.T - np.linalg.pinv(self.basis).T
            gradient[inputs + columns] += np.vecdot(by_basis.T[1:], self.inputs.motion.T[columns])

        effects = shifts - pushes
        responses = blas.dsymm(1.0, precision, effects, lower=True)  # the derivatives of alpha
        held_out, variances = self._hold_out(precision, np.column_stack([self.alpha, responses]))
        return Expansion(
            parameters=self.parameters,
            value=self.value,
            gradient=gradient,
            information=effects.T @ responses / self.variance,
            errors=held_out[:, 0],
            variances=variances * self.variance,
            error_gradients=held_out[:, 1:],
            log_slope=self.output.log_slope[:, 0],
            trend_volume=self.trend_volume,
        )

    def _covariance_derivatives(self, precision: Floats) -> tuple[Floats, Floats]:
        """tr(P dK) as (p,) and dK alpha as (n, p)."""
        moves = np.stack([-self.points, self.inputs.motion * self.inverse_scales], axis=1)
        traces, products = self.gram.derivatives(moves, precision.T, self.alpha)
        diagonals = np.empty((len(moves), 3))
        diagonals[:, VARIANCE] = -self.known
        diagonals[:, NOISE] = exp(self.parameters[NOISE])
        diagonals[:, OUTPUT_BEND] = 2 * self.known * self.output.log_slope_motion[:, 0]
        traces = np.append(traces, precision.diagonal() @ diagonals)
        pushes = np.hstack([products.reshape(len(moves), -1), diagonals * self.alpha[:, None]])
        # The variance scales all of K but the known noise.
        traces[VARIANCE] += self.freedom
        pushes[:, VARIANCE] += self.residual
        return traces, pushes

    def _hold_out(self, precision: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Equation (5.12) for each column of `weights` (n, k), and the variances (n,)."""
        # A row that alone decides a slope of the trend has no precision: it cannot be predicted.
        variances = 1 / np.maximum(precision.diagonal(), 1e-30)
        errors = weights * variances[:, None]
        for group in self.likelihood.repeats:
            covariance = np.linalg.pinv(precision[np.ix_(group, group)], 1e-15, hermitian=True)
            errors[group] = covariance @ weights[group]
            variances[group] = np.maximum(covariance.diagonal(), variances[group])
        return errors, variances
