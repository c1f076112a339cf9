"""The runs and the user's options, restated on unit coordinates for the search, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.bend import UnitColumns
from gpserve_engine.component import Component, Hyperparameters
from gpserve_engine.likelihood import NOISE, OUTPUT_BEND, VARIANCE, Likelihood, scales_and_bends
from gpserve_engine.optimise import Space
from gpserve_engine.options import FitOptions, TransformName, Trend
from gpserve_engine.posterior import NUGGET, Basis
from gpserve_engine.runs import Runs
from gpserve_engine.transforms import Transform, make_transform, transform_inputs

LOG_SCALE_RANGE = (-6.0, 9.0)  # length scales, in ranges of the input
LOG_VARIANCE_RANGE = (-60.0, 60.0)
LOG_NOISE_RANGE = (log(NUGGET) - 2, 7.0)
NO_NOISE = -200.0
LARGEST_BEND = 8.0  # or the plain log's, if that is more
NO_EFFECT = 1e60  # the length scale of a constant input
CFG = dict(bend_sd=1.0, out_sd=2.0, scale_sd=3.0, spread_sd=3.0, scale_mean=0.5)


@dataclass(frozen=True)
class Form:
    """The discrete choices of a candidate model."""

    kernel: str
    trend: Trend


@dataclass(frozen=True)
class Problem:
    runs: Runs
    options: FitOptions

    @cached_property
    def input_names(self) -> tuple[TransformName, ...]:
        """The transform that the user chose for each input; a bend goes on top of "none"."""
        chosen = self.options.input_transform
        if isinstance(chosen, tuple):
            return chosen
        return ("none" if chosen == "auto" else chosen,) * self.runs.x.shape[1]

    @cached_property
    def output_name(self) -> TransformName:
        return "none" if self.options.output_transform == "auto" else self.options.output_transform

    @cached_property
    def output_transform(self) -> Transform:
        return make_transform(self.output_name, self.runs.y, is_output=True)

    @cached_property
    def inputs(self) -> UnitColumns:
        return UnitColumns.of(transform_inputs(self._transforms(self.input_names), self.runs.x))

    @cached_property
    def output(self) -> UnitColumns:
        return UnitColumns.of(self.output_transform.forward(self.runs.y)[:, None])

    @cached_property
    def varying(self) -> Flags:
        return self.inputs.upper > self.inputs.lower

    @property
    def may_bend_inputs(self) -> bool:
        """Numbers that the user gave are in their own units, so no transform may change these."""
        given = self.options
        scales = (given.length_scales, given.initial_length_scales, given.length_scale_bounds)
        return given.input_transform == "auto" and not any(scales)

    @property
    def may_bend_output(self) -> bool:
        given = self.options
        sized = given.variance or given.nugget or self.fixed_noise or given.trend == "zero"
        return given.output_transform == "auto" and not sized

    @property
    def fixed_noise(self) -> float:
        return 0.0 if isinstance(self.options.noise, str) else self.options.noise

    @property
    def fits_noise(self) -> bool:
        return self.options.noise in ("auto", "fit")

    def likelihood(self, form: Form) -> Likelihood:
        given, width = self.options, float(self.output.width[0])
        known = (self.runs.known_noise * self.output_transform.slope(self.runs.y) / width) ** 2
        known += (self.fixed_noise / width) ** 2 + (given.nugget or 0.0) / width / width
        return Likelihood(
            kernel=form.kernel,
            basis=Basis.of(form.trend, self.inputs.rising),
            inputs=self.inputs,
            output=self.output,
            offset=float(self.output.lower[0]) / width if form.trend == "zero" else -0.5,
            known_variance=np.minimum(known, 1e30),
            nugget=NUGGET if given.nugget is None else 0.0,
            profiled=given.variance is None and not known.any(),
        )

    def space(self, *, noisy: bool, bent: bool, centre: Floats, prior: bool) -> Space:
        """The parameters' bounds, with the bends free if `bent`, and else fixed as in `centre`."""
        given, count = self.options, len(self.varying)
        bounds = np.array([centre, centre])
        scales, bends = bounds[:, :count], bounds[:, count:VARIANCE]
        scales[...] = np.array(LOG_SCALE_RANGE)[:, None]
        if given.length_scale_bounds:
            scales[...] = np.log(np.array(given.length_scale_bounds)[:, None] / self.inputs.width)
        if given.length_scales:
            scales[...] = np.log(given.length_scales / self.inputs.width)
        scales[0, ~self.varying] = scales[1, ~self.varying]
        if bent and self.may_bend_inputs:
            distinct = np.array([len(np.unique(column)) > 2 for column in self.runs.x.T])
            limit = np.maximum(LARGEST_BEND, np.abs(self.inputs.plain_log()))
            bends[:, distinct] = np.outer([-1, 1], limit[distinct])
        if bent and self.may_bend_output:
            limit = max(LARGEST_BEND, abs(self.output.plain_log()[0]))
            bounds[:, OUTPUT_BEND] = -limit, limit
        bounds[:, VARIANCE] = LOG_VARIANCE_RANGE
        if given.variance:
            bounds[:, VARIANCE] = log(given.variance) - 2 * log(self.output.width[0])
        bounds[:, NOISE] = LOG_NOISE_RANGE if noisy else NO_NOISE

        mean, precision = centre.copy(), np.zeros((len(centre), len(centre)))
        if prior:
            active = np.flatnonzero(self.varying)
            mean[:count] = CFG["scale_mean"] + log(max(len(active), 1)) / 2
            covariance = CFG["spread_sd"] ** 2 * np.eye(len(active)) + CFG["scale_sd"] ** 2
            precision[np.ix_(active, active)] = np.linalg.inv(covariance)
            precision[count + active, count + active] = CFG["bend_sd"] ** -2
            precision[OUTPUT_BEND, OUTPUT_BEND] = CFG["out_sd"] ** -2
        return Space(bounds[0], bounds[1], mean, precision)

    def start(self, *, logs: bool = False) -> Floats:
        """Parameters from which to search: with no transforms, or with plain logs where allowed."""
        parameters = np.zeros(2 * len(self.varying) + 3)
        scales, bends = scales_and_bends(parameters)
        scales[:] = log(max(self.varying.sum(), 1)) / 2 - 0.5
        if given := self.options.initial_length_scales or self.options.length_scales:
            scales[:] = np.log(given / self.inputs.width)
        if logs and self.may_bend_inputs:
            bends[:] = self.inputs.plain_log()
        if logs and self.may_bend_output:
            parameters[OUTPUT_BEND] = self.output.plain_log()[0]
        parameters[VARIANCE], parameters[NOISE] = -2.0, -7.0
        return parameters

    def component(self, form: Form, parameters: Floats) -> Component:
        """Put the parameters in the user's units, and condition on the runs."""
        given, (log_scales, bends) = self.options, scales_and_bends(parameters)
        names, widths = zip(*map(self.inputs.transform, range(len(bends)), bends), strict=True)
        output, width = self.output.transform(0, parameters[OUTPUT_BEND])
        variance = given.variance or exp(parameters[VARIANCE]) * width**2
        fitted_noise = parameters[NOISE] > LOG_NOISE_RANGE[0]
        length_scales = np.where(self.varying, np.exp(log_scales) * widths, NO_EFFECT)
        if given.length_scale_bounds:
            length_scales = np.clip(length_scales, *given.length_scale_bounds)
        hyper = Hyperparameters(
            kernel=form.kernel,
            trend=form.trend,
            input_transforms=self._transforms(names if self.may_bend_inputs else self.input_names),
            output_transform=make_transform(
                output if self.may_bend_output else self.output_name, self.runs.y, is_output=True
            ),
            length_scales=np.array(given.length_scales or length_scales, dtype=float),
            variance=variance,
            noise=(exp(parameters[NOISE]) * variance) ** 0.5 if fitted_noise else self.fixed_noise,
            nugget=NUGGET * variance if given.nugget is None else given.nugget,
        )
        initial = np.exp(scales_and_bends(self.start())[0]) * widths
        return replace(Component.condition(hyper, self.runs), initial_length_scales=initial)

    def _transforms(self, names: tuple[TransformName, ...]) -> tuple[Transform, ...]:
        pairs = zip(names, self.runs.x.T, strict=True)
        return tuple(make_transform(name, column, is_output=False) for name, column in pairs)
