"""The `gpserve` command. Each verb imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc
import sys

import typer

from gpserve import schemas
from gpserve.cli import service, verbs

app = typer.Typer(
    help="Gaussian-process surrogates for slow simulators, as a service.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(service.app)
app.add_typer(verbs.app)


def main() -> None:
    if sys.argv[1:2] not in (["serve"], ["worker"]):
        _start_and_end_quickly()
    app(prog_name="gpserve")


def _start_and_end_quickly() -> None:
    """Most verbs make a request or two, and spend far longer on their imports."""
    gc.set_threshold(200_000)  # imports make many objects, and next to no garbage
    atexit.register(gc.freeze)  # nor is there need to search them all at the end
    schemas.SPARING = True
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its own, optional command line
