"""The verbs that list, move and delete surrogates."""

from pathlib import Path
from typing import Annotated

import typer

from gpserve.cli.common import AsJson, Name, Split, Url, connected, fail
from gpserve.formats.export import FORMATS
from gpserve.schemas.wording import counted

app = typer.Typer()
_PANEL = "Keep surrogates"
_MODELS = ", ".join(f".{each}" for each in FORMATS)


@app.command("list", rich_help_panel=_PANEL)
def list_surrogates(as_json: AsJson = False, url: Url = None) -> None:
    """List the surrogates."""
    from gpserve.cli import describing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        (put_json if as_json else describing.surrogates)(client.surrogates())


@app.command(rich_help_panel=_PANEL)
def show(name: Name, as_json: AsJson = False, url: Url = None) -> None:
    """Show a surrogate's variables, its newest fits, and what the served one chose."""
    from gpserve.cli import describing, printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        found, fits, page = (
            client.surrogate(name),
            client.fits(name, limit=10),
            client.page_url(name),
        )
        if as_json:
            put_json(found.model_dump(mode="json") | {"fits": fits, "page": page})
        else:
            served = client.get_fit(name, found.served_fit) if found.served_fit else None
            describing.surrogate(found, fits, served)
            if served:
                printing.changes(client.changes(name, served.number), served.number)
            printing.say(f"\n{page}")


@app.command(rich_help_panel=_PANEL)
def export(
    name: Name,
    file: Annotated[
        Path | None,
        typer.Argument(
            help=f".zip for an archive, .csv for the runs; for the model {_MODELS}.",
            show_default="NAME.zip",
        ),
    ] = None,
    fit: Annotated[int | None, typer.Option(min=1, help="Export only this fit.")] = None,
    split: Split = "train",
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Write a surrogate to a file: as an archive, as a model for other programs, or its runs."""
    from gpserve.cli.results import put_csv, put_json

    file = file or Path(f"{name}.zip")
    if (kind := file.suffix.lower())[1:] not in ("zip", "csv", *FORMATS):
        raise typer.BadParameter(f"It must end in one of .zip, .csv, {_MODELS}.", param_hint="FILE")
    if kind == ".csv" and file.exists():  # it may be the table that the runs came from
        fail(f"{file} exists. Delete it first, or choose another name.")
    with connected(url) as client:
        if kind == ".csv":
            from gpserve.cli.fitting import stored
            from gpserve.formats.tables.listings import run_columns

            definition = client.definition(name)
            put_csv(run_columns(definition, stored(client, definition, split, fit=fit)), file)
        else:
            client.export(name, file, fit=fit)
    if as_json:
        put_json({"file": str(file), "bytes": file.stat().st_size})
    else:
        typer.echo(f"Wrote {file}")


@app.command("import", rich_help_panel=_PANEL)
def import_archive(
    file: Annotated[Path, typer.Argument(help="An archive that `gpserve export` wrote.")],
    name: Annotated[str | None, typer.Option(help="A new name for the surrogate.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a surrogate from an archive."""
    from gpserve.cli.results import put_json

    with connected(url) as client:
        made = client.import_archive(file, name=name)
        if as_json:
            put_json(made)
        else:
            typer.echo(f"Imported {made.name}: {client.page_url(made.name)}")


@app.command(rich_help_panel=_PANEL)
def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    url: Url = None,
) -> None:
    """Delete a surrogate with all its runs and fits."""
    with connected(url) as client:
        runs = client.surrogate(name).evaluations
        if not yes:
            stored = counted(runs.train + runs.test, "run")
            typer.confirm(f"Delete {name} and its {stored}?", abort=True)
        client.delete(name)
    typer.echo(f"Deleted {name}.")


@app.command(rich_help_panel=_PANEL)
def delete_fit(
    name: Name,
    fits: Annotated[list[int], typer.Argument(metavar="FITS...", help="The fits' numbers.")],
    url: Url = None,
) -> None:
    """Delete fits, other than the one that is served."""
    with connected(url) as client:
        for number in fits:
            client.delete_fit(name, number)
            typer.echo(f"Deleted fit {number} of {name}.")
