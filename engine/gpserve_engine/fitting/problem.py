"""The runs and the user's options, restated on unit coordinates for the search, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.likelihood import (
    LEAST_VARIANCE,
    NOISE,
    OUTPUT_BEND,
    VARIANCE,
    Likelihood,
    scales_and_bends,
)
from gpserve_engine.fitting.optimise import Space
from gpserve_engine.fitting.options import FitOptions, TransformName, Trend
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.posterior import NUGGET, Basis
from gpserve_engine.gp.transforms import Transform, make_transform, transform_inputs

LOG_SCALE_RANGE = (-8.0, 9.0)  # length scales, in ranges of the input
LOG_VARIANCE_RANGE = (log(LEAST_VARIANCE), 100.0)
LOG_NOISE_RANGE = (log(NUGGET) - 2, 7.0)
NO_NOISE = -200.0
LARGEST_BEND = 8.0  # or the plain log's, if that is more
RESOLUTION = 1e-12  # the least share of a number that double precision can usefully resolve
NO_EFFECT = 1e60  # the length scale of a constant input

# The prior's standard deviations. It is weak, and matters only with few rows a parameter.
SHARED_SCALE_STD = 2.0
OWN_SCALE_STD = 2.0
INPUT_BEND_STD = 1.0
OUTPUT_BEND_STD = 2.0


@dataclass(frozen=True)
class Form:
    """The discrete choices of a candidate model."""

    kernel: str
    trend: Trend
    noisy: bool  # the noise is fitted
    logs: bool = False  # the transforms start as plain logs wherever the values have one sign
    bent: bool = False  # the transforms are then fitted


@dataclass(frozen=True)
class Problem:
    runs: Runs
    options: FitOptions

    @cached_property
    def inputs(self) -> UnitColumns:
        """The inputs after any transform that the user chose. Bends go on top of "none" only."""
        return UnitColumns.of(transform_inputs(self._transforms(self._input_names), self.runs.x))

    @cached_property
    def output(self) -> UnitColumns:
        return UnitColumns.of(self._given_output_transform.forward(self.runs.y)[:, None])

    @cached_property
    def varying(self) -> Flags:
        return self.inputs.upper > self.inputs.lower

    @cached_property
    def bendable(self) -> Flags:
        """Which parameters are bends that the search may change.

        Numbers that the user gave are in their own units, so a transform must not change those.
        """
        given, flags = self.options, np.zeros(2 * len(self.varying) + 3, dtype=bool)
        scales = (given.length_scales, given.initial_length_scales, given.length_scale_bounds)
        if given.input_transform == "auto" and not any(scales):
            flags[len(self.varying) : VARIANCE] = [_has_middle(each) for each in self.runs.x.T]
        sized = given.variance or given.nugget or self._given_noise or given.trend == "zero"
        if given.output_transform == "auto" and not sized:
            flags[OUTPUT_BEND] = _has_middle(self.runs.y)
        return flags

    @cached_property
    def plain_logs(self) -> Floats:
        """Parameters that are 0 but for the bends that make plain logs."""
        parameters = np.zeros(len(self.bendable))
        scales_and_bends(parameters)[1] = self.inputs.plain_log()
        parameters[OUTPUT_BEND] = self.output.plain_log()[0]
        return parameters * self.bendable

    @property
    def automatic(self) -> bool:
        """If the user chose the kernel and the transforms, the fit is plain maximum likelihood."""
        return self.options.kernel == "auto" or bool(self.bendable.any())

    def start(self) -> Floats:
        """Parameters from which to search."""
        parameters = np.zeros(len(self.bendable))
        scales, _ = scales_and_bends(parameters)
        scales[:] = self._typical_log_distance - 0.5
        if given := self.options.initial_length_scales or self.options.length_scales:
            scales[:] = np.log(given) - np.log(self.inputs.width)
        parameters[VARIANCE], parameters[NOISE] = -2.0, -7.0
        return parameters

    def likelihood(self, form: Form, rows: Indices, repeats: list[Indices]) -> Likelihood:
        given, width = self.options, float(self.output.width[0])
        known = self.runs.known_noise * self._given_output_transform.slope(self.runs.y)
        known = np.hypot(known[rows], np.hypot(self._given_noise, (given.nugget or 0.0) ** 0.5))
        inputs = self.inputs.take(rows)
        return Likelihood(
            kernel=form.kernel,
            basis=Basis.of(form.trend, inputs.rising),
            inputs=inputs,
            output=self.output.take(rows),
            offset=float(self.output.lower[0]) / width if form.trend == "zero" else -0.5,
            known_variance=(np.minimum(known, 1e15 * width) / width) ** 2,
            nugget=NUGGET if given.nugget is None else 0.0,
            profiled=given.variance is None and not known.any(),
            repeats=repeats,
        )

    def space(self, form: Form, rows: int) -> Space:
        """The parameters' bounds and prior, for a fit to this many rows."""
        given, centre = self.options, self.plain_logs * form.logs
        bounds = np.array(self._bend_limits if form.bent else [centre, centre])
        scales = bounds[:, : len(self.varying)]
        scales[...] = np.array(LOG_SCALE_RANGE)[:, None]
        if limits := given.length_scale_bounds:
            scales[...] = np.log(limits)[:, None] - np.log(self.inputs.width)
            scales[0] = np.maximum(scales[0], log(RESOLUTION))
        if given.length_scales:
            scales[...] = np.log(given.length_scales) - np.log(self.inputs.width)
        scales[:, ~self.varying] = 0
        bounds[:, VARIANCE] = LOG_VARIANCE_RANGE
        if given.variance:
            bounds[:, VARIANCE] = log(given.variance) - 2 * log(self.output.width[0])
        bounds[:, NOISE] = LOG_NOISE_RANGE if form.noisy else NO_NOISE

        centre[: len(self.varying)] = self._typical_log_distance + 0.5
        # With as many parameters as rows the likelihood has sharp false peaks: hold on tighter.
        crowding = (self.varying.sum() * (1 + form.bent) + 2) / rows
        return Space(bounds[0], bounds[1], centre, self._prior_precision * (1 + 4 * crowding**2))

    def output_transform(self, parameters: Floats) -> tuple[Transform, float]:
        """The output's transform in the user's units, and its range over the data."""
        name, width = self.output.transform(0, parameters[OUTPUT_BEND])
        if name == "none":
            return self._given_output_transform, width
        return make_transform(name, self.runs.y, is_output=True), width

    def component(self, form: Form, parameters: Floats) -> Component:
        """Put the parameters in the user's units, and condition on the runs."""
        given, (log_scales, bends) = self.options, scales_and_bends(parameters)
        names, widths = zip(*map(self.inputs.transform, range(len(bends)), bends), strict=True)
        output_transform, width = self.output_transform(parameters)
        variance = given.variance or exp(parameters[VARIANCE]) * width**2
        noise = (exp(parameters[NOISE]) * variance) ** 0.5
        length_scales = np.where(self.varying, np.exp(log_scales) * widths, NO_EFFECT)
        if given.length_scale_bounds:
            length_scales = np.clip(length_scales, *given.length_scale_bounds)
        hyperparameters = Hyperparameters(
            kernel=form.kernel,
            trend=form.trend,
            input_transforms=self._transforms(names if bends.any() else self._input_names),
            output_transform=output_transform,
            length_scales=np.array(given.length_scales or length_scales, dtype=float),
            variance=variance,
            noise=noise if form.noisy else self._given_noise,
            nugget=NUGGET * variance if given.nugget is None else given.nugget,
        )
        initial = np.exp(scales_and_bends(self.start())[0]) * widths
        component = Component.condition(hyperparameters, self.runs)
        return replace(component, initial_length_scales=initial)

    @cached_property
    def _bend_limits(self) -> Floats:
        """(2, p). A plain log is always within them, since 0 is a natural bound."""
        limits = np.outer([-LARGEST_BEND, LARGEST_BEND], np.ones(len(self.bendable)))
        safe = np.clip(self.inputs.safe_bends(), -LARGEST_BEND, LARGEST_BEND)
        limits[:, len(self.varying) : VARIANCE] = safe
        widened = [np.minimum(limits[0], self.plain_logs), np.maximum(limits[1], self.plain_logs)]
        return np.where(self.bendable, widened, 0.0)

    @cached_property
    def _prior_precision(self) -> Floats:
        precision = np.diag(self.bendable / INPUT_BEND_STD**2)
        precision[OUTPUT_BEND, OUTPUT_BEND] = OUTPUT_BEND_STD**-2
        scales = np.flatnonzero(self.varying)
        covariance = OWN_SCALE_STD**2 * np.eye(len(scales)) + SHARED_SCALE_STD**2
        precision[np.ix_(scales, scales)] = np.linalg.inv(covariance)
        return precision * self.automatic

    @property
    def _typical_log_distance(self) -> float:
        return log(self.varying.sum()) / 2

    @property
    def _given_noise(self) -> float:
        return 0.0 if isinstance(self.options.noise, str) else self.options.noise

    @property
    def _input_names(self) -> tuple[TransformName, ...]:
        chosen = self.options.input_transform
        if isinstance(chosen, tuple):
            return chosen
        return tuple("none" if chosen == "auto" else chosen for _ in self.runs.x.T)

    @cached_property
    def _given_output_transform(self) -> Transform:
        chosen = self.options.output_transform
        return make_transform("none" if chosen == "auto" else chosen, self.runs.y, is_output=True)

    def _transforms(self, names: tuple[TransformName, ...]) -> tuple[Transform, ...]:
        pairs = zip(names, self.runs.x.T, strict=True)
        return tuple(make_transform(name, column, is_output=False) for name, column in pairs)


def _has_middle(values: Floats) -> bool:
    """A bend moves only what lies between the extremes, and needs digits to do it with."""
    lower, upper = values.min(), values.max()
    resolved = upper - lower > 1e-11 * max(abs(lower), abs(upper))
    return bool(resolved and ((lower < values) & (values < upper)).any())
