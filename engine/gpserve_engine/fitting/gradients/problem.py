"""The search's problem, for runs that have gradients."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.fitting.gradients.likelihood import GradientLikelihood, GradientParameters
from gpserve_engine.fitting.optimise import Space
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.component import Hyperparameters
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.transforms import InputTransforms

FEWEST_SEARCH_RUNS = 40
MOST_SEARCH_ROWS = 1_000  # of K, even if that leaves fewer runs
LARGEST_LOG_NOISE = 20.0


class _Prior(NamedTuple):
    """Of a number for each input. They are alike, unless the runs say otherwise."""

    mean: float
    own_std: float
    shared_std: float


_LOG_NOISE = _Prior(-8.0, 3.0, 10.0)
_LOG_BIAS = _Prior(0.0, 0.15, 0.15)


@dataclass(frozen=True)
class GradientProblem(Problem):
    """Its runs have gradients only along inputs that vary, and are not categorical."""

    # The inputs (d,) that are known to have no effect, and are left out altogether. As data, so
    # many exact zeros would drag every parameter towards whatever makes a zero most probable.
    idle: Flags
    is_biased: bool = False  # each input's derivatives are off by a modest factor, which is fitted

    @cached_property
    def gradients(self) -> Floats:
        """Those (n, d) that are fitted; NaN for the rest."""
        return np.where(self.idle, np.nan, self.runs.known_gradients)

    @cached_property
    def inputs(self) -> UnitColumns:
        return self._scaled(self._columns * ~self.idle[self.owners])

    @cached_property
    def observations(self) -> int:
        return len(self.runs) + int(np.isfinite(self.gradients).sum())

    def runs_within(self, rows: int) -> int:
        each = self.observations / len(self.runs)
        return max(int(max(rows, min(FEWEST_SEARCH_RUNS * each, MOST_SEARCH_ROWS)) / each), 3)

    def start(self, kernel: Kernel) -> Parameters:
        parameters = super().start(kernel)
        self._named(parameters.array).log_gradient_noises = -5.0
        return parameters

    def likelihood(self, form: Form, rows: Indices, repeats: list[Indices]) -> GradientLikelihood:
        x, ranges = self.runs.x[rows], np.ptp(self.runs.x, axis=0)
        slope = self._given_output_transform.slope(self.runs.y[rows]) / self.output.width
        own = InputTransforms(self._transforms(self._input_names)).slope(x)
        tangents = np.hstack([own, self.features.slopes(x)]) * ranges[self.owners] * self.varying
        return GradientLikelihood(
            **vars(super().likelihood(form, rows, repeats)),
            gradients=self.gradients[rows] * ranges * slope[:, None],
            owners=self.owners,
            tangents=tangents / self.inputs.width,
        )

    def space(self, form: Form, rows: int) -> Space:
        space = super().space(form, rows * self.observations // len(self.runs))
        places, informed = self._named(np.arange(len(space.lower))), np.flatnonzero(self._informed)

        def free(block: NDArray[Any], bounds: tuple[float, float], prior: _Prior) -> None:
            fitted, (mean, own, shared) = block[informed], prior
            (space.lower[fitted], space.upper[fitted]), space.prior_mean[fitted] = bounds, mean
            covariance = own**2 * np.eye(len(fitted)) + shared**2
            space.prior_precision[np.ix_(fitted, fitted)] = np.linalg.inv(covariance)

        free(places.log_gradient_noises, (log(self._nugget) - 2, LARGEST_LOG_NOISE), _LOG_NOISE)
        if self.is_biased:
            free(places.log_gradient_biases, (-1, 1), _LOG_BIAS)
        return space

    def hyperparameters(self, form: Form, parameters: Parameters) -> Hyperparameters:
        named, inputs = self._named(parameters.array), len(self.idle)
        noise = np.exp(named.log_gradient_noises[:inputs])
        return replace(
            super().hyperparameters(form, parameters),
            gradient_noise=np.where(self._informed, noise, np.nan),
            gradient_bias=np.exp(named.log_gradient_biases[:inputs]) if self.is_biased else None,
        )

    @cached_property
    def _informed(self) -> Flags:
        return np.asarray(np.isfinite(self.gradients).any(axis=0))

    def _named(self, array: Floats | Indices) -> GradientParameters:
        return GradientParameters(array, len(self.latents))

    def _filled(self, value: float, *leading: int) -> GradientParameters:
        coordinates = len(self.latents)
        return GradientParameters.full(len(self.owners), value, *leading, coordinates=coordinates)
