"""The verbs that talk to a running service. docs/client.md describes them."""

import typer

from gpserve.cli import ask, build, change, draw, keep, optimum, plan

app = typer.Typer()
for group in (build, ask, optimum, draw, plan, change, keep):
    app.add_typer(group.app)
