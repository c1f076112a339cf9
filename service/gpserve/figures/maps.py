"""The model over its inputs: `cross-sections` and `uncertainty-map`."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gpserve.figures.colours import colour_bar, levels_of, scale_for
from gpserve.figures.parts import (
    CONSTANT,
    Band,
    Nominal,
    Scatter,
    Span,
    held_at,
    is_level,
    limits,
    off_scale,
)
from gpserve.figures.style import RED, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.figures.ticks import number
from gpserve.schemas.rows import Matrix


@dataclass(frozen=True)
class FieldPoint:
    """The one value of a field that a figure shows."""

    index: int
    coordinates: dict[str, float]

    def __str__(self) -> str:
        place = (f"{shorten(axis, 24)} = {number(at, 5)}" for axis, at in self.coordinates.items())
        return (
            f"Point {self.index} of the field{', at ' * bool(self.coordinates)}{', '.join(place)}."
        )


@dataclass(frozen=True)
class Slice:
    along: Span
    band: Band


@dataclass(frozen=True)
class Plane:
    x: Span
    y: Span
    mean: Matrix  # one row for each value of y


@dataclass(frozen=True)
class CrossSections:
    output: Variable
    nominal: Nominal
    at_nominal: float
    slices: list[Slice]
    planes: list[Plane]  # below the diagonal, row by row
    runs: Scatter | None  # only where they lie in the plane of the figure
    point: FieldPoint | None = field(default=None, metadata=IF_SET)


def draw_cross_sections(numbers: CrossSections) -> Figure:
    count, output = len(numbers.slices), numbers.output
    named = max(each.along.level_inches for each in numbers.slices)
    cell, names = max(2.4 if count > 2 else 3.0, named / 0.62), 0.8 * bool(named)
    size = (
        (6.4, 4.2) if count == 1 else (cell * count + 1.6 + names, 0.8 * cell * count + 1 + names)
    )
    figure = new_figure(*size, f"Cross-sections of {output.short_name}", _caption(numbers))
    grid = figure.subplots(count, count, squeeze=False)
    label_inches = 0.62 * cell if count > 1 else 3.0

    bands = [
        values[each.along.has_runs]
        for each in numbers.slices
        for values in vars(each.band).values()
    ]
    dots = [numbers.at_nominal] if numbers.runs is None else numbers.runs.heights
    ends = limits(np.concatenate([*bands, dots]))
    for k, each in enumerate(numbers.slices):
        axes = grid[k, k]
        each.band.plot(axes, each.along)
        if numbers.runs is not None:
            numbers.runs.plot(axes, each.along.input)
        _mark(axes, _place(numbers.nominal, each.along), numbers.at_nominal)
        each.along.set_x(axes, label_inches if count > 1 else 5.0, labelled=k == count - 1)
        axes.set_ylim(ends)
        if k == 0:
            axes.set_ylabel(output.label(label_inches))

    below = zip(*np.tril_indices(count, -1), numbers.planes, strict=True)
    means = np.concatenate([plane.mean.ravel() for plane in numbers.planes] or [bands[0]])
    norm = Normalize(*(limits(means) if is_level(means) else (means.min(), means.max())))
    for row, column, plane in below:
        axes = grid[row, column]
        _fill(axes, plane.x, plane.y, plane.mean, norm, "viridis")
        _mark(axes, _place(numbers.nominal, plane.x), _place(numbers.nominal, plane.y))
        plane.x.set_x(axes, label_inches, labelled=row == count - 1)
        plane.y.set_y(axes, label_inches, labelled=column == 0)
        grid[column, row].set_axis_off()
    if numbers.planes:
        place = grid[0, -1].inset_axes((0.15, 0.04, 0.07, 0.92))
        label = output.label(label_inches, prefix="Mean of ", lines=3)
        colour_bar(figure, ScalarMappable(norm, "viridis"), label, cax=place)
    legend_below(figure, columns=3 if numbers.runs and numbers.runs.cheaper else 4)
    return figure


def _caption(numbers: CrossSections) -> str:
    spans = [each.along for each in numbers.slices]
    sentences = [str(numbers.point or ""), held_at(numbers.nominal, *spans), off_scale(*spans)]
    if numbers.planes:
        sentences.insert(0, "On the diagonal, the output along one input; below it, over two.")
    means = np.concatenate([each.band.mean for each in numbers.slices])
    widest = max(float(np.max(each.band.upper - each.band.lower)) for each in numbers.slices)
    if is_level(means):
        sentences.append("The prediction does not change along any of them.")
    elif widest < 0.04 * np.ptp(means):
        sentences.append(f"The band is thin: at most ±{number(widest / 2, 2)}.")
    return " ".join(filter(None, sentences))


def _place(nominal: Nominal, span: Span) -> float:
    cell = nominal[span.input.name]
    return (span.input.levels or []).index(cell) if isinstance(cell, str) else cell


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "D", ms=6.5, mfc=RED, mec="white", zorder=5, label="Nominal point")


def _fill(axes: Axes, x: Span, y: Span, values: Matrix, norm: Normalize, colours: str) -> None:
    axes.grid(False)
    if x.is_stepped or y.is_stepped:  # contours would invent values between the steps
        axes.pcolormesh(x.values, y.values, values, cmap=colours, norm=norm, rasterized=True)
        return
    levels = levels_of(norm, 15)
    inside = np.clip(values, levels[0], levels[-1])
    bands = axes.contourf(
        x.values, y.values, inside, levels, cmap=colours, norm=norm, extend="both"
    )
    bands.set(edgecolor="face", linewidth=0.4)  # or an SVG shows hairlines between them


@dataclass(frozen=True)
class UncertaintyMap:
    output: Variable
    nominal: Nominal
    x: Span
    y: Span | None  # None if there is one input
    std: Matrix  # one row for each value of y
    runs: Scatter  # projected; with one input, at a height of 0
    constant: bool
    point: FieldPoint | None = field(default=None, metadata=IF_SET)


def draw_uncertainty_map(numbers: UncertaintyMap) -> Figure:
    x, y = numbers.x, numbers.y
    caption = f"The standard deviation of a prediction. {numbers.point or ''}".strip()
    if others := held_at(numbers.nominal, *filter(None, (x, y))):
        caption += f" {others} The runs are projected onto this section."
    std = numbers.std
    if y is not None:
        caption += f" {off_scale(x, y)}"
    if numbers.constant:
        caption, std = f"{CONSTANT}, so the model has no uncertainty.", np.zeros_like(std)
    height = 5.6 if x.input.levels else 4.9
    figure = new_figure(6.4, height, f"Uncertainty of {numbers.output.short_name}", caption)
    axes, label = figure.subplots(), numbers.output.label(3.4, prefix="Std of ")
    if y is None:
        axes.plot(x.values, std, "o" if x.is_stepped else "-")
        axes.set(ylabel=label, ylim=limits(np.append(std, 0)))
    elif not numbers.constant:
        norm = scale_for(std[y.has_runs][:, x.has_runs])
        _fill(axes, x, y, std, norm, "YlOrBr")
        colour_bar(figure, ScalarMappable(norm, "YlOrBr"), label, ax=axes)
    numbers.runs.plot(axes, x.input, y.input if y else None)
    x.set_x(axes, 3.6 if y and y.input.levels else 4)
    if y is not None:
        y.set_y(axes, 3.4)
    legend_below(figure)
    return figure
