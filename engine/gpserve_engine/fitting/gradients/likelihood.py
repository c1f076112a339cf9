"""The likelihood of values and derivatives together, with its gradient and average information.

Rows of K are scaled by their prior stds, which depend on the parameters. Every derivative here is
taken with those scales held fixed, so it is that of the density of the data as they were given.
"""

from dataclasses import dataclass
from math import exp
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.fitting.likelihood import Evaluation, Expansion, Likelihood
from gpserve_engine.fitting.parameters import Block, Parameters
from gpserve_engine.gp.enhanced_gram import Deformations, EnhancedGram
from gpserve_engine.gp.linalg import mirrored
from gpserve_engine.gp.partials import Partials
from gpserve_engine.gp.posterior import log_volume


class GradientParameters(Parameters):
    coordinates = Block(lambda d: slice(2 * d + 3, -2 * d))
    log_gradient_biases = Block(lambda d: slice(-2 * d, -d))  # the factor that they are off by
    # The variance of the error in each input's derivatives, over their prior variance.
    log_gradient_noises = Block(lambda d: slice(-d, None))

    def __init__(self, array: NDArray[Any], coordinates: int = 0) -> None:
        self.array, self.inputs = array, (array.shape[-1] - coordinates - 3) // 4

    @classmethod
    def full(cls, inputs: int, value: float, *leading: int, coordinates: int = 0) -> Self:
        return cls(np.full((*leading, 4 * inputs + 3 + coordinates), value), coordinates)


@dataclass(frozen=True)
class GradientLikelihood(Likelihood):
    gradients: Floats  # (n, d) of the unit output along the inputs; NaN where unknown
    owners: Indices  # the input of each column of `inputs`
    tangents: Floats  # (n, columns) how fast each column moves with its input

    @property
    def observations(self) -> int:
        return len(self.gradients) + int(np.isfinite(self.gradients).sum())

    @property
    def differentiated(self) -> float:
        varying = np.unique(self.owners[self.inputs.upper > self.inputs.lower])
        return float(np.isfinite(self.gradients[:, varying]).any(axis=0).mean())

    def at(self, vector: Floats) -> "GradientEvaluation | None":
        try:
            return GradientEvaluation(self, GradientParameters(vector, len(self.latents)))
        except np.linalg.LinAlgError:
            return None


class GradientEvaluation(Evaluation):
    likelihood: GradientLikelihood
    parameters: GradientParameters

    def _solve(self, z: Floats, diagonal: Floats) -> None:
        likelihood, parameters = self.likelihood, self.parameters
        self.partials = partials = self._partials()
        log_slope = self.output.log_slope[partials.run_of_row, 0]
        slopes = partials.observed(likelihood.gradients * np.exp(self.output.log_slope))
        log_biases = parameters.log_gradient_biases[partials.inputs]
        self.z = np.append(z, slopes * np.exp(-log_biases))
        scales = np.pad(1 / self.inverse_scales, (0, len(partials.owners) - parameters.inputs))
        self.basis = partials.design(self.basis, likelihood.basis.columns, scales)
        self.gradient_noise = np.exp(parameters.log_gradient_noises)[partials.inputs]

        self.enhanced = EnhancedGram(likelihood.kernel, self.points, partials)
        diagonal = np.append(diagonal, self.gradient_noise + likelihood.nugget)
        self._factorise(self.enhanced.matrix, diagonal, self.z, log_slope)
        # The trend's prior is flat in unit coordinates, whatever the scale of K's rows.
        self.value += log_volume(self.basis) + float(np.sum(np.log(partials.stds) + log_biases))

    def _partials(self) -> Partials:
        likelihood, extra = self.likelihood, self.points.shape[1] - self.parameters.inputs
        tangents = likelihood.tangents * np.exp(self.inputs.log_slope) * self.inverse_scales
        # No derivative moves a latent axis, so it does not matter whose they are said to be.
        owners, tangents = (
            np.pad(likelihood.owners, (0, extra)),
            np.pad(tangents, [(0, 0), (0, extra)]),
        )
        return Partials.of(likelihood.kernel, np.isfinite(likelihood.gradients), owners, tangents)

    def expand(self) -> Expansion:
        partials, count = self.partials, len(self.points)
        trend = self.factor.trend_precision()
        precision = mirrored(self.factor.into_precision(trend).T)
        traces, pushes = self._covariance_derivatives(precision)

        shifts = self.parameters.filled(0.0, len(pushes))  # the derivatives of z - H beta
        slope_motion = self.output.log_slope_motion[partials.run_of_row, 0]
        shifts.output_warp = np.append(self.output.motion, (self.z * slope_motion)[count:])
        derivatives = count + np.arange(len(partials))
        shifts.log_gradient_biases[derivatives, partials.inputs] = -self.z[count:]
        columns = self.likelihood.basis.columns
        stretched = self.basis[count:, 1:] * self.inputs.log_slope_motion[partials.runs][:, columns]
        moved = np.vstack([self.inputs.motion[:, columns], stretched])  # H, by the warps
        shifts.input_warps[:, columns] = -moved * self.coefficients[1:]

        by_misfit = self.alpha @ (shifts.array - pushes / 2) / self.variance
        gradient = self.parameters.naming(traces / 2 + by_misfit)
        gradient.output_warp -= self.freedom * slope_motion.mean()
        gradient.log_gradient_biases += np.bincount(partials.inputs, None, self.parameters.inputs)
        gradient.input_warps[columns] += np.vecdot((self.factor.unmix @ trend.T)[1:], moved.T)

        effects, groups = shifts.array - pushes, partials.whole_runs(self.likelihood.repeats)
        return self._expansion(gradient, effects, precision @ effects, precision, groups, 0.0)

    def _covariance_derivatives(self, precision: Floats) -> tuple[Floats, Floats]:
        partials, count = self.partials, len(self.points)
        changes = self._deformations()
        places = self.parameters.naming(np.arange(len(self.parameters.array)))
        deforming = np.concatenate([places.log_scales, places.input_warps, places.coordinates])
        deforming = deforming[: len(changes.axes)]

        # What moves K's diagonal. The noise of a derivative is in proportion to its prior variance.
        diagonals = self.parameters.filled(0.0, len(precision))
        diagonals.log_variance[:count] = -self.known
        diagonals.log_noise[:count] = exp(self.parameters.log_noise)
        diagonals.output_warp[:count] = 2 * self.known * self.output.log_slope_motion[:, 0]
        diagonals.log_gradient_noises[count + np.arange(len(partials)), partials.inputs] = (
            self.gradient_noise
        )
        shares = np.square(partials.directions[:, partials.runs].T)
        shares *= partials.inputs[:, None] == partials.owners
        shares /= shares.sum(axis=1, keepdims=True)
        growth = 2 * shares[:, changes.axes] * changes.stretches.T[partials.runs]
        noise = self.gradient_noise + self.likelihood.nugget
        diagonals.array[count:, deforming] = noise[:, None] * growth

        traces = self.parameters.naming(precision.diagonal() @ diagonals.array)
        pushes = self.parameters.naming(self.alpha[:, None] * diagonals.array)
        along_axes, products = self.enhanced.derivatives(changes, precision, self.alpha)
        traces.array[deforming] += along_axes
        pushes.array[:, deforming] += products
        traces.log_variance += self.freedom
        pushes.log_variance += self.residual
        return traces.array, pushes.array

    def _deformations(self) -> Deformations:
        """By the length scales, the warps, and any latent coordinates."""
        d, latents = self.parameters.inputs, self.likelihood.latents
        own = self.points[:, :d]
        axes = [np.arange(d), np.arange(d)]
        moves = [-own, self.inputs.motion * self.inverse_scales]
        stretches = [np.full_like(own, -1), self.inputs.log_slope_motion]
        if self.parameters.coordinates.any():
            axes.append(d + latents.axes)
            moves.append(self.features[:, latents.placed])
            stretches.append(np.zeros_like(moves[-1]))
        return Deformations(
            np.concatenate(axes), np.hstack(moves).T.copy(), np.hstack(stretches).T.copy()
        )
