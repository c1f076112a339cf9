"""The verbs about what to run next."""

from typing import Annotated, Any, cast

import typer

from gpserve.cli.common import AsJson, FitNumber, Name, OneOutput, Seed, Target, Url, connected
from gpserve.cli.goals import Constraints, KeepRelations, Maximise, Minimise, Uncertain, read_goal
from gpserve.cli.inferences import (
    Discrepancy,
    Known,
    Measured,
    Std,
    Tables,
    Variance,
    read_measured,
)

app = typer.Typer()
_PANEL = "Plan more runs"


@app.command(rich_help_panel=_PANEL)
def suggest(
    name: Name,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many points.")] = 5,
    strategy: Annotated[
        str | None,
        typer.Option(
            help="sobol, latin_hypercube, random, ivar, cholesky, minimise, maximise or threshold.",
            show_default="sobol before any fit, then ivar",
        ),
    ] = None,
    output: OneOutput = None,
    threshold: Annotated[float | None, typer.Option(help="A limit to find the edge of.")] = None,
    minimise: Minimise = None,
    maximise: Maximise = None,
    constraints: Constraints = None,
    uncertain: Uncertain = None,
    measurements: Tables = None,
    measured: Measured = None,
    known: Known = None,
    std: Std = None,
    variance: Variance = None,
    discrepancy: Discrepancy = None,
    keep_relations: KeepRelations = False,
    fidelity: Annotated[
        str | None,
        typer.Option(
            help="That of all points.", show_default="the best for its cost, or the dearest"
        ),
    ] = None,
    seed: Seed = None,
    to: Target = None,
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Reserve the points that are best run next, and write CSV.

    Fill in their outputs, and give the table to `gpserve add`.
    """
    from gpserve.cli import printing
    from gpserve.cli.results import put_csv, put_json
    from gpserve.formats.tables.listings import suggestion_columns

    with connected(url) as client:
        found = client.suggest(
            name,
            count,
            strategy=cast(Any, strategy),  # the service knows which there are
            output=output,
            threshold=threshold,
            **read_goal(minimise, maximise, constraints, uncertain),
            measurements=read_measured(client, name, measurements, measured, known, std, variance),
            discrepancy=discrepancy,
            keep_relations=keep_relations or None,
            fidelity=fidelity,
            seed=seed,
            fit=fit,
        )
        printing.warnings(found.warnings)
        if as_json:
            put_json(found, to)
        else:
            put_csv(suggestion_columns(found.inputs, found.ids, found.x, found.fidelity), to)


@app.command(rich_help_panel=_PANEL)
def pending(name: Name, to: Target = None, as_json: AsJson = False, url: Url = None) -> None:
    """Write the suggested points that are still to be run."""
    from gpserve.cli.results import put_csv, put_json
    from gpserve.formats.tables.listings import suggestion_columns

    with connected(url) as client:
        found = client.pending(name)
        ids, x = [each.id for each in found.items], [each.x for each in found.items]
        if as_json:
            put_json(found, to)
        else:
            put_csv(
                suggestion_columns(found.inputs, ids, x, [each.fidelity for each in found.items]),
                to,
            )


@app.command(rich_help_panel=_PANEL)
def release(
    name: Name,
    ids: Annotated[list[int] | None, typer.Argument(help="Their ids; by default, all.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Give back suggested points that will not be run."""
    from gpserve.cli.results import put_json

    with connected(url) as client:
        released = client.release(name, ids or None)
    if as_json:
        put_json({"released": released})
    else:
        typer.echo(f"Released {released:,} points.")
