"""The `gpserve` command. Each verb imports what it needs when it runs, so `--help` is instant."""

import typer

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
    app(prog_name="gpserve")
