"""The verbs that talk to a running service."""

import typer

app = typer.Typer()
