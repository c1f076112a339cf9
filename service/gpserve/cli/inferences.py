"""The verb that matches measurements, and the flags that state them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpserve.cli.common import (
    AsJson,
    ColumnNames,
    Decimal,
    FitNumber,
    Name,
    Seed,
    Sheet,
    Url,
    connected,
)

if TYPE_CHECKING:
    from gpserve.client import Client
    from gpserve.schemas.inferences import Inference, Level, Measurement
    from gpserve.schemas.statistics import Estimate

app = typer.Typer()
_PANEL = "The measurements"


def _flag(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_PANEL)


Tables = Annotated[
    list[Path] | None,
    typer.Option("--measurements", help="A table, as `infer` takes.", rich_help_panel=_PANEL),
]
Measured = Annotated[
    list[str] | None, _flag("OUTPUT=VALUE", "A measured value; a curve or repeats with commas.")
]
Known = Annotated[list[str] | None, _flag("INPUT=VALUE", "A setting that all measurements share.")]
Std = Annotated[
    list[str] | None,
    _flag("[OUTPUT=]STD", "The noise: 0.1, 5% or a column's name. Several add in quadrature."),
]
Variance = Annotated[list[str] | None, _flag("[OUTPUT=]VARIANCE", "The same, as a variance.")]
Discrepancy = Annotated[
    bool | None,
    typer.Option(
        help="Whether the simulator may differ from reality.",
        show_default="if the measurements show it",
        rich_help_panel=_PANEL,
    ),
]


@app.command(rich_help_panel="Ask a surrogate")
def infer(
    name: Name,
    files: Annotated[
        list[Path] | None,
        typer.Argument(allow_dash=True, help="Tables of measurements; - is standard input."),
    ] = None,
    measured: Measured = None,
    known: Known = None,
    std: Std = None,
    variance: Variance = None,
    discrepancy: Discrepancy = None,
    figure: Annotated[Path | None, typer.Option(help="A .png or .svg file to draw it in.")] = None,
    to: Annotated[Path | None, typer.Option("--to", "-o", help="A file for the samples.")] = None,
    seed: Seed = None,
    fit: FitNumber = None,
    names: ColumnNames = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Infer the inputs that the measurements do not give."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_csv, put_json

    if not files and not measured:
        raise typer.BadParameter("Give a table, or a value.", param_hint="FILES or --measured")
    if figure and figure.suffix.lower() not in (".png", ".svg"):
        raise typer.BadParameter("The file must end in .png or .svg.", param_hint="--figure")
    with connected(url) as client:
        reading = names, decimal, sheet
        given = read_measured(client, name, files, measured, known, std, variance, reading) or []
        found = client.infer(name, given, discrepancy=discrepancy, seed=seed, fit=fit)
        if as_json:
            put_json(found, to)
        else:
            _show(found)
            if to:
                put_csv(zip(found.inputs, zip(*found.samples, strict=True), strict=True), to)
        printing.warnings(found.warnings)
        if figure:
            is_png = figure.suffix.lower() == ".png"
            drawn = client.figure(name, "posterior", "png" if is_png else "svg", answer=found.id)
            figure.write_bytes(drawn)
            printing.note(f"Wrote {figure}")


def read_measured(
    client: "Client",
    name: str,
    files: list[Path] | None,
    measured: Measured,
    known: Known,
    std: Std,
    variance: Variance,
    reading: tuple[str | None, str | None, str | None] = (None, None, None),
) -> "list[Measurement] | None":
    """None if there are none. `reading` is the columns' names, the decimal mark and the sheet."""
    if not files and not measured:
        if known or std or variance:
            raise typer.BadParameter("These need measurements.", param_hint="--known, --std")
        return None
    from gpserve.cli import printing
    from gpserve.cli.files import UNLIMITED, open_tables
    from gpserve.formats.tables.measurements import Statements, read_measurements

    stated = Statements(known or (), std or (), variance or (), measured or ())
    tables = open_tables(files or (), *reading)
    found = read_measurements(tables, client.definition(name), stated, UNLIMITED)
    printing.left_out({"ignored_columns": found.ignored_columns, "notes": found.notes})
    return found.measurements


def _show(found: "Inference") -> None:
    from gpserve.cli import printing

    rows = {**found.parameters, **{f"noise of {name}": k for name, k in found.noise.items()}}
    printing.table(["", "median", "95% interval"], ([name, *_cells(k)] for name, k in rows.items()))
    if len(found.modes) > 1:
        printing.say()
        printing.table(
            ["mode", *found.inputs],
            (
                [f"{mode.probability:.0%}", *(_cells(k)[0] for k in mode.parameters.values())]
                for mode in found.modes
            ),
        )
    samples, r_hat = found.convergence.effective_samples, found.convergence.r_hat
    printing.note(f"{samples:,.0f} effective samples, with an R-hat of {r_hat:.3f}.")


def _cells(found: "Estimate | Level") -> tuple[str, str]:
    from gpserve.schemas.inferences import Level

    if isinstance(found, Level):
        shares = sorted(found.probabilities.items(), key=lambda each: -each[1])
        return found.value, ", ".join(f"{level} {p:.0%}" for level, p in shares if p >= 0.005)
    return f"{found.value:.6g}", f"{found.lower:.6g} to {found.upper:.6g}"
