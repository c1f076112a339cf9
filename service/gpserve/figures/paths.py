"""Random functions: `sample-paths` and `kernels`."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import Band, Nominal, Scatter, Span, held_at, is_level, limits
from gpserve.figures.style import BLUE, GREEN, GREY, ORANGE, PINK, RED, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable
from gpserve.figures.ticks import number
from gpserve.schemas.rows import Matrix

PATH_COLOURS = (ORANGE, GREEN, PINK, RED, GREY)


@dataclass(frozen=True)
class SamplePaths:
    output: Variable
    along: Span
    nominal: Nominal
    prior: Band
    prior_paths: Matrix  # (paths, m)
    posterior: Band
    posterior_paths: Matrix
    runs: Scatter | None  # only where they lie in the plane of the figure
    part: str | None = field(default=None, metadata=IF_SET)  # that the prior is of, if not all


def draw_sample_paths(numbers: SamplePaths) -> Figure:
    caption = (
        "Functions that the model allows before and after it has seen the runs. "
        f"{held_at(numbers.nominal, numbers.along)}"
    )
    if numbers.part:
        caption += f" The prior is that of {numbers.part}."
    height = 4.4 if numbers.along.input.levels else 3.7
    figure = new_figure(11, height, f"Sample paths of {numbers.output.short_name}", caption)
    before, after, magnified = figure.subplots(1, 3)
    band, paths = numbers.posterior, numbers.posterior_paths
    _panel(before, "Prior", numbers.along, numbers.prior, numbers.prior_paths)
    _panel(after, "Posterior", numbers.along, band, paths, numbers.runs)

    # A good model's band is thinner than its line, so the third panel takes the mean away.
    scale = 0.0 if is_level(np.vstack([band.lower, band.upper])) else 1.0
    *centred, rest = (scale * (each - band.mean) for each in (*vars(band).values(), paths))
    _panel(magnified, "Posterior, less its mean", numbers.along, Band(*centred), rest)
    before.set_ylabel(numbers.output.label(2.3))
    legend_below(figure, columns=6)
    return figure


def _panel(
    axes: Axes, title: str, along: Span, band: Band, paths: Matrix, runs: Scatter | None = None
) -> None:
    band.plot(axes, along)
    style, shift = (".", 0.06) if along.is_stepped else ("-", 0.0)
    for k, (path, colour) in enumerate(zip(paths, PATH_COLOURS, strict=False), 2):
        axes.plot(along.values + k * shift, path, style, color=colour, lw=1, ms=4)
    axes.plot([], [], style, color=ORANGE, lw=1, label="Paths")
    shown = [band.lower, band.upper, paths.ravel()]
    if runs is not None:
        runs.plot(axes, along.input)
        shown.append(runs.heights)
    along.set_x(axes, 2.5)
    axes.set(title=title, ylim=limits(np.concatenate(shown)))


@dataclass(frozen=True)
class KernelPaths:
    kernel: str
    label: str
    weight: float  # in the fit
    paths: Matrix  # (paths, m), of mean 0 and variance 1


@dataclass(frozen=True)
class Kernels:
    output: Variable
    along: Span
    length_scale: float  # as a share of the input's range
    kernels: list[KernelPaths]


def draw_kernels(numbers: Kernels) -> Figure:
    caption = (
        "Prior paths from the same random numbers, with a length scale of "
        f"{number(numbers.length_scale)} of the input's range. The kernel sets how rough they are."
    )
    figure = new_figure(11, 3.3, "What each kernel assumes", caption)
    panels = figure.subplots(1, len(numbers.kernels), sharey=True)
    for axes, each in zip(panels, numbers.kernels, strict=True):
        for path, colour in zip(each.paths, (BLUE, *PATH_COLOURS), strict=False):
            axes.plot(numbers.along.values, path, color=colour, lw=1.3)
        numbers.along.set_x(axes, 2.8)
        axes.set_title(each.label + (f" ({each.weight:.0%} of this fit)" if each.weight else ""))
    panels[0].set_ylabel(Variable(numbers.output.name, "prior std").label(2.2))
    return figure
