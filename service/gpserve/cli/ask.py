"""The verbs that put questions to a fitted surrogate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gpserve.cli.common import (
    AsJson,
    Check,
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
from gpserve.cli.declaring import Correlations, Distributions, read_correlations, read_distributions
from gpserve.cli.verdict import require_good

app = typer.Typer()
_PANEL = "Ask a surrogate"

Threshold = Annotated[float | None, typer.Option(help="A limit, in the output's units.")]


@app.command(rich_help_panel=_PANEL)
def predict(
    name: Annotated[str, typer.Argument(help="The surrogate's name, or an archive's file.")],
    files: Tables,
    to: Target = None,
    output: OneOutput = None,
    level: Annotated[float, typer.Option(help="The probability of the interval.")] = 0.95,
    noise: Annotated[bool, typer.Option(help="Count the noise of a new run in std.")] = True,
    gradient: Annotated[bool, typer.Option("--gradient", help="Add the mean's gradient.")] = False,
    mean_only: Annotated[bool, typer.Option("--mean-only", help="Give no std.")] = False,
    fit: FitNumber = None,
    names: ColumnNames = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Predict at the points in a table, and write CSV."""
    from functools import partial

    import gpserve
    from gpserve.cli import printing
    from gpserve.cli.files import UNLIMITED, open_tables
    from gpserve.cli.results import put_csv, put_json
    from gpserve.client.rows import from_points
    from gpserve.formats.tables.listings import prediction_columns
    from gpserve.formats.tables.records import read_points

    with connected(url) as client:
        tables = open_tables(files, names, decimal, sheet)
        if name.lower().endswith(".zip") and Path(name).is_file():
            loaded = gpserve.load(name, fit=fit)
            definition, ask = loaded.definition, partial(loaded.predict)
        else:
            definition, ask = client.definition(name), partial(client.predict, name, fit=fit)
        x, unused = read_points(tables, definition.inputs, UNLIMITED)
        include: list[Literal["gradient", "covariance"]] = ["gradient"] if gradient else []
        found = ask(
            from_points(x, definition),
            level=level,
            include_noise=noise,
            include=include,
            mean_only=mean_only,
            outputs=output,
        )
        printing.left_out(unused)
        if outside := int(found.extrapolated.sum()):
            printing.note(f"{outside:,} of {len(x):,} points lie outside the training runs.")
        outputs, flags = found.arrays(), found.extrapolated
        if as_json:
            put_json({"fit": found.fit, "extrapolated": flags, "outputs": outputs}, to)
        else:
            put_csv(prediction_columns(definition, x, outputs, flags), to)


@app.command(rich_help_panel=_PANEL)
def validate(
    name: Name,
    output: OneOutput = None,
    check: Check = False,
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Say how far a fit can be trusted."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        found = client.validation(name, output=output, fit=fit)
        printing.fit_warnings(client.get_fit(name, found.fit), output)
        printing.changes(client.changes(name, found.fit), found.fit)
        (put_json if as_json else printing.validation)(found)
        if check:
            declared = [output] if output else client.surrogate(name).outputs
            require_good(found, unfitted=len(found.outputs) < len(declared))


@app.command(rich_help_panel=_PANEL)
def compare(
    name: Name,
    fits: Annotated[
        list[int] | None, typer.Argument(help="The fits' numbers.", show_default="the two newest")
    ] = None,
    output: OneOutput = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Score fits side by side, on the same runs."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        found = client.compare(name, fits or (), output=output)
        (put_json if as_json else printing.comparison)(found)


@app.command(rich_help_panel=_PANEL)
def learning_curve(
    name: Name,
    output: OneOutput = None,
    target: Annotated[
        float | None, typer.Option(help="The error to reach.", show_default="half of today's")
    ] = None,
    metric: Annotated[
        Literal["relative_l2", "nrmse", "rmse"], typer.Option(help="How errors are measured.")
    ] = "relative_l2",
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Say whether more runs would help, and about how many."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        found = client.learning_curve(name, output=output, target=target, metric=metric, fit=fit)
        (put_json if as_json else printing.learning_curves)(found)


@app.command(rich_help_panel=_PANEL)
def statistics(
    name: Name,
    output: OneOutput = None,
    threshold: Threshold = None,
    quantile: Annotated[list[float] | None, typer.Option(help="Such as 0.99.")] = None,
    inputs: Distributions = None,
    correlations: Correlations = None,
    seed: Seed = None,
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Give the outputs' mean, spread and quantiles, and the chance of passing a threshold.

    --input and --correlation hold for this answer only.
    """
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        declared = client.definition(name)
        found = client.statistics(
            name,
            output=output,
            threshold=threshold,
            quantiles=quantile,
            pointwise=as_json,
            inputs=read_distributions(inputs or (), declared),
            correlations=read_correlations(correlations, declared) if correlations else None,
            seed=seed,
            fit=fit,
        )
        (put_json if as_json else printing.statistics)(found)


@app.command(rich_help_panel=_PANEL)
def sensitivity(
    name: Name,
    output: OneOutput = None,
    seed: Seed = None,
    fit: FitNumber = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Rank the inputs by their Sobol indices, or by Shapley effects if they are correlated."""
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    with connected(url) as client:
        found = client.sensitivity(name, output=output, seed=seed, fit=fit)
        (put_json if as_json else printing.sensitivity)(found)
