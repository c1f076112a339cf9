"""Draw the best designs."""

from collections.abc import Callable

import numpy as np

from gpserve.figures import optimum
from gpserve.figures.layout import spans_decades
from gpserve.figures.text import Variable
from gpserve.schemas.optimum import NewOptimum, Optimum
from gpserve.schemas.points import read_points
from gpserve.schemas.rows import Matrix
from gpserve.schemas.statistics import Summary
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import AnswerParameters, deliver
from gpserve_engine.data.subsets import thinned
from gpserve_engine.wording import listed

_SUMMARIES: dict[Summary, Callable[..., Matrix]] = {
    "maximum": np.max,
    "minimum": np.min,
    "average": np.mean,
}


@task("figure.optimum")
def draw_optimum(work: Work, asked: AnswerParameters[NewOptimum, Optimum]) -> File:
    goal, found, definition, rows = asked.question, asked.answer, work.definition, work.rows["seen"]
    columns = rows.columns or definition.columns
    is_whole = ~np.isnan(rows.y[:, [columns[each].start for each in goal.outputs]]).any(axis=1)
    is_dear = True if rows.fidelity is None else rows.fidelity == definition.dearest
    shown = thinned(np.flatnonzero(is_whole & is_dear))

    def values(output: str, summary: Summary) -> Matrix:
        return _SUMMARIES[summary](rows.y[shown, columns[output]], axis=1)

    def axis(variable: Variable, runs: Matrix, *designs: Matrix) -> optimum.Axis:
        is_log = not variable.levels and spans_decades(np.concatenate([runs, *designs]))
        return optimum.Axis(variable, is_log, runs, *designs)

    met = np.ones(len(shown), dtype=bool)
    for each in goal.constraints:
        if each.lower is not None:
            met &= values(each.output, each.summary or "minimum") >= each.lower
        if each.upper is not None:
            met &= values(each.output, each.summary or "maximum") <= each.upper
    estimates = np.array([[(k.value, k.lower, k.upper) for k in row] for row in found.objectives])
    objectives = [
        axis(
            Variable(each.label, definition.output(each.output).unit),
            values(each.output, each.summary or "maximum"),
            *estimates[:, k].T,
        )
        for k, each in enumerate(goal.objectives)
    ]
    chosen = [each for each in definition.input_names if each not in goal.uncertain]
    x, names = read_points(found.x, definition), (asked.inputs or chosen)[: optimum.MOST_INPUTS]
    inputs = [
        axis(Variable.of(definition.inputs[j]), rows.x[shown, j], *[x[:, j]] * 3)
        for j in map(definition.input_names.index, names)
    ]
    notes = [f"{each.goal.capitalize()} {each.label}." for each in goal.objectives]
    if goal.constraints:
        notes.append(f"Subject to {listed((each.label for each in goal.constraints), 4)}.")
    if goal.uncertain:
        notes.append(f"A design's value is a mean over {listed(goal.uncertain, 4)}.")
    if "not_converged" in (codes := {each.code for each in found.warnings}):
        notes.append("More runs may well find better.")
    if len(names) < len(chosen):
        notes.append(f"Shown: {len(names)} of {len(chosen)} inputs.")
    best = optimum.Best(objectives, inputs, met, "nothing_feasible" not in codes, notes)
    return deliver(work, asked, best, optimum.draw)
