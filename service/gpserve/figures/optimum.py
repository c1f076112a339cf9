"""The best designs among the runs: what each achieves, and where it lies."""

from dataclasses import dataclass
from itertools import combinations
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import jittered, set_axis
from gpserve.figures.style import BLUE, GREY, RED, legend_below, new_figure
from gpserve.figures.text import Variable
from gpserve.schemas.rows import Matrix
from gpserve_engine.arrays import Flags

MOST_INPUTS = 6
_PANEL = 2.9  # inches


@dataclass(frozen=True)
class Axis:
    """An input or an objective. Each array has a value for each design, or for each run."""

    variable: Variable
    log: bool
    runs: Matrix
    designs: Matrix
    lower: Matrix  # of the 95% interval
    upper: Matrix


@dataclass(frozen=True)
class Best:
    objectives: list[Axis]
    inputs: list[Axis]
    feasible_runs: Flags  # whether each met the constraints
    is_feasible: bool
    notes: list[str]


def draw(best: Best) -> Figure:
    first, *others = best.objectives
    pairs = [*combinations(best.objectives, 2), *((each, first) for each in best.inputs)]
    columns = min(len(pairs), 3)
    rows = ceil(len(pairs) / columns)
    title = "The Pareto set" if others else "The best design"
    title = title if best.is_feasible else "No design is likely to be feasible: the closest"
    width = max(columns * _PANEL + 0.6, 6.4)
    figure = new_figure(width, rows * _PANEL + 0.4, title, " ".join(best.notes))
    for place, (across, up) in enumerate(pairs, 1):
        _panel(figure.add_subplot(rows, columns, place), best, across, up)
    legend_below(figure, columns=3)
    return figure


def _panel(axes: Axes, best: Best, across: Axis, up: Axis) -> None:
    x, met = jittered(across.runs, across.variable, seed=0), best.feasible_runs
    size = 16 * min(1, max(100 / len(x), 0.2)) if len(x) else 0
    if met.any():
        axes.scatter(x[met], up.runs[met], size, GREY, lw=0, alpha=0.6, label="Runs")
    if not met.all():
        label = "Runs that break a constraint"
        axes.scatter(x[~met], up.runs[~met], size, RED, marker="x", lw=0.8, label=label)
    axes.vlines(across.designs, up.lower, up.upper, BLUE, lw=1)
    axes.hlines(up.designs, across.lower, across.upper, BLUE, lw=1)
    size, label = (60, "Design") if len(up.designs) == 1 else (12, "Designs")
    label += ", with 95% intervals"
    axes.scatter(across.designs, up.designs, size, BLUE, marker="D", lw=0, zorder=3, label=label)
    for which, axis in {"x": across, "y": up}.items():
        set_axis(axes, which, axis.variable, _in_view(axis, best), axis.log)


def _in_view(axis: Axis, best: Best) -> Matrix:
    """Poor runs would squeeze a front into a corner."""
    runs = axis.runs
    if len(axis.designs) > 1 and any(axis is each for each in best.objectives):
        runs = runs[np.abs(runs - np.median(axis.designs)) <= 2 * np.ptp(axis.designs)]
    return np.concatenate([runs, axis.lower, axis.upper])
