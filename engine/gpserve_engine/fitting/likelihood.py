"""The negative log marginal likelihood, its exact gradient, and an estimate of its Hessian.

Rasmussen and Williams (5.8) and (5.9). A trend is integrated out (2.45: the restricted
likelihood). The Hessian is the "average information" of mixed-model software, which costs
O(n^2) a parameter and lets the optimiser take Newton steps.

Everything is on unit coordinates, so the user's units cannot affect the search.
"""

from dataclasses import dataclass
from math import exp, log

import numpy as np
from scipy.linalg import blas

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.fitting.latent import Latents
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.gram import gram
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.posterior import Basis, Factor, closed_form_errors, log_volume

LEAST_VARIANCE = 1e-6  # where a trend fits exactly, this keeps the std above round-off


@dataclass(frozen=True)
class Likelihood:
    """The data and the form of one candidate model."""

    kernel: Kernel
    basis: Basis
    inputs: UnitColumns
    output: UnitColumns
    offset: float  # added to the unit output, so that a zero trend is zero in the user's units
    known_variance: Floats  # (n,) noise known beforehand, in the unit output before its warp
    nugget: float  # as a share of the variance
    profiled: bool  # the variance takes its best value, which has a closed form
    repeats: list[Indices]  # groups of rows that are held out together
    latents: Latents  # the last of `inputs` are its features

    @property
    def observations(self) -> int:
        """The rows of K."""
        return len(self.known_variance)

    @property
    def differentiated(self) -> float:
        """The share of the varying inputs that have derivatives."""
        return 0.0

    def at(self, vector: Floats) -> "Evaluation | None":
        """None where K cannot be factorised."""
        try:
            return Evaluation(self, Parameters(vector, len(self.latents)))
        except np.linalg.LinAlgError:
            return None


@dataclass(frozen=True)
class Expansion:
    """The likelihood to second order about a point, and the leave-one-out errors to first."""

    parameters: Parameters
    value: float
    gradient: Floats  # (p,)
    information: Floats  # (p, p)
    errors: Floats  # (n,) of z, each row predicted from the others
    variances: Floats  # (n,) that the model claims for them
    error_gradients: Floats  # (n, p)
    log_slope: Floats  # (n,) of the output's warp
    trend_volume: float  # log |H' H| / 2, which the restricted likelihood leaves out


class Evaluation:
    """The likelihood at one point. It holds two n x n matrices, so it should not be kept."""

    def __init__(self, likelihood: Likelihood, parameters: Parameters) -> None:
        self.likelihood, self.parameters = likelihood, parameters.copy()
        self.inputs = likelihood.inputs.warp(parameters.input_warps)
        self.output = likelihood.output.warp(parameters.output_warp[None])
        self.inverse_scales, centred = np.exp(-parameters.log_scales), self.inputs.values - 0.5
        self.points, self.basis = centred * self.inverse_scales, likelihood.basis.at(centred)
        self.features = likelihood.inputs.rising[
            :, parameters.inputs - len(likelihood.latents.features) :
        ]
        if parameters.coordinates.any():
            latent = self.features @ likelihood.latents.loadings(parameters.coordinates)
            self.points = np.hstack([self.points, latent])
        z, log_slope = self.output.values[:, 0] + likelihood.offset, self.output.log_slope[:, 0]
        self.known = likelihood.known_variance * np.exp(2 * log_slope - parameters.log_variance)
        self._solve(z, self.known + (likelihood.nugget + exp(parameters.log_noise)))

    def _solve(self, z: Floats, diagonal: Floats) -> None:
        self.gram = gram(self.likelihood.kernel, self.points)
        self._factorise(self.gram.matrix, diagonal, z, self.output.log_slope[:, 0])

    def _factorise(self, matrix: Floats, diagonal: Floats, z: Floats, log_slope: Floats) -> None:
        matrix.flat[:: len(z) + 1] += diagonal
        factor = Factor.of(matrix, self.basis)
        if factor is None:
            raise np.linalg.LinAlgError
        self.factor = factor
        self.alpha, self.coefficients, misfit = factor.solve(z)
        self.residual = z - self.basis @ self.coefficients

        self.freedom = len(z) - self.basis.shape[1]
        if self.likelihood.profiled:
            self.parameters.log_variance = log(max(misfit / self.freedom, LEAST_VARIANCE))
        self.variance = exp(self.parameters.log_variance)
        self.value = factor.neg_log_likelihood(self.basis, misfit, self.variance, log_slope)

    def expand(self) -> Expansion:
        """Work out the derivatives. This overwrites the matrices, so it can be done only once."""
        columns = self.likelihood.basis.columns
        trend = self.factor.trend_precision()
        precision = self.factor.into_precision(trend)
        traces, pushes = self._covariance_derivatives(precision)
        shifts = self.parameters.filled(0.0, len(pushes))  # the derivatives of z - H beta
        shifts.output_warp = self.output.motion[:, 0]
        shifts.input_warps[:, columns] = -self.inputs.motion[:, columns] * self.coefficients[1:]

        by_misfit = self.alpha @ (shifts.array - pushes / 2) / self.variance
        gradient = self.parameters.naming(traces / 2 + by_misfit)
        gradient.output_warp -= self.freedom * self.output.log_slope_motion.sum() / len(pushes)
        if len(columns):  # a warp also changes the trend's basis, and so both its determinants
            by_basis = trend @ self.factor.unmix.T - np.linalg.pinv(self.basis).T
            moved = self.inputs.motion.T[columns]
            gradient.input_warps[columns] += np.vecdot(by_basis.T[1:], moved)

        effects = shifts.array - pushes
        responses = blas.dsymm(1.0, precision, effects, lower=True)  # the derivatives of alpha
        groups, volume = self.likelihood.repeats, log_volume(self.basis)
        return self._expansion(gradient, effects, responses, precision, groups, volume)

    def _expansion(
        self,
        gradient: Parameters,
        effects: Floats,
        responses: Floats,
        precision: Floats,
        groups: list[Indices],
        trend_volume: float,
    ) -> Expansion:
        """With the held-out errors of the values, which are K's first rows, by these groups."""
        held_out, variances = closed_form_errors(
            np.column_stack([self.alpha, responses]),
            # A row that alone decides a slope of the trend has no precision at all.
            np.maximum(precision.diagonal(), 1e-30),
            groups,
            lambda group: precision[np.ix_(group, group)],
        )
        count = len(self.points)
        return Expansion(
            parameters=self.parameters,
            value=self.value,
            gradient=gradient.array,
            information=effects.T @ responses / self.variance,
            errors=held_out[:count, 0],
            variances=variances[:count] * self.variance,
            error_gradients=held_out[:count, 1:],
            log_slope=self.output.log_slope[:, 0],
            trend_volume=trend_volume,
        )

    def _covariance_derivatives(self, precision: Floats) -> tuple[Floats, Floats]:
        """tr(P dK) as (p,) and dK alpha as (n, p)."""
        d, rows = self.parameters.inputs, len(self.points)
        traces, pushes = self.parameters.filled(0.0), self.parameters.filled(0.0, rows)
        moves = np.stack([-self.points, np.zeros_like(self.points)], axis=1)
        moves[:, 1, :d] = self.inputs.motion * self.inverse_scales
        if self.parameters.coordinates.any():
            traces.coordinates, pushes.coordinates = self._latent_derivatives(precision)
        along_inputs, products = self.gram.derivatives(moves, precision.T, self.alpha)
        traces.log_scales, traces.input_warps = along_inputs[:, :d]
        pushes.log_scales, pushes.input_warps = products[..., :d].transpose(1, 0, 2)
        # The other three move only K's diagonal.
        noise = np.full(rows, exp(self.parameters.log_noise))
        by_warp = 2 * self.known * self.output.log_slope_motion[:, 0]
        diagonals = np.column_stack([-self.known, noise, by_warp])
        traces.log_variance, traces.log_noise, traces.output_warp = precision.diagonal() @ diagonals
        pushes.log_variance, pushes.log_noise, pushes.output_warp = diagonals.T * self.alpha
        # The variance scales all of K but the known noise.
        traces.log_variance += self.freedom
        pushes.log_variance += self.residual
        return traces.array, pushes.array

    def _latent_derivatives(self, precision: Floats) -> tuple[Floats, Floats]:
        """The same for the coordinates, each of which moves one level's runs along one axis."""
        latents, alpha, traces, pushes = self.likelihood.latents, self.alpha, [], []
        for axis, upper in enumerate(self.gram.slopes_along(slice(self.parameters.inputs, None))):
            moved, slopes = self.features[:, latents.placed[latents.axes == axis]], upper - upper.T
            upper *= precision.T
            traces.append(2 * (upper.sum(axis=1) - upper.sum(axis=0)) @ moved)
            pushes.append(moved * (slopes @ alpha)[:, None] - slopes @ (moved * alpha[:, None]))
        return np.concatenate(traces), np.hstack(pushes)
