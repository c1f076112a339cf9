"""The figures that show a model itself."""

import numpy as np

from gpserve.errors import InvalidError
from gpserve.figures import hyperparameters, maps, paths
from gpserve.figures.parts import Band
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import deliver
from gpserve.tasks.figures.views import View, ViewParameters
from gpserve_engine.diagnostics.hyperparameters import (
    likelihood_surface,
    prior_band,
    transformed_ranges,
    unit_factors,
)
from gpserve_engine.gp.kernels import MATERN32, MATERN52, SQUARED_EXPONENTIAL, Kernel
from gpserve_engine.gp.sampling import prior_paths
from gpserve_engine.gp.transforms import Log

_KERNELS = (SQUARED_EXPONENTIAL, MATERN52, MATERN32)
_SHOWN_LENGTH_SCALE = 0.2  # of the range; a fitted one is often too long to show any roughness


@task("figure.sample_paths")
def sample_paths(work: Work, asked: ViewParameters) -> File:
    view, seed = View(work, asked), asked.seed
    along = view.span(view.first(1)[0], 201)
    x = view.points(along)
    lower, trend, upper = prior_band(view.surface, x)
    numbers = paths.SamplePaths(
        output=view.output,
        along=along,
        nominal=view.nominal,
        prior=Band(trend, lower, upper),
        prior_paths=view.model.prior_paths(x, 5, seed),
        posterior=view.band(along, include_noise=False),
        posterior_paths=view.model.paths(x, 5, seed),
        runs=view.runs_in_plane(),
        part=view.part,
    )
    return deliver(work, asked, numbers, paths.draw_sample_paths)


@task("figure.kernels")
def kernels(work: Work, asked: ViewParameters) -> File:
    view, seed = View(work, asked), asked.seed
    offered = view.chosen or view.ranked
    if not (columns := [j for j in offered if not view.input(j).levels]):
        raise InvalidError(
            "The figure kernels shows paths along a number, and "
            f"{view.input(offered[0]).name!r} is categorical. See sample-paths."
        )
    along = view.span(columns[0], 301, whole=False)
    points = np.linspace(0, 1 / _SHOWN_LENGTH_SCALE, len(along.values))[:, None]

    def weight(kernel: Kernel) -> float:
        # Along one input, a product kernel is its profile.
        used = view.surface.processes
        return sum(
            each.weight for each in used if each.hyperparameters.kernel.profile is kernel.profile
        )

    drawn = [
        paths.KernelPaths(
            kernel.name, kernel.label, weight(kernel), prior_paths(kernel, points, 4, seed)
        )
        for kernel in _KERNELS
    ]
    numbers = paths.Kernels(view.output, along, _SHOWN_LENGTH_SCALE, drawn)
    return deliver(work, asked, numbers, paths.draw_kernels)


@task("figure.likelihood")
def likelihood(work: Work, asked: ViewParameters) -> File:
    view = View(work, asked)
    numbers = hyperparameters.Likelihood(view.output, [], [])
    if not view.is_constant:
        columns = view.first(2)
        surface = likelihood_surface(view.surface, columns)
        factors = unit_factors(view.surface)[columns]
        numbers = hyperparameters.Likelihood(
            output=view.output,
            inputs=[view.input(j) for j in columns],
            length_scales=list(factors[:, None] * surface.scales),
            neg_log_likelihood=surface.values,
            fitted=factors * surface.fitted,
            at_fitted=surface.at_fitted,
            minimum=factors * surface.minimum,
            at_minimum=surface.at_minimum,
            transformed=any(_is_transformed(view, j) for j in columns),
            rows=surface.rows if surface.rows < len(view.surface.runs) else None,
            part=view.part,
        )
    return deliver(work, asked, numbers, hyperparameters.draw_likelihood)


@task("figure.length_scales")
def length_scales(work: Work, asked: ViewParameters) -> File:
    view = View(work, asked)
    component, ranges = view.surface.processes[0], transformed_ranges(view.surface)
    fitted, initial = component.hyperparameters.length_scales, component.initial_length_scales
    in_units = fitted * unit_factors(view.surface)
    shown = [
        hyperparameters.LengthScale(
            view.input(j), fitted[j], initial[j], ranges[j], _is_transformed(view, j), in_units[j]
        )
        for j in ([] if view.is_constant else view.several(usual=16, most=100))
        if ranges[j] > 0  # a cheaper simulator may lack an input
    ]
    numbers = hyperparameters.LengthScales(view.output, shown, len(ranges) - len(shown), view.part)
    return deliver(work, asked, numbers, hyperparameters.draw_length_scales)


def _is_transformed(view: View, column: int) -> bool:
    return isinstance(view.surface.processes[0].hyperparameters.input_transforms[column], Log)


@task("figure.cross_sections")
def cross_sections(work: Work, asked: ViewParameters) -> File:
    view = View(work, asked)
    columns = view.several(usual=4, most=6)
    lines = [view.span(j, view.steps(401 if len(columns) == 1 else 101, 27)) for j in columns]
    sides = [view.span(j, _steps(view, 31, 7)) for j in columns]
    planes = [
        maps.Plane(x, y, view.mean(view.points(x, y)).reshape(len(y.values), -1))
        for row, y in enumerate(sides)
        for x in sides[:row]
    ]
    numbers = maps.CrossSections(
        output=view.output,
        nominal=view.nominal,
        at_nominal=float(view.mean(view.centre[None])[0]),
        slices=[maps.Slice(along, view.band(along, include_noise=True)) for along in lines],
        planes=planes,
        runs=view.runs_in_plane(),
        point=view.point,
    )
    return deliver(work, asked, numbers, maps.draw_cross_sections)


@task("figure.uncertainty_map")
def uncertainty_map(work: Work, asked: ViewParameters) -> File:
    view = View(work, asked)
    columns = view.first(2)
    spans = [
        view.span(j, _steps(view, 81, 15) if len(columns) == 2 else view.steps(601, 101))
        for j in columns
    ]
    std = view.predict(view.points(*spans)).std
    numbers = maps.UncertaintyMap(
        output=view.output,
        nominal=view.nominal,
        x=spans[0],
        y=spans[1] if len(spans) == 2 else None,
        std=std.reshape([len(each.values) for each in reversed(spans)]),
        runs=view.runs(
            columns[0], lambda x, _: x[:, columns[1]] if columns[1:] else np.zeros(len(x))
        ),
        constant=view.is_constant,
        point=view.point,
    )
    return deliver(work, asked, numbers, maps.draw_uncertainty_map)


def _steps(view: View, usual: int, least: int) -> int:
    """The size of a grid over two inputs: coarser for a model that is slow to evaluate."""
    coarse = usual if view.model.operations_per_point < 2e6 else usual // 2 + 1
    return min(coarse, view.steps(usual, least))
