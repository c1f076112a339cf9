"""The verbs that talk to a running service. docs/client.md describes them."""

import typer

from gpserve.cli import ask, build, change, draw, keep, plan

app = typer.Typer()
for group in (build, ask, draw, plan, change, keep):
    app.add_typer(group.app)
