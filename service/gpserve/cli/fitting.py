"""From a table to a fitted surrogate: which columns are what, and which rows are new."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gpserve.cli import printing
from gpserve.cli.files import UNLIMITED
from gpserve.client import Client
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.formats.tables import records
from gpserve.formats.tables.names import loosely, split_names
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.table import Table
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Batch, Dataset, quoted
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


def read(
    files: Files, name: str, inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[Definition, Batch, records.LeftOut]:
    """The surrogate that a table stands for, and its runs."""
    flags = [*inputs, *outputs]
    table = files.read(UNLIMITED, [*flags, *(each for flag in flags for each in split_names(flag))])
    if not outputs:
        columns = quoted([each for each in table.names if each])
        raise InvalidError(f"Say which columns are outputs, with --outputs. There are {columns}.")
    chosen = _columns(table, outputs)
    try:
        definition = Definition.model_validate(
            {
                "name": name,
                "inputs": [{"name": n} for n in _columns(table, inputs) or _inputs(table, chosen)],
                "outputs": [{"name": each} for each in chosen],
            }
        )
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidError(f"{first['loc'][0] if first['loc'] else 'columns'}: {cause}.") from error
    return definition, *records.runs_in(table, definition)


def _columns(table: Table, flags: Sequence[str]) -> list[str]:
    """The columns that flags such as `a,b` or `a..c` name. A name may itself hold commas."""
    known = set(map(loosely, table.names))
    chosen: list[int] = []
    for flag in flags:
        pieces = split_names(flag) if '"' in flag else flag.split(",")
        while pieces:
            sizes = range(len(pieces), 1, -1)
            size = next((n for n in sizes if loosely(",".join(pieces[:n])) in known), 1)
            name, pieces = ",".join(pieces[:size]).strip(), pieces[size:]
            ends = [name] if loosely(name) in known else name.split("..", 1)
            found = [table.find([end.strip()])[end.strip()] for end in ends if name]
            chosen += range(min(found), max(found) + 1) if found else ()
    return [table.names[j] for j in chosen if table.names[j]]


def _inputs(table: Table, outputs: Sequence[str]) -> list[str]:
    """The numeric columns before the first output.

    Those after it are more likely other results, and a result taken for an input would make the
    model look better than it is.
    """
    reserved = {*outputs, records.LABEL, *map(records.noise_column, outputs)}
    usable = [
        column.name
        for column in preview(table, 0).columns
        if column.numeric and not column.counter and column.name not in reserved
    ]
    first_output = min(map(table.names.index, outputs), default=0)
    if not usable:
        raise InvalidError("No column of numbers is left to be an input. Name some with --inputs.")
    return [name for name in usable if table.names.index(name) < first_output] or usable


def ensure(client: Client, definition: Definition) -> None:
    """Create the surrogate, unless it is there with the same variables."""
    try:
        existing = client.definition(definition.name)
    except NotFoundError:
        client.create(definition.name, definition.inputs, definition.outputs)
        return
    if (existing.input_names, existing.output_names) != (
        definition.input_names,
        definition.output_names,
    ):
        raise ConflictError(
            f"A surrogate named {existing.name!r} exists, with other inputs or outputs. "
            f"Choose another with --name, or run `gpserve delete {existing.name}`."
        )


def add_new(client: Client, name: str, batch: Batch, split: Split) -> int:
    """Store the rows that are not stored yet, so that the command can be run on a growing file."""
    stored = Counter(_keys(client.evaluations(name, split)))
    if lacking := (stored - Counter(_keys(batch))).total():
        # It may be another simulator's file of the same name, or have a corrected value.
        raise ConflictError(
            f"{name!r} holds {lacking:,} {split} runs that are not in this file. To keep both, run "
            f"`gpserve add {name} FILE` and `gpserve refit {name}`. Or choose another --name."
        )
    stored.update(_keys(client.evaluations(name, split, withdrawn=True)))
    new = []
    for row, key in enumerate(_keys(batch)):
        stored[key] -= 1
        if stored[key] < 0:
            new.append(row)
    if new:
        y_std = None if batch.y_std is None else batch.y_std[new]
        labels = None if batch.labels is None else [batch.labels[row] for row in new]
        client.add(name, batch.x[new], batch.y[new], y_std=y_std, labels=labels, split=split)
    return len(new)


def _keys(runs: Batch | Dataset) -> list[bytes]:
    noise = np.full_like(runs.y, np.nan) if runs.y_std is None else runs.y_std
    rows = np.nan_to_num(np.hstack([runs.x, runs.y, noise]), nan=np.inf) + 0.0  # no NaN, no -0
    return [row.tobytes() for row in rows]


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
