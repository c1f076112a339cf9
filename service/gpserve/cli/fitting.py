"""From a table to a fitted surrogate: which rows are new, and the fit's progress."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gpserve.cli import printing
from gpserve.cli.columns import Kinds, with_levels_of
from gpserve.cli.files import UNLIMITED, open_tables
from gpserve.client import Client
from gpserve.client.batches import take
from gpserve.client.rows import to_points
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.formats.tables import records
from gpserve.formats.tables.counters import is_named_as_id
from gpserve.formats.tables.names import split_names
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.repeats import keys
from gpserve.schemas.batches import checked, read_fidelities
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Batch, Dataset, unknown
from gpserve.schemas.surrogates import Definition

if TYPE_CHECKING:
    from gpserve.local.surrogate import LocalSurrogate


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


def parse_kinds(
    categorical: Sequence[str] | None,
    integer: Sequence[str] | None,
    periodic: Sequence[str] | None,
    coordinates: Path | None,
    fidelities: str | None,
    costs: str | None,
) -> Kinds:
    try:
        periods = {name: float(each) for name, each in (p.rsplit("=", 1) for p in periodic or ())}
    except ValueError as error:
        raise InvalidError("Write --periodic as NAME=PERIOD, as in angle=360.") from error
    try:
        prices = list(map(float, split_names(costs or "")))
    except ValueError as error:
        raise InvalidError("Write --costs as a number for each fidelity, as in 1,40.") from error
    axes = read_coordinates(coordinates) if coordinates else {}
    names = split_names(fidelities or "")
    return Kinds(categorical or (), integer or (), periods, axes, names, prices)


def read_coordinates(path: Path) -> dict[str, list[float]]:
    """From a table with a column for each axis."""
    table = open_tables([path], None, None, None).read(UNLIMITED, fields={})
    named = [j for j, name in enumerate(table.names) if name and not is_named_as_id(name)]
    values = table.numbers(named, summaries=False)
    return {table.names[j]: each.tolist() for j, each in zip(named, values.T, strict=True)}


def find(client: Client, name: str) -> Definition | None:
    with suppress(NotFoundError):
        return client.definition(name)
    return None


def read_more(
    files: Files, definition: Definition, *, cheapest: bool = False
) -> tuple[Definition, Batch]:
    """Further runs of a surrogate that is being declared, and so may still gain levels."""
    table = records.read_for(files, definition, UNLIMITED)
    definition = with_levels_of(table, definition)
    runs, left_out = records.runs_in(table, definition, files, UNLIMITED)
    for line in left_out["notes"]:
        printing.note(f"{', '.join(files.contents)}: {line}")
    is_unsaid = cheapest and runs.fidelity is None
    default = definition.fidelities[0] if definition.fidelities and is_unsaid else None
    return definition, checked(runs, definition, default)


def joined(dear: Batch, cheap: Batch) -> Batch:
    """Runs of several fidelities, and so with no gradients."""
    both = (dear, cheap)
    noise = [unknown(each.y.shape) if each.y_std is None else each.y_std for each in both]
    return Batch(
        x=np.vstack([each.x for each in both]),
        y=np.vstack([each.y for each in both]),
        y_std=np.vstack(noise) if any(each.y_std is not None for each in both) else None,
        labels=[label for each in both for label in each.labels or [None] * len(each.x)],
        fidelity=np.concatenate([each.fidelity for each in both]),
    )


def store(
    client: Client,
    definition: Definition,
    known: Definition | None,
    batches: Mapping[Split, Batch],
) -> int:
    """Declare what is new, and add the runs that are. Returns how many are to train on."""
    name, new = definition.name, batches
    if known is None:
        client.create(**definition.model_dump(exclude_none=True))
    else:
        new = {split: _new_runs(client, definition, batch, split) for split, batch in new.items()}
        if definition != known:
            levels = [each.model_dump(include={"name", "levels"}) for each in definition.inputs]
            client.update(name, inputs=levels, costs=definition.costs)
    for split, batch in new.items():
        if len(batch.x):
            client.add_batch(definition, batch, split)
    return len(new["train"].x)


def stored(client: Client, definition: Definition, split: Split, **which: Any) -> Dataset:
    """Runs with the index of each level and fidelity, as a table's are read."""
    rows = client.evaluations(definition.name, split, **which)
    if rows.fidelity is not None:
        rows = replace(rows, fidelity=read_fidelities(rows.fidelity.tolist(), definition))
    return replace(rows, x=to_points(rows.x, definition) if len(rows) else rows.x.astype(float))


def _new_runs(client: Client, definition: Definition, batch: Batch, split: Split) -> Batch:
    """Those that are not stored yet, so that the command can be run on a growing file."""
    name, offered = definition.name, keys(batch)
    held = Counter(keys(stored(client, definition, split)))
    if lacking := (held - Counter(offered)).total():
        # It may be another simulator's file of the same name, or have a corrected value.
        runs = f"{lacking:,} {split} runs that are" if lacking > 1 else f"a {split} run that is"
        raise ConflictError(
            f"{name!r} holds {runs} not in this file. To keep both, run "
            f"`gpserve add {name} FILE` and `gpserve refit {name}`. Or choose another --name."
        )
    held.update(keys(stored(client, definition, split, withdrawn=True)))
    new = []
    for row, key in enumerate(offered):
        held[key] -= 1
        if held[key] < 0:
            new.append(row)
    return take(batch, new)


def fit_and_save(
    definition: Definition, batches: Mapping[Split, Batch], options: dict[str, Any], path: Path
) -> "LocalSurrogate":
    from gpserve.local.fitting import fit_batches  # a service's client need not wait for SciPy

    with _progress_bar("Fitting") as update:
        model = fit_batches(
            definition, batches, options, lambda done, output: update(done, f"Fitting {output}")
        )
        update(1, "Fitted")
    model.save(path)
    return model


@contextmanager
def _progress_bar(text: str) -> Iterator[Callable[[float, str], None]]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=printing.console(stderr=True)) as progress:
        bar = progress.add_task(text, total=1)
        yield lambda done, text: progress.update(bar, completed=done, description=text)


def fit_with_progress(client: Client, name: str, options: dict[str, Any]) -> Fit:
    started = client.start_fit(name, **options)
    with _progress_bar("Waiting for a worker") as update:

        def show(fit: Fit) -> None:
            doing = {"queued": "Waiting for a worker", "running": f"Fitting {fit.stage or ''}"}
            update(fit.progress, doing.get(fit.state, f"Fit {fit.number} {fit.state}"))

        try:
            return client.wait(name, started.number, on_progress=show)
        except KeyboardInterrupt:
            printing.note(f"The fit goes on. `gpserve cancel {name} {started.number}` stops it.")
            raise
