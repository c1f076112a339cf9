"""The verbs that draw sample paths and figures."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from gpserve.cli.ask import Threshold
from gpserve.cli.common import (
    AsJson,
    ColumnNames,
    Decimal,
    FitNumber,
    Name,
    OneOutput,
    Seed,
    Sheet,
    Tables,
    Target,
    Url,
    connected,
)

app = typer.Typer()
_PANEL = "Ask a surrogate"


@app.command(rich_help_panel=_PANEL)
def samples(
    name: Name,
    files: Tables,
    count: Annotated[int, typer.Option(min=1, help="How many paths.")] = 10,
    prior: Annotated[bool, typer.Option("--prior", help="Draw from the prior.")] = False,
    output: OneOutput = None,
    seed: Seed = None,
    to: Target = None,
    fit: FitNumber = None,
    names: ColumnNames = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Draw whole functions at the points in a table, and write CSV with a column for each."""
    from gpserve.cli import printing
    from gpserve.cli.files import UNLIMITED, open_tables
    from gpserve.cli.results import put_csv, put_json
    from gpserve.client.rows import from_points
    from gpserve.formats.tables.listings import sample_columns
    from gpserve.formats.tables.records import read_points

    with connected(url) as client:
        tables, definition = open_tables(files, names, decimal, sheet), client.definition(name)
        x, unused = read_points(tables, definition.inputs, UNLIMITED)
        printing.left_out(unused)
        paths = client.samples(
            name,
            from_points(x, definition),
            count,
            source="prior" if prior else "posterior",
            seed=seed,
            outputs=output,
            fit=fit,
        )
        if as_json:
            put_json({"outputs": paths}, to)
        else:
            put_csv(sample_columns(definition, x, paths), to)


@app.command(rich_help_panel=_PANEL)
def figure(
    name: Name,
    figure: Annotated[str, typer.Argument(help="Such as predictions or cross-sections.")],
    to: Annotated[
        Path | None,
        typer.Option(
            "--to", "-o", help="A .png, .svg or .json file.", show_default="NAME-FIGURE.png"
        ),
    ] = None,
    output: OneOutput = None,
    shown: Annotated[list[str] | None, typer.Option("--input", help="An input to show.")] = None,
    nominal: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Where to hold an input.")
    ] = None,
    point: Annotated[
        int | None, typer.Option(min=0, help="The index of the field's value to show.")
    ] = None,
    threshold: Threshold = None,
    answer: Annotated[
        int | None,
        typer.Option(
            min=1, help="The id of an optimum or an inference.", show_default="the newest"
        ),
    ] = None,
    seed: Seed = None,
    fit: FitNumber = None,
    url: Url = None,
) -> None:
    """Save a figure."""
    to = to or Path(f"{name}-{figure}.png")
    if (form := to.suffix.lower().lstrip(".")) not in ("png", "svg", "json"):
        raise typer.BadParameter("The file must end in .png, .svg or .json.", param_hint="--to")
    if not all("=" in each for each in nominal or ()):
        raise typer.BadParameter("Write it as NAME=VALUE.", param_hint="--nominal")
    held = {key: value for key, _, value in (each.rpartition("=") for each in nominal or ())}
    with connected(url) as client:
        content = client.figure(
            name,
            figure,
            cast(Any, form),
            output=output,
            inputs=shown or (),
            nominal=held,
            point=point,
            threshold=threshold,
            answer=answer,
            seed=seed,
            fit=fit,
        )
        to.write_bytes(content)
    typer.echo(f"Wrote {to}")
