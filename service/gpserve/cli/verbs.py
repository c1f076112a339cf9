"""The verbs that talk to a running service. docs/client.md describes them."""

import typer

from gpserve.cli import ask, build, change, keep, plan

app = typer.Typer()
for group in (build, ask, plan, change, keep):
    app.add_typer(group.app)
