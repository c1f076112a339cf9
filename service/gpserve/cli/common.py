"""What the verbs that talk to a service share: their flags, and how they end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer

from gpserve.errors import ServiceError

if TYPE_CHECKING:
    from gpserve.client import Client


class Exit(IntEnum):
    REFUSED = 1  # bad input, or the service said no. A wrong flag gives 2, as everywhere.
    NO_SERVICE = 3
    FIT_FAILED = 4
    NOT_GOOD = 5


Name = Annotated[str, typer.Argument(help="The surrogate's name.")]
Url = Annotated[
    str | None,
    typer.Option(
        help="The service. A token is taken from GPSERVE_TOKEN or GPSERVE_READ_TOKEN.",
        show_default="GPSERVE_URL, or http://127.0.0.1:8000",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FitNumber = Annotated[
    int | None, typer.Option(min=1, help="The fit to use.", show_default="the one that is served")
]
OneOutput = Annotated[str | None, typer.Option(help="One output's name.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same answer.")]
Target = Annotated[
    Path | None,
    typer.Option("--to", "-o", help="The file to write.", show_default="standard output"),
]
Split = Annotated[Literal["train", "test"], typer.Option(help="Fits learn from train alone.")]
Check = Annotated[bool, typer.Option("--check", help="Exit with 5 unless every verdict is good.")]

BUILD_PANEL = "Build a surrogate"


def kind(about: str, metavar: str | None = None) -> Any:
    return typer.Option(help=about, metavar=metavar, rich_help_panel="Kinds of input and of run")


Categorical = Annotated[list[str] | None, kind("Inputs whose numbers are choices, as words are.")]
Integer = Annotated[list[str] | None, kind("Inputs that take whole numbers only.")]
Periodic = Annotated[list[str] | None, kind("An input that wraps.", "NAME=PERIOD")]
Fidelities = Annotated[str | None, kind("Their names, cheapest first: coarse,fine.")]
Costs = Annotated[str | None, kind("Of a run at each fidelity, for suggestions: 1,40.")]

_TABLE = "Reading the table"
Tables = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILES...",
        allow_dash=True,
        help="CSV, TSV, blank-separated text or xlsx; - is standard input. "
        "Several files are one table, paired by id or by row.",
    ),
]
ColumnNames = Annotated[
    str | None,
    typer.Option(
        help="Names for all columns, if there is no header: a,b,c.", rich_help_panel=_TABLE
    ),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal mark, if 1,250 could be either number.", rich_help_panel=_TABLE),
]
Sheet = Annotated[
    str | None, typer.Option(help="The sheet, if several hold a table.", rich_help_panel=_TABLE)
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="NAME[=FIRST..LAST]",
        help="An output that is a curve or a map, and its columns unless they are plain.",
    ),
]
Over = Annotated[
    str | None,
    typer.Option(help="A long table's columns of coordinates: x,y.", rich_help_panel=_TABLE),
]
Gradients = Annotated[
    bool | None,
    typer.Option(
        help="Take columns such as dy/dx and dy_dx as gradients, or none.",
        show_default="only d(y)/d(x)",
        rich_help_panel=_TABLE,
    ),
]


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    from gpserve.client import Client

    with reporting(), Client(url) as client:
        yield client


@contextmanager
def reporting() -> Iterator[None]:
    """What goes wrong meanwhile ends the command with a message and a code."""
    from gpserve.client import FitError, NoServiceError

    try:
        yield
    except NoServiceError as error:
        fail(str(error), Exit.NO_SERVICE)
    except FitError as error:
        fail(str(error), Exit.FIT_FAILED)
    except ServiceError as error:
        fail(str(error))
    except BrokenPipeError:  # as after `| head`; Typer ends quietly
        raise
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def fail(message: str, code: Exit = Exit.REFUSED) -> NoReturn:
    print(f"gpserve: {message}", file=sys.stderr)
    raise typer.Exit(code)
