"""The verbs that run the service and look after its database."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpserve.errors import StartupError

if TYPE_CHECKING:
    from gpserve.settings import Settings

app = typer.Typer()
_PANEL = "Run the service"


def _flag(*names: str, about: str, default: str) -> Any:
    """A flag that overrides the setting of its name, which otherwise comes from the environment."""
    return typer.Option(*names, help=about, show_default=default)


Database = Annotated[
    str | None, _flag(about="A SQLite or PostgreSQL URL.", default="sqlite:///gpserve.db")
]
FitTimeLimit = Annotated[
    float | None, _flag(about="Seconds after which a fit is stopped.", default="3600")
]


@app.command(rich_help_panel=_PANEL)
def serve(
    host: Annotated[
        str | None, _flag(about="Any address but loopback needs a token.", default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, _flag(about="0 takes any free port.", default="8000")] = None,
    database: Database = None,
    fit_time_limit: FitTimeLimit = None,
    demo: Annotated[
        bool | None, _flag(about="Make sure that a fitted surrogate 'beam' exists.", default="off")
    ] = None,
    worker: Annotated[
        bool | None, _flag(about="Run fits here, as well as answer requests.", default="on")
    ] = None,
) -> None:
    """Start the service.

    Each flag is also an environment variable: GPSERVE_PORT, and so on. GPSERVE_TOKEN and
    GPSERVE_READ_TOKEN turn on access control.
    """
    with _configured(
        host=host,
        port=port,
        database=database,
        fit_time_limit=fit_time_limit,
        demo=demo,
        worker=worker,
    ) as settings:
        from gpserve.api import server

        server.serve(settings)


@app.command(rich_help_panel=_PANEL)
def worker(database: Database = None, fit_time_limit: FitTimeLimit = None) -> None:
    """Run fits for the services that share this database, and answer no requests."""
    with _configured(database=database, fit_time_limit=fit_time_limit, worker=True) as settings:
        from gpserve.runtime.node import open_node

        with open_node(settings):
            while True:
                time.sleep(1)


@app.command(rich_help_panel=_PANEL)
def backup(
    target: Annotated[Path, typer.Argument(help="The file to write. It must not exist.")],
    database: Database = None,
) -> None:
    """Copy a SQLite database consistently, even while the service is using it."""
    with _configured(database=database) as settings:
        from gpserve.storage.backup import back_up

        back_up(settings.database, target)
    typer.echo(f"Wrote {target}. To restore it, serve it with --database sqlite:///{target}")


@contextmanager
def _configured(**flags: Any) -> Iterator["Settings"]:
    """The settings and the logs of a process that Ctrl-C or SIGTERM stops in good order."""
    from gpserve import logs
    from gpserve.settings import load

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    try:
        settings = load(**{name: value for name, value in flags.items() if value is not None})
        logs.configure(settings)
        yield settings
    except StartupError as error:
        typer.echo(f"gpserve: {error}", err=True)
        raise typer.Exit(1) from error
