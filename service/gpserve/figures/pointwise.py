"""Analyses of a field, point by point: its validation, statistics and sensitivity.

Arrays have a value for each point of the field, in the order of its coordinates.
"""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gpserve.figures.accuracy import held_out_runs
from gpserve.figures.colours import scale_for
from gpserve.figures.layout import Line, Raster, lay_out
from gpserve.figures.panels import (
    about_zero,
    banded,
    between,
    curve,
    frame,
    in_unit,
    maps,
    over,
    paint,
)
from gpserve.figures.parts import CONSTANT, Band, empty_figure
from gpserve.figures.style import BLUE, GREY, INK, PALETTE, RED, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.schemas.rows import Matrix
from gpserve.schemas.validation import Source

MOST_INPUTS = len(PALETTE)


@dataclass(frozen=True)
class HeldOutRun:
    rank: str  # by its error: "Best", "Median" or "Worst"
    id: int
    y: Matrix
    mean: Matrix
    std: Matrix


@dataclass(frozen=True)
class Errors:
    output: Variable
    coordinates: dict[str, Matrix]
    source: Source
    count: int
    runs: list[HeldOutRun]
    rmse: Matrix  # over all the runs
    std: Matrix  # the root mean square of theirs
    coverage_2sigma: Matrix


def draw_errors(numbers: Errors) -> Figure:
    output, layout = numbers.output, lay_out(numbers.coordinates)
    title = f"Held-out runs of {output.short_name}"
    caption = (
        f"{held_out_runs(numbers.count, numbers.source)}. "
        "Over all of them, an honest model's std is close to its error."
    )
    if isinstance(layout, Raster):
        return _error_maps(numbers, layout, title, caption)
    figure = new_figure(11, 8, title, caption)
    grid = figure.add_gridspec(3, len(numbers.runs), height_ratios=(1.3, 0.8, 1))
    for k, run in enumerate(numbers.runs):
        whole, magnified = figure.add_subplot(grid[0, k]), figure.add_subplot(grid[1, k])
        for axes, heading, mean, y in (
            (whole, f"{run.rank}: row {run.id}", run.mean, run.y),
            (magnified, "Less the prediction", 0 * run.mean, run.y - run.mean),
        ):
            band = Band(mean, mean - 2 * run.std, mean + 2 * run.std)
            banded(axes, layout, band, "Predicted")
            curve(axes, layout, y, color=INK, lw=1.1, ls="--", label="True", zorder=4)
            frame(axes, layout, heading, band.lower, band.upper, y)
    figure.axes[0].set_ylabel(output.label(1.8))
    axes = figure.add_subplot(grid[2, :])
    curve(axes, layout, numbers.rmse, color=RED, label="RMS error")
    curve(axes, layout, numbers.std, color=GREY, lw=1.2, label="RMS predicted std")
    frame(axes, layout, "All runs", numbers.rmse, numbers.std, np.zeros(1))
    legend_below(figure, columns=5)
    return figure


def _error_maps(numbers: Errors, raster: Raster, title: str, caption: str) -> Figure:
    output, runs = numbers.output, numbers.runs[-2:]
    figure, (*rows, (rmse, std, coverage)) = maps(raster, len(runs) + 1, 3, title, caption)
    for (true, predicted, missed), run in zip(rows, runs, strict=True):
        norm, error = over(run.y, run.mean), run.y - run.mean
        paint(true, raster, run.y, in_unit(f"{run.rank}: row {run.id}", output), norm, "viridis")
        paint(predicted, raster, run.mean, "Predicted", norm, "viridis")
        paint(missed, raster, error, "True less predicted", about_zero(error), "RdBu_r")
    norm = scale_for(np.concatenate([numbers.rmse, numbers.std]))
    paint(rmse, raster, numbers.rmse, "RMS error of all runs", norm, "YlOrBr")
    paint(std, raster, numbers.std, "RMS predicted std", norm, "YlOrBr")
    shares = 100 * numbers.coverage_2sigma
    paint(coverage, raster, shares, "Within two stds [%]", Normalize(50, 100), "magma")
    return figure


@dataclass(frozen=True)
class Spread:
    output: Variable
    coordinates: dict[str, Matrix]
    mean: Matrix
    std: Band  # with its 95% interval
    quantiles: dict[str, Matrix]  # "0.05" and "0.95"
    threshold: float | None
    notes: list[str]


def draw_spread(numbers: Spread) -> Figure:
    output, layout = numbers.output, lay_out(numbers.coordinates)
    title, low, high = f"Statistics of {output.short_name}", *numbers.quantiles.values()
    caption = " ".join(["At each point, as the inputs follow their distributions.", *numbers.notes])
    if isinstance(layout, Raster):
        figure, ((mean, std), (lower, upper)) = maps(layout, 2, 2, title, caption)
        norm, stds = over(numbers.mean, low, high), numbers.std.mean
        paint(mean, layout, numbers.mean, in_unit("Mean", output), norm, "viridis")
        paint(std, layout, stds, in_unit("Standard deviation", output), over(stds), "YlOrBr")
        paint(lower, layout, low, in_unit("5% quantile", output), norm, "viridis")
        paint(upper, layout, high, in_unit("95% quantile", output), norm, "viridis")
        return figure
    figure = new_figure(11, 4.0, title, caption)
    whole, std = figure.subplots(1, 2, width_ratios=(1.4, 1))
    banded(whole, layout, Band(numbers.mean, low, high), bounds="5% to 95%")
    shown, limit = [numbers.mean, low, high], numbers.threshold
    if limit is not None and abs(limit - numbers.mean.mean()) <= 2 * np.ptp(shown):
        whole.axhline(limit, color=RED, lw=1.4, label="Threshold")
        shown.append(np.array([limit]))
    frame(whole, layout, "Distribution", *shown)
    whole.set_ylabel(output.label(2.6))
    curve(std, layout, numbers.std.mean, color=BLUE)
    between(std, layout, numbers.std.lower, numbers.std.upper, None)
    frame(std, layout, "Standard deviation, with its 95% interval", numbers.std.upper, np.zeros(1))
    legend_below(figure)
    return figure


@dataclass(frozen=True)
class Share:
    input: Variable
    first_order: Matrix | None  # NaN where the field does not vary
    total: Matrix | None
    shapley: Matrix | None = field(default=None, metadata=IF_SET)  # in place of those

    @property
    def panels(self) -> dict[str, Matrix]:
        """By title. A map has room only for the last."""
        indices = {
            "First order (alone)": self.first_order,
            "Total (with others too)": self.total,
            "Shapley effect": self.shapley,
        }
        return {title: each for title, each in indices.items() if each is not None}


@dataclass(frozen=True)
class Shares:
    output: Variable
    coordinates: dict[str, Matrix]
    shares: list[Share]  # none for a constant output
    inputs: int  # how many there are in all
    notes: list[str]


def draw_shares(numbers: Shares) -> Figure:
    title, shares = f"What matters where for {numbers.output.short_name}", numbers.shares
    if not shares:
        return empty_figure(title, f"{CONSTANT}, so no input matters.")
    layout, notes = lay_out(numbers.coordinates), numbers.notes
    if len(shares) < numbers.inputs:
        notes = [f"Shown: {len(shares)} of {numbers.inputs} inputs.", *notes]
    sobol = "Sobol indices" if isinstance(layout, Line) else "Total Sobol indices"
    measure = sobol if shares[0].shapley is None else "Shapley effects"
    caption = " ".join([f"{measure}: shares of each point's own variance.", *notes])
    if not isinstance(layout, Line):
        columns = 2 if len(shares) in (1, 2, 4) else 3
        figure, grid = maps(layout, -(-len(shares) // columns), columns, title, caption)
        for axes, each in zip(grid.flat, shares, strict=False):
            heading = Variable(each.input.name).label(2.2, lines=1)
            paint(axes, layout, [*each.panels.values()][-1], heading, Normalize(0, 1), "viridis")
        for axes in grid.flat[len(shares) :]:
            axes.set_axis_off()
        return figure
    figure = new_figure(11, 4.2, title, caption)
    panels = figure.subplots(1, len(shares[0].panels), sharey=True, squeeze=False)[0]
    for axes, heading in zip(panels, shares[0].panels, strict=True):
        for k, (each, colour) in enumerate(zip(shares, PALETTE, strict=False), 1):
            # Numbered, since a legend drops a label that starts with "_" or is there twice.
            label = f"{k}. {shorten(each.input.name, 22)}"
            curve(axes, layout, each.panels[heading], color=colour, label=label)
        frame(axes, layout, heading, np.array([0, 1]))
    panels[0].set_ylabel("Share of the variance")
    legend_below(figure, columns=3)
    return figure
