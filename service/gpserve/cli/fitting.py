"""From a table to a fitted surrogate: which rows are new, and the fit's progress."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gpserve.cli import printing
from gpserve.client import Client
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.formats.tables.repeats import keys
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition


def name_after(file: Path) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", file.stem).strip("._-")[:64] or "surrogate"


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """KEY=VALUE, where a value is JSON or else a word."""
    parsed = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals:
            raise InvalidError(f"Write the option {option!r} as KEY=VALUE, as in kernel=matern52.")
        try:
            parsed[key] = json.loads(value)
        except ValueError:
            parsed[key] = value
    return parsed


def find(client: Client, name: str) -> Definition | None:
    with suppress(NotFoundError):
        return client.definition(name)
    return None


def add_new(client: Client, name: str, batch: Batch, split: Split) -> int:
    """Store the rows that are not stored yet, so that the command can be run on a growing file."""
    stored = Counter(keys(client.evaluations(name, split)))
    if lacking := (stored - Counter(keys(batch))).total():
        # It may be another simulator's file of the same name, or have a corrected value.
        runs = f"{lacking:,} {split} runs that are" if lacking > 1 else f"a {split} run that is"
        raise ConflictError(
            f"{name!r} holds {runs} not in this file. To keep both, run "
            f"`gpserve add {name} FILE` and `gpserve refit {name}`. Or choose another --name."
        )
    stored.update(keys(client.evaluations(name, split, withdrawn=True)))
    new = []
    for row, key in enumerate(keys(batch)):
        stored[key] -= 1
        if stored[key] < 0:
            new.append(row)
    if new:
        y_std = None if batch.y_std is None else batch.y_std[new]
        labels = None if batch.labels is None else [batch.labels[row] for row in new]
        client.add(name, batch.x[new], batch.y[new], y_std=y_std, labels=labels, split=split)
    return len(new)


def fit_with_progress(client: Client, name: str, options: dict[str, Any]) -> Fit:
    started = client.start_fit(name, **options)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=printing.console(stderr=True)) as progress:
        bar = progress.add_task("Waiting for a worker", total=1)

        def show(fit: Fit) -> None:
            doing = {"queued": "Waiting for a worker", "running": f"Fitting {fit.stage or ''}"}
            text = doing.get(fit.state, f"Fit {fit.number} {fit.state}")
            progress.update(bar, completed=fit.progress, description=text)

        try:
            return client.wait(name, started.number, on_progress=show)
        except KeyboardInterrupt:
            printing.note(f"The fit goes on. `gpserve cancel {name} {started.number}` stops it.")
            raise
