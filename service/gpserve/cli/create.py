"""The verb that declares a surrogate before it has any runs."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from gpserve.cli.common import (
    BUILD_PANEL,
    AsJson,
    Categorical,
    Costs,
    Fidelities,
    Integer,
    Name,
    Periodic,
    Url,
    connected,
)
from gpserve.cli.declaring import Correlations, read_correlations
from gpserve.errors import InvalidError

app = typer.Typer()

_SHORTHAND = re.compile(r"\s*(levels|categorical|integer)\s*(\(.*)", re.DOTALL)
_OUTPUT = re.compile(r'(?:"[^"]*"|\([^()]*\)|[^,])+')  # commas part them, but not in u(x,t)
Many = list[str] | None


@app.command(rich_help_panel=BUILD_PANEL)
def create(
    name: Name,
    inputs: Annotated[
        list[str],
        typer.Option(
            "--input",
            metavar="NAME=DISTRIBUTION",
            help="Such as 'load=uniform(1,9)', 't=normal(3,0.1)', 'ribs=integer(2,8)' or "
            "'material=levels(steel,oak)'.",
        ),
    ],
    outputs: Annotated[
        list[str],
        typer.Option(
            "--output",
            metavar="NAME[=SIZE|=FILE]",
            help="In the order that runs give them. A field has a size, or a table of coordinates.",
        ),
    ],
    units: Annotated[
        Many, typer.Option("--unit", metavar="NAME=UNIT", help="Of an input or an output.")
    ] = None,
    bounds: Annotated[
        Many,
        typer.Option(metavar="OUTPUT=LOWER,UPPER", help="Which it cannot pass. One may be empty."),
    ] = None,
    correlations: Correlations = None,
    categorical: Categorical = None,
    integer: Integer = None,
    periodic: Periodic = None,
    fidelities: Fidelities = None,
    costs: Costs = None,
    description: Annotated[str | None, typer.Option(help="What it stands for.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Declare a surrogate's inputs and outputs, for `gpserve run` to fill with runs."""
    from gpserve.cli import describing, fitting
    from gpserve.cli.results import put_json
    from gpserve.formats.tables.names import split_names
    from gpserve.schemas.rows import quoted

    def among(variables: list[dict[str, Any]], wanted: str, flag: str) -> dict[str, Any]:
        if found := [each for each in variables if each["name"] == wanted]:
            return found[0]
        known = quoted([each["name"] for each in variables])
        raise InvalidError(f"{flag} names {wanted!r}, which is not one of {known}.")

    with connected(url) as client:
        kinds = fitting.parse_kinds(categorical, integer, periodic, None, fidelities, costs)
        choices = split_names(",".join(kinds.categorical))
        x = [_input(each, text, each in choices) for each, text in _assigned(inputs)]
        y = [
            _output(*each)
            for each in _assigned([k for text in outputs for k in _OUTPUT.findall(text)])
        ]
        for each in choices:
            among(x, each, "--categorical")["type"] = "categorical"
        for each in split_names(",".join(kinds.integer)):
            among(x, each, "--integer")["type"] = "integer"
        for each, period in kinds.periods.items():
            among(x, each, "--periodic")["period"] = period
        for each, unit in _assigned(units):
            among(x + y, each, "--unit")["unit"] = unit
        for each, text in _assigned(bounds):
            among(y, each, "--bounds").update(_bounds(text))
        created = client.create(
            name,
            x,
            y,
            description=description,
            fidelities=kinds.fidelities or None,
            costs=kinds.costs or None,
            correlations=read_correlations(correlations or ()) or None,
        )
        if as_json:
            put_json(created)
        else:
            describing.surrogate(created, [], None)


def _assigned(options: Many) -> list[tuple[str, str]]:
    """Each NAME=TEXT. A name that is given twice is left for the definition to refuse."""
    from gpserve.formats.tables.ranges import split_fields

    return [pair for option in options or () for pair in split_fields([option]).items()]


def _input(name: str, text: str, is_choice: bool) -> dict[str, Any]:
    from gpserve.cli.distributions import read_distribution

    declared: dict[str, Any] = {"name": name}
    if not text:
        return declared
    if short := _SHORTHAND.fullmatch(text):
        is_choice = short[1] != "integer"
        declared["type"] = "categorical" if is_choice else "integer"
        text = ("discrete" if is_choice else "uniform") + short[2]
    distribution = read_distribution(text, of_levels=is_choice)
    if isinstance((values := getattr(distribution, "values", [0]))[0], str):
        declared["levels"] = values
        if distribution.type == "discrete" and distribution.weights is None:
            return declared
    return declared | {"distribution": distribution}


def _output(name: str, text: str) -> dict[str, Any]:
    from gpserve.cli.fitting import read_coordinates

    if text.strip().isdecimal():
        return {"name": name, "size": int(text)}
    return {"name": name, "coordinates": read_coordinates(Path(text)) if text else None}


def _bounds(text: str) -> dict[str, float | None]:
    try:
        lower, upper = (float(each) if each.strip() else None for each in text.split(","))
    except ValueError as error:
        raise InvalidError("Write --bounds as in fraction=0,1, or mass=0, for one.") from error
    return {"lower": lower, "upper": upper}
