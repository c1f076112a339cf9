"""The runs and the user's options, restated on unit coordinates for the search, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.latent import Latents, embed
from gpserve_engine.fitting.likelihood import LEAST_VARIANCE, Likelihood
from gpserve_engine.fitting.optimise import Space
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.warps import UnitColumns
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.embedding import Features
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.posterior import NUGGET, Basis, Trend, least_nugget
from gpserve_engine.gp.transforms import Transform, TransformName, make_transform, transform_inputs

LOG_VARIANCE_RANGE = (log(LEAST_VARIANCE), 100.0)
LARGEST_LOG_NOISE = 7.0
NO_NOISE = -200.0
LARGEST_WARP = 8.0  # or the plain log's, if that is more
RESOLUTION = 1e-12  # the least share of a number that double precision can usefully resolve
LEAST_SPAN = 1e-3  # of a sine's range, beside that of its angle's other sine
NO_EFFECT = 1e60  # the length scale of a constant input

# The prior's standard deviations. It is weak, and matters only with few rows a parameter.
INPUT_WARP_STD = 1.0
OUTPUT_WARP_STD = 2.0
FEATURE_STD = 0.7  # of a feature's log length scale, about that of its input
COORDINATE_STD = 1.0  # in length scales
LARGEST_COORDINATE = 30.0


@dataclass(frozen=True)
class Form:
    """The discrete choices of a candidate model."""

    kernel: Kernel
    trend: Trend
    noisy: bool  # the noise is fitted
    logs: bool = False  # the transforms start as plain logs wherever the values have one sign
    warped: bool = False  # the transforms are then fitted
    latent_axes: int = 0  # for the levels of each categorical input


@dataclass(frozen=True)
class Problem:
    runs: Runs
    options: FitOptions

    @cached_property
    def features(self) -> Features:
        return Features.of(self.runs.types)

    @cached_property
    def owners(self) -> Indices:
        """The input that each column of `inputs` belongs to."""
        return np.append(np.arange(len(self.runs.types)), self.features.inputs)

    @property
    def observations(self) -> int:
        """The rows of K."""
        return len(self.runs)

    def runs_within(self, rows: int) -> int:
        """How many of the runs make a K of about this many rows."""
        return rows

    @cached_property
    def inputs(self) -> UnitColumns:
        return self._scaled(self._columns)

    @property
    def _columns(self) -> Floats:
        """The inputs after any transform that the user chose, and then the features.

        Warps go on top of "none" only.
        """
        x = self.runs.x
        own = transform_inputs(self._transforms(self._input_names), x) * self.runs.ordered
        return np.hstack([own, self.features.at(x)])

    def _scaled(self, columns: Floats) -> UnitColumns:
        own, features = np.hsplit(columns, [len(self.runs.types)])
        corners = np.hstack([own[[0, 0]], self.features.box(features)])
        return UnitColumns.of(np.vstack([columns, corners])).take(np.arange(len(columns)))

    @property
    def can_slope(self) -> bool:
        """Whether the runs settle a linear trend in the features, even with one held out.

        It would be enormous along a sine that hardly varies, and unknown at a level's only run.
        """
        is_flat = self.varying & (np.ptp(self.inputs.rising, axis=0) < LEAST_SPAN)
        levels = self.features.at(self.runs.x).T[self.features.levels >= 0] > 0
        return not is_flat.any() and all(len(set(self.runs.groups[each])) > 1 for each in levels)

    @cached_property
    def latents(self) -> Latents:
        is_free = self.automatic and not self.options.has_scales
        return Latents.of(self.features, self.varying[len(self.runs.types) :] & is_free)

    @cached_property
    def dimensions(self) -> int:
        """How many inputs vary, however many features they have."""
        return len(np.unique(self.owners[self.varying]))

    @cached_property
    def output(self) -> UnitColumns:
        return UnitColumns.of(self._given_output_transform.forward(self.runs.y)[:, None])

    @cached_property
    def varying(self) -> Flags:
        return self.inputs.upper > self.inputs.lower

    @cached_property
    def warpable(self) -> Parameters:
        """Flags for the warps that the search may change.

        Numbers that the user gave are in their own units, so a transform must not change those.
        """
        flags = self._filled(False)
        flags.input_warps, flags.output_warp = self._can_warp
        return flags

    @cached_property
    def _can_warp(self) -> tuple[Flags, bool]:
        given, inputs = self.options, np.zeros(len(self.owners), dtype=bool)
        if given.input_transform == "auto" and not self.options.has_scales:
            inputs[: len(self.runs.ordered)] = self.runs.ordered & list(
                map(_has_middle, self.runs.x.T)
            )
        sized = given.variance or given.nugget or self._given_noise or given.trend == "zero"
        return inputs, given.output_transform == "auto" and not sized and _has_middle(self.runs.y)

    @property
    def can_warp(self) -> bool:
        inputs, output = self._can_warp
        return output or bool(inputs.any())

    @cached_property
    def plain_logs(self) -> Floats:
        """A vector (p,) that is 0 but for the warps that make plain logs."""
        parameters = self._filled(0.0)
        parameters.input_warps = self.inputs.plain_log()
        parameters.output_warp = self.output.plain_log()[0]
        return np.asarray(parameters.array * self.warpable.array)

    @property
    def automatic(self) -> bool:
        """If the user chose the kernel and the transforms, the fit is plain maximum likelihood."""
        return self.options.kernel == "auto" or self.can_warp

    def start(self, kernel: Kernel) -> Parameters:
        """Parameters from which to search."""
        parameters = self._filled(0.0)
        parameters.log_scales = kernel.log_scale_start(self.dimensions)
        if given := self.options.initial_length_scales or self.options.length_scales:
            parameters.log_scales = np.log(given)[self.owners] - np.log(self.inputs.width)
        parameters.log_variance, parameters.log_noise = -2.0, -7.0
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
            nugget=self._nugget if given.nugget is None else least_nugget(self.observations),
            profiled=given.variance is None and not known.any(),
            repeats=repeats,
            latents=self.latents,
        )

    def space(self, form: Form, rows: int) -> Space:
        """The parameters' bounds and prior, for a fit to this many rows."""
        given, centre = self.options, self.warpable.naming(self.plain_logs * form.logs)
        bounds = centre.naming(np.array(self._warp_limits if form.warped else [centre.array] * 2))
        bounds.log_scales = np.array(form.kernel.log_scale_bounds)[:, None]
        if limits := given.length_scale_bounds:
            bounds.log_scales = np.log(limits)[:, None] - np.log(self.inputs.width)
            bounds.log_scales[0] = np.maximum(bounds.log_scales[0], log(RESOLUTION))
        if given.length_scales:
            bounds.log_scales = np.log(given.length_scales)[self.owners] - np.log(self.inputs.width)
        bounds.log_scales[:, ~self.varying] = 0
        bounds.log_variance = LOG_VARIANCE_RANGE
        if given.variance:
            bounds.log_variance = log(given.variance) - 2 * log(self.output.width[0])
        bounds.log_noise = (log(self._nugget) - 2, LARGEST_LOG_NOISE) if form.noisy else NO_NOISE
        is_used = self.latents.ranks < form.latent_axes
        bounds.coordinates = np.outer([-LARGEST_COORDINATE, LARGEST_COORDINATE], is_used)

        centre.log_scales, covariance = form.kernel.log_scale_prior(self.dimensions)
        owners = np.unique(self.owners[self.varying], return_inverse=True)[1]
        is_feature = np.flatnonzero(self.varying) >= len(self.runs.types)
        covariance = covariance[np.ix_(owners, owners)] + np.diag(FEATURE_STD**2 * is_feature)
        own = centre.naming(self.warpable.array / INPUT_WARP_STD**2)
        own.output_warp, own.coordinates = OUTPUT_WARP_STD**-2, COORDINATE_STD**-2
        scales = centre.naming(np.arange(len(own.array))).log_scales[self.varying]
        precision = np.diag(own.array)
        precision[np.ix_(scales, scales)] = np.linalg.inv(covariance)
        # With as many parameters as rows the likelihood has sharp false peaks: hold on tighter.
        crowding = (self.dimensions * (1 + form.warped) + 2) / rows
        lower, upper = bounds.array
        return Space(lower, upper, centre.array, precision * self.automatic * (1 + 4 * crowding**2))

    def output_transform(self, parameters: Parameters) -> tuple[Transform, float]:
        """The output's transform in the user's units, and its range over the data."""
        name, width = self.output.transform(0, float(parameters.output_warp))
        if name == "none":
            return self._given_output_transform, width
        return make_transform(name, self.runs.y, is_output=True), width

    def component(self, form: Form, parameters: Parameters) -> Component:
        """Put the parameters in the user's units, and condition on the runs."""
        warps = parameters.input_warps
        widths = [self.inputs.transform(*each)[1] for each in enumerate(warps)]
        initial = self._by_input(np.exp(self.start(form.kernel).log_scales) * widths)
        component = Component.condition(self.hyperparameters(form, parameters), self.runs)
        return replace(component, initial_length_scales=initial)

    def hyperparameters(self, form: Form, parameters: Parameters) -> Hyperparameters:
        given, warps, d = self.options, parameters.input_warps, len(self.runs.types)
        names, widths = zip(*map(self.inputs.transform, range(len(warps)), warps), strict=True)
        output_transform, width = self.output_transform(parameters)
        variance = given.variance or exp(parameters.log_variance) * width**2
        noise = (exp(parameters.log_noise) * variance) ** 0.5
        scales = np.where(self.varying, np.exp(parameters.log_scales) * widths, NO_EFFECT)
        if given.length_scale_bounds:
            scales = np.clip(scales, *given.length_scale_bounds)
        length_scales = np.array(given.length_scales or self._by_input(scales), dtype=float)
        embedding = None
        if self.features:
            latent = self.latents.loadings(parameters.coordinates)
            embedding = embed(self.features, scales[d:], self.varying[d:], latent, length_scales)
        return Hyperparameters(
            kernel=form.kernel,
            trend=form.trend,
            input_transforms=self._transforms(names[:d] if warps.any() else self._input_names),
            output_transform=output_transform,
            length_scales=length_scales,
            variance=variance,
            noise=noise if form.noisy else self._given_noise,
            nugget=self._nugget * variance if given.nugget is None else given.nugget,
            embedding=embedding,
        ).for_rows(self.observations)

    def _by_input(self, scales: Floats) -> Floats:
        """One length scale (d,) for each input: the median, for one whose features vary."""
        found = scales[: len(self.runs.types)].copy()
        for j in np.unique(self.features.inputs):
            if (own := (self.owners == j) & self.varying).any():
                found[j] = np.median(scales[own])
        return found

    def _filled(self, value: float, *leading: int) -> Parameters:
        return Parameters.full(len(self.owners), value, *leading, coordinates=len(self.latents))

    @cached_property
    def _warp_limits(self) -> Floats:
        """(2, p). A plain log is always within them, since 0 is a natural bound."""
        limits = self._filled(0.0, 2)
        limits.input_warps = np.clip(self.inputs.safe_warps(), -LARGEST_WARP, LARGEST_WARP)
        limits.output_warp = -LARGEST_WARP, LARGEST_WARP
        lower, upper = limits.array
        widened = [np.minimum(lower, self.plain_logs), np.maximum(upper, self.plain_logs)]
        return np.where(self.warpable.array, widened, 0.0)

    @property
    def _nugget(self) -> float:
        """It limits the accuracy on very smooth outputs, so with few rows it is smaller."""
        return 2 * least_nugget(self.observations) if self.automatic else NUGGET

    @property
    def _given_noise(self) -> float:
        return 0.0 if isinstance(self.options.noise, str) else self.options.noise

    @property
    def _input_names(self) -> tuple[TransformName, ...]:
        return self.options.input_transforms(self.runs.types)

    @cached_property
    def _given_output_transform(self) -> Transform:
        chosen = self.options.output_transform
        return make_transform("none" if chosen == "auto" else chosen, self.runs.y, is_output=True)

    def _transforms(self, names: tuple[TransformName, ...]) -> tuple[Transform, ...]:
        pairs = zip(names, self.runs.x.T, strict=True)
        return tuple(make_transform(name, column, is_output=False) for name, column in pairs)


def _has_middle(values: Floats) -> bool:
    """A warp moves only what lies between the extremes, and needs digits to do it with."""
    lower, upper = values.min(), values.max()
    resolved = upper - lower > 1e-11 * max(abs(lower), abs(upper))
    return bool(resolved and ((lower < values) & (values < upper)).any())
