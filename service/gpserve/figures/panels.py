"""One panel of a field: curves along its line, or a map over its plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gpserve.figures.colours import colour_bar
from gpserve.figures.layout import Line, Raster
from gpserve.figures.parts import Band, is_level, limits
from gpserve.figures.style import BAND, BLUE, FAINT, new_figure
from gpserve.figures.text import Variable
from gpserve.figures.ticks import space
from gpserve.schemas.rows import Matrix

_WIDTH = 11  # inches
_FEW_POINTS = 12  # each of them is marked


def curve(axes: Axes, line: Line, values: Matrix, **style: Any) -> None:
    at, least, greatest = line.envelope(values, values)
    if len(at) < len(values):
        at, greatest = np.repeat(at, 2), np.column_stack([least, greatest]).ravel()
    axes.plot(at, greatest, marker="." if len(values) <= _FEW_POINTS else "", **style)


def between(axes: Axes, line: Line, lower: Matrix, upper: Matrix, label: str | None) -> None:
    axes.fill_between(*line.envelope(lower, upper), color=BAND, lw=0, label=label)
    if len(lower) <= _FEW_POINTS:
        axes.vlines(*line.envelope(lower, upper), color=BAND, lw=4, zorder=1)


def banded(
    axes: Axes, line: Line, band: Band, mean: str = "Mean", bounds: str = "2-sigma band"
) -> None:
    curve(axes, line, band.mean, color=BLUE, label=mean, zorder=3)
    between(axes, line, band.lower, band.upper, bounds)


def frame(axes: Axes, line: Line, title: str, *shown: Matrix) -> None:
    """Finish a panel of curves, with room for these values."""
    axes.set(title=title, xscale="log" if line.log else "linear")
    axes.set(xlabel=Variable(line.axis).label(2.5), ylim=limits(np.concatenate(shown)))
    axes.margins(x=0.02 * (len(line.at) <= _FEW_POINTS))
    space(axes.xaxis, integers=not np.any(line.at % 1))


def maps(raster: Raster, rows: int, columns: int, title: str, caption: str) -> tuple[Figure, Any]:
    """A figure with a grid (rows, columns) of axes, each with room for a map and its scale."""
    height = (_WIDTH / columns - 1.6) * raster.aspect + 0.9
    figure = new_figure(_WIDTH, rows * max(height, 2.0), title, caption)
    return figure, figure.subplots(rows, columns, squeeze=False)


def paint(
    axes: Axes, raster: Raster, values: Matrix, title: str, norm: Normalize, colours: str
) -> None:
    shown = axes.imshow(
        raster.image(values),
        colours,
        norm,
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=raster.extent,
    )
    across, up = (Variable(each).label(1.1) for each in raster.axes)
    axes.set(title=title, xlabel=across, ylabel=up, box_aspect=raster.aspect, facecolor=FAINT)
    axes.grid(False)
    assert isinstance(axes.figure, Figure)
    colour_bar(axes.figure, shown, "", cax=axes.inset_axes((1.04, 0, 0.05, 1)))


def over(*values: Matrix) -> Normalize:
    """A scale that holds all of these."""
    every = np.concatenate(values)
    return Normalize(*(limits(every) if is_level(every) else (every.min(), every.max())))


def about_zero(*values: Matrix) -> Normalize:
    reach = float(np.abs(np.concatenate(values)).max()) or 1.0
    return Normalize(-reach, reach)


def in_unit(title: str, output: Variable) -> str:
    """The title of a map, with the unit of its scale."""
    return Variable(title, output.unit).label(2.6, lines=1)
