"""The verbs that change a surrogate's variables and runs. Its stored fits keep working."""

from typing import Annotated

import typer

from gpserve.cli.common import Name, Url, connected
from gpserve.cli.declaring import Correlations, Distributions, read_correlations, read_distributions

app = typer.Typer()
_PANEL = "Change a surrogate"

RowIds = Annotated[list[int], typer.Argument(metavar="IDS...", help="The rows' ids.")]


@app.command(rich_help_panel=_PANEL)
def rename(
    name: Name,
    variable: Annotated[str, typer.Argument(help="An input or an output.")],
    new_name: Annotated[str, typer.Argument(help="What to call it from now on.")],
    url: Url = None,
) -> None:
    """Rename an input or an output."""
    with connected(url) as client:
        client.rename(name, variable, new_name)
    typer.echo(f"Renamed {variable} to {new_name}.")


@app.command(rich_help_panel=_PANEL)
def declare(
    name: Name, inputs: Distributions = None, correlations: Correlations = None, url: Url = None
) -> None:
    """Give inputs their distributions and correlations. That needs no refit."""
    if not (inputs or correlations):
        raise typer.BadParameter("Give --input, --correlation or both.")
    with connected(url) as client:
        declared = client.definition(name)
        given = read_distributions(inputs or (), declared).items()
        client.update(
            name,
            inputs=[{"name": each, "distribution": distribution} for each, distribution in given],
            correlations=read_correlations(correlations or (), declared),
        )
    typer.echo("Declared. Statistics and suggestions follow it from now on.")


@app.command(rich_help_panel=_PANEL)
def add_output(
    name: Name,
    output: Annotated[str, typer.Argument(help="The new output's name.")],
    unit: Annotated[str | None, typer.Option(help="Such as MPa.")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="Of a field: its values.")] = None,
    url: Url = None,
) -> None:
    """Declare one more output. The runs so far have no value for it."""
    with connected(url) as client:
        client.add_outputs(name, [{"name": output, "unit": unit, "size": size}])
    typer.echo(f"Added {output}. Add runs that give it, and then refit.")


@app.command(rich_help_panel=_PANEL)
def withdraw(name: Name, ids: RowIds, url: Url = None) -> None:
    """Keep wrong runs out of later fits."""
    with connected(url) as client:
        for row_id in ids:
            client.withdraw(name, row_id)
            typer.echo(f"Withdrew row {row_id}.")


@app.command(rich_help_panel=_PANEL)
def restore(name: Name, ids: RowIds, url: Url = None) -> None:
    """Bring withdrawn runs back, under new ids."""
    with connected(url) as client:
        for row_id in ids:
            typer.echo(f"Row {row_id} is in use as row {client.restore(name, row_id).id}.")
