"""Where the runs are, and where the next ones go."""

from dataclasses import dataclass, field
from itertools import combinations, cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpserve.figures.parts import CHEAPER, at_fidelity, empty_figure, jittered, set_axis
from gpserve.figures.style import GREY, INK, ORANGE, RED, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable
from gpserve.schemas.rows import Matrix

MOST_INPUTS = 3
TITLE = "Runs and pending points"

_Kind = tuple[Matrix, str, dict[str, Any], int]  # points, with their label, style and size


@dataclass(frozen=True)
class Cheaper:
    """The points at a lower fidelity."""

    fidelity: str
    runs: Matrix
    pending: Matrix


@dataclass(frozen=True)
class Plan:
    """The arrays have a column for each of `inputs`."""

    inputs: list[Variable]
    log: list[bool]
    all_inputs: int
    runs: Matrix
    failed: Matrix
    pending: Matrix
    fidelity: str | None = field(default=None, metadata=IF_SET)  # of `runs` and `pending`
    cheaper: list[Cheaper] | None = field(default=None, metadata=IF_SET)
    not_shown: int | None = field(default=None, metadata=IF_SET)  # runs, if there are very many


def _kinds(plan: Plan) -> list[_Kind]:
    """Those that there are, the topmost last."""
    runs, pending = [], []
    for each, (colour, marker) in zip(plan.cheaper or (), cycle(CHEAPER)):
        hollow = {"facecolors": "none", "marker": marker, "edgecolors": colour, "linewidths": 0.9}
        filled = {"color": ORANGE, "marker": marker, "edgecolors": INK}
        runs.append((each.runs, at_fidelity("Runs", each.fidelity), hollow, 18))
        pending.append((each.pending, at_fidelity("Pending", each.fidelity), filled, 26))
    dots = {"color": INK if plan.cheaper else GREY, "marker": "o", "linewidths": 0}
    diamonds = {"color": ORANGE, "marker": "D", "edgecolors": INK}
    kinds: list[_Kind] = [
        *runs,
        (plan.runs, at_fidelity("Runs", plan.fidelity), dots, 18),
        (plan.failed, "Failed runs", {"color": RED, "marker": "x", "linewidths": 1.4}, 30),
        *pending,
        (plan.pending, at_fidelity("Pending", plan.fidelity), diamonds, 42),
    ]
    return [kind for kind in kinds if len(kind[0])]


def draw(plan: Plan) -> Figure:
    if not (kinds := _kinds(plan)):
        return empty_figure(TITLE, "There are no runs, and no points are pending.")
    counts = "; ".join(f"{label[0].lower()}{label[1:]}: {len(x):,}" for x, label, *_ in kinds)
    caption = counts[0].upper() + counts[1:]
    if plan.not_shown:
        caption += f"; and {plan.not_shown:,} more runs that are not drawn"
    if len(plan.inputs) < plan.all_inputs:
        caption += f". Shown: {len(plan.inputs)} of {plan.all_inputs} inputs"
    pairs = list(combinations(range(len(plan.inputs)), 2)) or [(0, 0)]
    width, height = {1: (7.2, 2.2), 2: (6.0, 4.8)}.get(len(plan.inputs), (9.6, 3.6))
    names = 0.9 * any(each.levels for each in plan.inputs)
    figure = new_figure(width + names * len(pairs), height + names, TITLE, f"{caption}.")
    every = np.vstack([points for points, *_ in kinds])
    panels = figure.subplots(1, len(pairs), squeeze=False)[0]
    for axes, (across, up) in zip(panels, pairs, strict=True):
        for row, (points, label, style, size) in enumerate(kinds):
            x, y = (jittered(points[:, j], plan.inputs[j], seed=j) for j in (across, up))
            heights = y if up != across else np.full(len(points), row)
            crowding = min(1, max(60 / len(points), 0.2))
            axes.scatter(x, heights, size * crowding, label=label, **style)
        set_axis(axes, "x", plan.inputs[across], every[:, across], plan.log[across])
        if up != across:
            set_axis(axes, "y", plan.inputs[up], every[:, up], plan.log[up])
        else:
            axes.set(ylim=(-0.6, len(kinds) - 0.4), yticks=[])
    legend_below(figure, columns=3 if len(pairs) == 1 else 5)
    return figure
