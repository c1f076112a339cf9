"""The verbs that talk to a running service. docs/client.md describes them."""

import typer

from gpserve.cli import ask, build, change, create, draw, inferences, keep, optimum, plan, run

app = typer.Typer()
for group in (build, create, run, ask, optimum, inferences, draw, plan, change, keep):
    app.add_typer(group.app)
