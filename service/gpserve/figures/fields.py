"""A field at the nominal point: `field`, and its `sample-paths`."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.colours import scale_for
from gpserve.figures.layout import Line, lay_out
from gpserve.figures.panels import (
    about_zero,
    banded,
    curve,
    frame,
    in_unit,
    maps,
    over,
    paint,
)
from gpserve.figures.parts import Band, Nominal, held_at, is_level
from gpserve.figures.paths import PATH_COLOURS
from gpserve.figures.style import legend_below, new_figure
from gpserve.figures.text import Variable
from gpserve.schemas.rows import Matrix


@dataclass(frozen=True)
class FieldAt:
    """Arrays have a value for each point of the field, in the order of its coordinates."""

    output: Variable
    coordinates: dict[str, Matrix]
    nominal: Nominal
    extrapolated: bool
    posterior: Band
    std: Matrix
    posterior_paths: Matrix  # (paths, size)

    def caption(self, subject: str) -> str:
        warning = "This point is outside the runs." if self.extrapolated else ""
        return f"{subject} {held_at(self.nominal)} {warning}"


@dataclass(frozen=True)
class FieldPaths(FieldAt):
    prior_paths: Matrix


def draw_field(numbers: FieldAt) -> Figure:
    output, band, layout = numbers.output, numbers.posterior, lay_out(numbers.coordinates)
    title = f"Prediction of {output.short_name}"
    if isinstance(layout, Line):
        caption = numbers.caption("The field at the nominal point, and curves that it could be.")
        figure = new_figure(11, 4.0, title, caption)
        whole, magnified = figure.subplots(1, 2, width_ratios=(1.4, 1))
        _posterior(whole, magnified, layout, numbers, "Prediction")
        whole.set_ylabel(output.label(2.6))
        legend_below(figure)
        return figure
    caption = numbers.caption("The field at the nominal point, and how sure the model is of it.")
    figure, ((mean, std),) = maps(layout, 1, 2, title, caption)
    paint(mean, layout, band.mean, in_unit("Mean", output), over(band.mean), "viridis")
    paint(std, layout, numbers.std, in_unit("Std", output), scale_for(numbers.std), "YlOrBr")
    return figure


def draw_paths(numbers: FieldPaths) -> Figure:
    output, layout = numbers.output, lay_out(numbers.coordinates)
    title = f"Sample paths of {output.short_name}"
    caption = numbers.caption("Fields that the model allows before and after it has seen the runs.")
    if isinstance(layout, Line):
        figure = new_figure(11, 3.7, title, caption)
        before, after, magnified = figure.subplots(1, 3)
        _paths(before, layout, numbers.prior_paths)
        frame(before, layout, "Prior", *numbers.prior_paths)
        _posterior(after, magnified, layout, numbers, "Posterior")
        before.set_ylabel(output.label(2.3))
        legend_below(figure)
        return figure
    figure, (top, bottom) = maps(layout, 2, 3, title, caption)
    prior, rest = numbers.prior_paths[:3], numbers.posterior_paths[:3] - numbers.posterior.mean
    for axes, path in zip(top, prior, strict=True):
        paint(axes, layout, path, in_unit("Prior", output), over(*prior), "viridis")
    for axes, path in zip(bottom, rest, strict=True):
        heading = in_unit("Posterior, less its mean", output)
        paint(axes, layout, path, heading, about_zero(*rest), "RdBu_r")
    return figure


def _posterior(whole: Axes, magnified: Axes, line: Line, numbers: FieldAt, title: str) -> None:
    """A good model's band is thinner than its line, so the second panel takes the mean away."""
    band, paths = numbers.posterior, numbers.posterior_paths
    scale = 0.0 if is_level(np.vstack([band.lower, band.upper])) else 1.0
    *centred, rest = (scale * (each - band.mean) for each in (*vars(band).values(), paths))
    for axes, heading, shown, drawn in (
        (whole, title, band, paths),
        (magnified, f"{title}, less its mean", Band(*centred), rest),
    ):
        banded(axes, line, shown)
        _paths(axes, line, drawn)
        frame(axes, line, heading, shown.lower, shown.upper, *drawn)


def _paths(axes: Axes, line: Line, paths: Matrix) -> None:
    for k, (path, colour) in enumerate(zip(paths, PATH_COLOURS, strict=False)):
        curve(axes, line, path, color=colour, lw=1, label=None if k else "Paths")
