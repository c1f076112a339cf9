"""The search's problem, for runs that have gradients."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.fitting.gradients.likelihood import GradientLikelihood, GradientParameters
from gpserve_engine.fitting.optimise import Space
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.problem import NO_NOISE, Form, Problem
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.component import Hyperparameters
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.transforms import InputTransforms

FEWEST_SEARCH_RUNS = 40
MOST_SEARCH_ROWS = 1_000  # of K, even if that leaves fewer runs

# The prior of the log of the gradients' noise. The inputs' are alike, unless the runs say not.
LOG_NOISE_MEAN = -8.0
OWN_NOISE_STD = 3.0
SHARED_NOISE_STD = 10.0
LARGEST_LOG_NOISE = 20.0


@dataclass(frozen=True)
class GradientProblem(Problem):
    """Its runs have gradients only along inputs that vary, and are not categorical."""

    # The inputs (d,) that are known to have no effect, and are left out altogether. As data, so
    # many exact zeros would drag every parameter towards whatever makes a zero most probable.
    idle: Flags

    @cached_property
    def gradients(self) -> Floats:
        """Those (n, d) that are fitted; NaN for the rest."""
        return np.where(self.idle, np.nan, self.runs.known_gradients)

    @cached_property
    def inputs(self) -> UnitColumns:
        return UnitColumns.of(self._columns * ~self.idle[self.owners])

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
        places = self._named(np.arange(len(space.lower))).log_gradient_noises
        space.lower[places] = space.upper[places] = NO_NOISE
        fitted = places[np.flatnonzero(self._informed)]
        space.lower[fitted], space.upper[fitted] = log(self._nugget) - 2, LARGEST_LOG_NOISE
        space.prior_mean[fitted] = LOG_NOISE_MEAN
        covariance = OWN_NOISE_STD**2 * np.eye(len(fitted)) + SHARED_NOISE_STD**2
        space.prior_precision[np.ix_(fitted, fitted)] = np.linalg.inv(covariance)
        return space

    def hyperparameters(self, form: Form, parameters: Parameters) -> Hyperparameters:
        noise = np.exp(self._named(parameters.array).log_gradient_noises[: len(self.idle)])
        hyper = super().hyperparameters(form, parameters)
        return replace(hyper, gradient_noise=np.where(self._informed, noise, np.nan))

    @cached_property
    def _informed(self) -> Flags:
        return np.asarray(np.isfinite(self.gradients).any(axis=0))

    def _named(self, array: Floats | Indices) -> GradientParameters:
        return GradientParameters(array, len(self.latents))

    def _filled(self, value: float, *leading: int) -> GradientParameters:
        coordinates = len(self.latents)
        return GradientParameters.full(len(self.owners), value, *leading, coordinates=coordinates)
