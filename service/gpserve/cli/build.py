"""The verbs that make a surrogate and choose what it serves."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpserve.cli.common import (
    AsJson,
    Check,
    ColumnNames,
    Decimal,
    Exit,
    Fields,
    Gradients,
    Name,
    Over,
    Sheet,
    Split,
    Tables,
    Url,
    connected,
)
from gpserve.schemas.wording import counted

if TYPE_CHECKING:
    from gpserve.client import Client
    from gpserve.formats.tables.reader import Files
    from gpserve.schemas.validation import Validation

app = typer.Typer()
_PANEL = "Build a surrogate"

FitOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="An option of the fit, such as noise=fit."),
]
Validate = Annotated[bool, typer.Option(help="Validate the fit, which takes some refits.")]


def _kind(about: str, metavar: str | None = None) -> Any:
    return typer.Option(help=about, metavar=metavar, rich_help_panel="Kinds of input and of run")


@app.command(rich_help_panel=_PANEL)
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
    categorical: Annotated[
        list[str] | None, _kind("Inputs whose numbers are choices, as words are.")
    ] = None,
    integer: Annotated[list[str] | None, _kind("Inputs that take whole numbers only.")] = None,
    periodic: Annotated[list[str] | None, _kind("An input that wraps.", "NAME=PERIOD")] = None,
    coordinates: Annotated[
        Path | None, _kind("A table with a column for each axis of the field.")
    ] = None,
    cheap: Annotated[
        list[Path] | None, _kind("Runs of a cheaper model; again for a paired file.")
    ] = None,
    fidelities: Annotated[str | None, _kind("Their names, cheapest first: coarse,fine.")] = None,
    costs: Annotated[str | None, _kind("Of a run at each fidelity, for suggestions: 1,40.")] = None,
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

    with connected(url) as client:
        name, parsed = name or fitting.name_after(files[0]), fitting.parse_options(options or ())
        known = fitting.find(client, name)
        if cheap and not fidelities and not (known and known.fidelities):
            fidelities = "low,high"
        kinds = fitting.parse_kinds(categorical, integer, periodic, coordinates, fidelities, costs)
        definition, runs, unused = columns.read(
            opened(files, sheet), name, inputs or (), outputs or (), known, kinds
        )
        runs, tests = checked(runs, definition), None
        if cheap:
            definition, more = fitting.read_more(opened(cheap), definition, cheapest=True)
            runs = fitting.joined(runs, more)
        if test:
            definition, tests = fitting.read_more(opened(test), definition)
        added = fitting.store(client, definition, known, {"train": runs, "test": tests})
        printing.note(f"{name}: {counted(len(runs.x), 'run')}, {added:,} of them new")
        describing.runs(definition, runs)
        printing.left_out(unused)
        if not inputs:
            printing.note("If an input is missing here, or is really a result, give --inputs.")
        read = {"added": added, **unused}
        _fit_and_report(client, name, parsed, read, validate or check, check, as_json)


@app.command(rich_help_panel=_PANEL)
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


@app.command(rich_help_panel=_PANEL)
def refit(
    name: Name,
    options: FitOptions = None,
    validate: Validate = True,
    check: Check = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Fit a surrogate to the runs that it has now."""
    from gpserve.cli.fitting import parse_options

    with connected(url) as client:
        parsed = parse_options(options or ())
        _fit_and_report(client, name, parsed, {}, validate or check, check, as_json)


def _fit_and_report(
    client: "Client",
    name: str,
    options: dict[str, Any],
    read: dict[str, Any],
    validate: bool,
    check: bool,
    as_json: bool,
) -> None:
    from gpserve.cli import fitting, printing
    from gpserve.cli.results import put_json

    ended = fitting.fit_with_progress(client, name, options)
    printing.fit_warnings(ended)
    validation = None
    if validate:
        with printing.console(stderr=True).status("Validating"):
            validation = client.validation(name, fit=ended.number)
    surrogate, page = client.surrogate(name), client.page_url(name)
    if surrogate.default_fit:
        printing.note(f"Fit {surrogate.default_fit} is pinned, and so is still the one served.")
    elif (surrogate.served_fit or 0) < ended.number:
        printing.note(
            f"Fit {ended.number} lacks an output, so fit {surrogate.served_fit} is still the one "
            f"served. `gpserve pin {name} {ended.number}` serves it all the same."
        )
    if as_json:
        report = {"surrogate": surrogate, "fit": ended, "validation": validation, "page": page}
        put_json(report | read)
    else:
        if validation:
            printing.note("")
            printing.validation(validation)
        printing.say(f"\n{page}")
    if check and validation:
        unfitted = len(validation.outputs) < len(ended.outputs)
        require_good(validation, unfitted=unfitted)


def require_good(validation: "Validation", *, unfitted: bool = False) -> None:
    if unfitted or any(each.verdict.code != "good" for each in validation.outputs.values()):
        raise typer.Exit(Exit.NOT_GOOD)


@app.command(rich_help_panel=_PANEL)
def cancel(
    name: Name, fit: Annotated[int, typer.Argument(help="The fit's number.")], url: Url = None
) -> None:
    """Stop a fit."""
    with connected(url) as client:
        client.cancel(name, fit)
    typer.echo(f"Cancelled fit {fit} of {name}.")


@app.command(rich_help_panel=_PANEL)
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
