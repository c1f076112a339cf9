"""The verb that finds the best design."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpserve.cli.common import AsJson, FitNumber, Name, Seed, Url, connected
from gpserve.cli.goals import Constraints, KeepRelations, Maximise, Minimise, Uncertain, read_goal

if TYPE_CHECKING:
    from gpserve.formats.tables.writer import Column
    from gpserve.schemas.optimum import Goal, Optimum

app = typer.Typer()
_MOST_SHOWN = 20


@app.command(rich_help_panel="Ask a surrogate")
def optimum(
    name: Name,
    minimise: Minimise = None,
    maximise: Maximise = None,
    constraints: Constraints = None,
    uncertain: Uncertain = None,
    keep_relations: KeepRelations = False,
    count: Annotated[
        int | None, typer.Option(help="The most designs on a Pareto front.", show_default="100")
    ] = None,
    to: Annotated[Path | None, typer.Option("--to", "-o", help="A file for all designs.")] = None,
    seed: Seed = None,
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Find the best design by the fit, or the Pareto set of several objectives."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_csv, put_json
    from gpserve.schemas.optimum import Goal

    goal = read_goal(minimise, maximise, constraints, uncertain)
    if "objectives" not in goal:
        raise typer.BadParameter("Name an output.", param_hint="--minimise or --maximise")
    with connected(url) as client:
        found = client.optimum(
            name, **goal, keep_relations=keep_relations or None, count=count, seed=seed, fit=fit
        )
        printing.warnings(found.warnings)
        if found.look_at:
            cells = zip(found.inputs, map(_written, found.look_at), strict=True)
            printing.note(f"look_at: {', '.join(f'{key} = {cell}' for key, cell in cells)}")
        if as_json:
            put_json(found, to)
        elif to:
            put_csv(_columns(Goal(**goal), found), to)
        else:
            _show(_columns(Goal(**goal), found))


def _columns(goal: "Goal", found: "Optimum") -> "list[Column]":
    from gpserve.formats.tables.names import unused

    results: list[Column] = []
    for each, estimates in zip(goal.objectives, zip(*found.objectives, strict=True), strict=True):
        label = f"mean {each.label}" if goal.uncertain else each.label
        for part, name in {
            "value": label,
            "lower": f"{label}_lower",
            "upper": f"{label}_upper",
        }.items():
            results.append((name, [getattr(estimate, part) for estimate in estimates]))
    for output in dict.fromkeys(each.output for each in goal.constraints):
        means = found.outputs[output].mean
        if isinstance(means[0], float) and output not in dict(results):
            results.append((output, means))
    chances = zip(goal.constraints, zip(*found.constraints, strict=True), strict=True)
    results += [(f"P({each.label})", column) for each, column in chances]
    results += [("feasible", found.feasible)] * (len(goal.constraints) > 1)
    results.append(("extrapolated", found.extrapolated))
    return [
        *zip(found.inputs, zip(*found.x, strict=True), strict=True),
        *((unused(name, found.inputs), values) for name, values in results),
    ]


def _show(columns: "list[Column]") -> None:
    import numpy as np

    from gpserve.cli import printing

    if (count := len(columns[0][1])) == 1:
        printing.table(["best design", ""], ([name, _written(cells[0])] for name, cells in columns))
        return
    rows = np.linspace(0, count - 1, min(count, _MOST_SHOWN)).round().astype(int)
    printing.table(
        [name for name, _ in columns], ([_written(cells[k]) for _, cells in columns] for k in rows)
    )
    if count > _MOST_SHOWN:
        printing.note(f"Those are {_MOST_SHOWN} of {count} designs. --to FILE writes all of them.")


def _written(cell: object) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)
