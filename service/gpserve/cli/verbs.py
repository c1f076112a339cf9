"""The verbs that talk to a running service. docs/client.md describes them."""

import typer

from gpserve.cli import ask, build, change, create, draw, keep, optimum, plan, run

app = typer.Typer()
for group in (build, create, run, ask, optimum, draw, plan, change, keep):
    app.add_typer(group.app)
