"""Where the runs are, and where the next ones go."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import empty_figure, limits
from gpserve.figures.style import GREY, INK, ORANGE, RED, legend_below, new_figure
from gpserve.figures.text import Variable
from gpserve.schemas.rows import Matrix

MOST_INPUTS = 3
TITLE = "Runs and pending points"


@dataclass(frozen=True)
class Plan:
    """The arrays have a column for each of `inputs`."""

    inputs: list[Variable]
    log: list[bool]
    all_inputs: int
    runs: Matrix
    failed: Matrix
    pending: Matrix


def draw(plan: Plan) -> Figure:
    kinds = [
        (plan.runs, "Runs", {"color": GREY, "marker": "o", "linewidths": 0}, 18),
        (plan.failed, "Failed runs", {"color": RED, "marker": "x", "linewidths": 1.4}, 30),
        (plan.pending, "Pending", {"color": ORANGE, "marker": "D", "edgecolors": INK}, 42),
    ]
    kinds = [kind for kind in kinds if len(kind[0])]
    if not kinds:
        return empty_figure(TITLE, "There are no runs, and no points are pending.")
    caption = "; ".join(f"{label}: {len(points):,}" for points, label, *_ in kinds).capitalize()
    if len(plan.inputs) < plan.all_inputs:
        caption += f". Shown: {len(plan.inputs)} of {plan.all_inputs} inputs"
    pairs = list(combinations(range(len(plan.inputs)), 2)) or [(0, 0)]
    width, height = {1: (7.2, 2.2), 2: (6.0, 4.8)}.get(len(plan.inputs), (9.6, 3.6))
    figure = new_figure(width, height, TITLE, f"{caption}.")
    panels = figure.subplots(1, len(pairs), squeeze=False)[0]
    for axes, (across, up) in zip(panels, pairs, strict=True):
        for row, (points, label, style, size) in enumerate(kinds):
            heights = points[:, up] if up != across else np.full(len(points), row)
            crowding = min(1, max(60 / len(points), 0.2))
            axes.scatter(points[:, across], heights, size * crowding, label=label, **style)  # type: ignore[arg-type]
        _set_axis(axes, "x", plan, across, 2.4)
        if up != across:
            _set_axis(axes, "y", plan, up, 2.4)
        else:
            axes.set(ylim=(-0.6, len(kinds) - 0.4), yticks=[])
    legend_below(figure)
    return figure


def _set_axis(axes: Axes, which: str, plan: Plan, column: int, inches: float) -> None:
    values = np.vstack([plan.runs, plan.failed, plan.pending])[:, column]
    log = plan.log[column]
    ends = np.exp(limits(np.log(values))) if log else limits(values)
    label = plan.inputs[column].label(inches)
    axes.set(**{f"{which}scale": "log" if log else "linear", f"{which}lim": ends})
    axes.set(**{f"{which}label": label})
