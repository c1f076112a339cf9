"""The verbs that make a surrogate and choose what it serves."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpserve.cli.common import (
    BUILD_PANEL,
    AsJson,
    Categorical,
    Check,
    ColumnNames,
    Costs,
    Decimal,
    Fidelities,
    Fields,
    Gradients,
    Integer,
    Name,
    Over,
    Periodic,
    Sheet,
    Split,
    Tables,
    Url,
    connected,
    fail,
    kind,
    reporting,
)
from gpserve.cli.verdict import conclude, report, validation_of
from gpserve.schemas.wording import counted

if TYPE_CHECKING:
    from gpserve.formats.tables.reader import Files
    from gpserve.schemas.rows import Batch

app = typer.Typer()

FitOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="An option of the fit, such as noise=fit."),
]
Validate = Annotated[bool, typer.Option(help="Validate the fit, which takes some refits.")]


@app.command(rich_help_panel=BUILD_PANEL)
def fit(
    files: Tables,
    outputs: Annotated[
        list[str] | None, typer.Option(help="The output columns: a,b or first..last.")
    ] = None,
    fields: Fields = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            help="The input columns.",
            show_default="those before the outputs, less counters and results",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The surrogate's name.", show_default="the file's")
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(help="Runs to validate with; again for a paired file.")
    ] = None,
    categorical: Categorical = None,
    integer: Integer = None,
    periodic: Periodic = None,
    coordinates: Annotated[
        Path | None, kind("A table with a column for each axis of the field.")
    ] = None,
    cheap: Annotated[
        list[Path] | None, kind("Runs of a cheaper model; again for a paired file.")
    ] = None,
    fidelities: Fidelities = None,
    costs: Costs = None,
    save: Annotated[
        Path | None, typer.Option(help="Fit here, with no service, and write this archive.")
    ] = None,
    options: FitOptions = None,
    validate: Validate = True,
    check: Check = False,
    names: ColumnNames = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    over: Over = None,
    gradients: Gradients = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a surrogate from a table of runs, fit it, and say whether to trust it.

    Run it again when the table has grown: only the new rows are added.
    """
    from gpserve.cli import columns, describing, fitting, printing
    from gpserve.cli.files import open_tables
    from gpserve.schemas.batches import checked

    def opened(paths: list[Path], sheet: str | None = None) -> "Files":
        return open_tables(paths, names, decimal, sheet, fields, over, gradients)

    with reporting(), nullcontext() if save else connected(url) as client:
        name, parsed = name or fitting.name_after(files[0]), fitting.parse_options(options or ())
        if save:
            _check_target(save, url)
        known = fitting.find(client, name) if client else None
        if cheap and not fidelities and not (known and known.fidelities):
            fidelities = "low,high"
        kinds = fitting.parse_kinds(categorical, integer, periodic, coordinates, fidelities, costs)
        definition, runs, unused = columns.read(
            opened(files, sheet), name, inputs or (), outputs or (), known, kinds
        )
        runs = checked(runs, definition)
        if cheap:
            definition, more = fitting.read_more(opened(cheap), definition, cheapest=True)
            runs = fitting.joined(runs, more)
        batches: dict[Split, Batch] = {"train": runs}
        if test:
            definition, batches["test"] = fitting.read_more(opened(test), definition)
        added = fitting.store(client, definition, known, batches) if client else len(runs.x)
        new = f", {added:,} of them new" if client else ""
        printing.note(f"{name}: {counted(len(runs.x), 'run')}{new}")
        describing.runs(definition, runs)
        printing.left_out(unused)
        if not inputs:
            printing.note("If an input is missing here, or is really a result, give --inputs.")
        read = {"added": added, **unused}
        if client:
            ended = fitting.fit_with_progress(client, name, parsed)
            report(client, name, ended, read, validate or check, check, as_json)
        elif save:
            model = fitting.fit_and_save(definition, batches, parsed, save)
            validation = validation_of(
                model.report, model.validation if validate or check else None
            )
            found = {"surrogate": model.surrogate, "fit": model.report, "validation": validation}
            conclude(found | {"saved": str(save)} | read, f"Saved {save}", check, as_json)


def _check_target(save: Path, url: str | None) -> None:
    from gpserve.local.files import require_writable

    if url:
        fail("--save fits with no service. Leave out --url, and use `gpserve import` afterwards.")
    if save.suffix.lower() != ".zip":  # which also keeps a table of runs from being overwritten
        fail(f"--save takes the name of an archive, such as model.zip, and not {save}.")
    require_writable(save)


@app.command(rich_help_panel=BUILD_PANEL)
def add(
    name: Name,
    files: Tables,
    split: Split = "train",
    fidelity: Annotated[
        str | None,
        typer.Option(help="That of these runs.", show_default="their column's, or the dearest"),
    ] = None,
    fields: Fields = None,
    names: ColumnNames = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    over: Over = None,
    gradients: Gradients = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Add the runs in a table. They count from the next fit on."""
    from gpserve.cli import fitting, printing
    from gpserve.cli.files import UNLIMITED, open_tables
    from gpserve.cli.results import put_json
    from gpserve.formats.tables import repeats
    from gpserve.formats.tables.records import read_runs
    from gpserve.schemas.batches import checked

    with connected(url) as client:
        tables = open_tables(files, names, decimal, sheet, fields, over, gradients)
        definition = client.definition(name)
        runs, unused = read_runs(tables, definition, UNLIMITED)
        runs, stored = (
            checked(runs, definition, fidelity),
            fitting.stored(client, definition, split),
        )
        added = client.add_batch(definition, runs, split)
        unused["notes"] += repeats.remarks(runs, stored, added.first_id)
        if as_json:
            return put_json(added.model_dump() | unused)
        printing.left_out(unused)
        return printing.say(
            f"Added {counted(added.added, 'run')}. {name} has {added.total:,} to {split} on."
        )


@app.command(rich_help_panel=BUILD_PANEL)
def refit(
    name: Name,
    options: FitOptions = None,
    validate: Validate = True,
    check: Check = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Fit a surrogate to the runs that it has now."""
    from gpserve.cli.fitting import fit_with_progress, parse_options

    with connected(url) as client:
        ended = fit_with_progress(client, name, parse_options(options or ()))
        report(client, name, ended, {}, validate or check, check, as_json)


@app.command(rich_help_panel=BUILD_PANEL)
def cancel(
    name: Name, fit: Annotated[int, typer.Argument(help="The fit's number.")], url: Url = None
) -> None:
    """Stop a fit."""
    with connected(url) as client:
        client.cancel(name, fit)
    typer.echo(f"Cancelled fit {fit} of {name}.")


@app.command(rich_help_panel=BUILD_PANEL)
def pin(
    name: Name,
    fit: Annotated[int | None, typer.Argument(help="Leave it out to let refits go live.")] = None,
    url: Url = None,
) -> None:
    """Serve one fit, whatever is fitted later."""
    with connected(url) as client:
        served = client.pin(name, fit).served_fit
    until = "whatever is fitted later" if fit else "until a refit replaces it"
    typer.echo(f"{name} serves fit {served}, {until}." if served else f"{name} has no fit yet.")
