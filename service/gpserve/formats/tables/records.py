"""A surrogate's runs and points, from the columns of a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from gpserve.errors import InvalidError
from gpserve.formats.tables import wide
from gpserve.formats.tables.gradients import find_gradients
from gpserve.formats.tables.levels import level_matcher, read_levels
from gpserve.formats.tables.names import FIDELITY, LABEL, loosely, noise_column, with_unit
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.table import Table
from gpserve.schemas.batches import count_values
from gpserve.schemas.rows import Batch, Matrix
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve.settings import Limits, Settings

_LONGEST_LABEL = 500


class LeftOut(TypedDict):
    """What a table held that was not used."""

    ignored_columns: list[str]
    notes: list[str]


def is_annotation(header: str, headers: Sequence[str]) -> bool:
    """Whether a column is the runs' label, or the noise of another column."""
    noisy = re.fullmatch(r"y_std\[(.*)\]", header)
    return loosely(header) == LABEL or (noisy is not None and noisy[1] in headers)


def read_runs(files: Files, definition: Definition, settings: Settings) -> tuple[Batch, LeftOut]:
    return runs_in(read_for(files, definition, settings), definition, files, settings)


def read_for(files: Files, definition: Definition, settings: Settings) -> Table:
    return files.read(
        settings,
        headers_of([*definition.inputs, *definition.outputs]),
        levels=levels_of(definition.inputs),
        fields=axes_of(definition),
    )


def runs_in(
    table: Table, definition: Definition, options: Files, limits: Limits
) -> tuple[Batch, LeftOut]:
    singles: list[Input | Output] = [*definition.inputs]
    singles += [each for each in definition.outputs if not each.is_field]
    extras = [LABEL, *map(noise_column, definition.output_names)]
    extras += [FIDELITY] if definition.fidelities else []
    found = table.find(
        [each.name for each in singles],
        [name for name in extras if name not in definition.names],
        units_of(singles),
    )
    inputs = [found[name] for name in definition.input_names]
    extra = {name: j for name, j in found.items() if name not in definition.names}
    slopes = _gradient_columns(table, definition, options.gradients, found.values())
    used = {*found.values(), *slopes}
    values = count_values(len(table), definition, gradients=bool(slopes))
    limits.enforce("max_batch_values", values, "values, given or not,", "Split the table")

    noises = _noise_columns(table, definition, extra, used)
    used.update(*noises.values())
    fields, notes = wide.find_declared(table, _fields(definition), options.fields or {}, used)
    outputs = [j for name in definition.output_names for j in fields.get(name) or [found[name]]]
    noisy = [j for columns in noises.values() for j in columns]

    x, rest = points_in(table, definition.inputs, inputs, [*outputs, *noisy, *slopes])
    y, noise, slope = np.split(rest, np.cumsum([len(outputs), len(noisy)]), axis=1)
    for name, columns in fields.items():
        table.require_unit(columns[0], name, definition.output(name).unit)
        wide.require_whole(table, columns, y[:, definition.columns[name]], name)
    batch = Batch(x, y)
    if noises:
        for row, k in np.argwhere(noise < 0)[:1]:
            raise table.error(noisy[k], row, "is negative, which a standard deviation cannot be")
        y_std = np.full_like(y, np.nan)
        y_std[:, np.r_[tuple(definition.columns[name] for name in noises)]] = noise
        batch = replace(batch, y_std=y_std)
    if slopes:
        gradients = np.full((len(x), len(definition.outputs), len(inputs)), np.nan)
        of, by = np.transpose(list(slopes.values()))
        gradients[:, of, by] = slope
        batch = replace(batch, gradients=gradients)
    if LABEL in extra:
        batch = replace(batch, labels=_labels(table, extra[LABEL]))
    if FIDELITY in extra:
        fidelity = read_levels(table, extra[FIDELITY], definition.fidelities or (), "fidelities")
        batch = replace(batch, fidelity=fidelity)
    elif definition.fidelities:
        _refuse_misnamed_fidelity(table, definition.fidelities, {*used, *outputs})
    return batch, left_out(table, {*used, *outputs}, notes)


def read_points(
    files: Files, inputs: Sequence[Input], settings: Settings
) -> tuple[Matrix, LeftOut]:
    table = files.read(settings, headers_of(inputs), levels=levels_of(inputs), fields={})
    columns = list(table.find([each.name for each in inputs], units=units_of(inputs)).values())
    return points_in(table, inputs, columns)[0], left_out(table, set(columns))


def points_in(
    table: Table, inputs: Sequence[Input], columns: Sequence[int], others: Sequence[int] = ()
) -> tuple[Matrix, Matrix]:
    """The points, and other columns of numbers, which may settle the decimal mark of theirs."""
    numeric = [k for k, each in enumerate(inputs) if not each.levels]
    values = table.numbers([columns[k] for k in numeric], others)
    x = np.empty((len(table), len(inputs)))
    x[:, numeric] = values[:, : len(numeric)]
    for k, (each, j) in enumerate(zip(inputs, columns, strict=True)):
        if each.levels:
            x[:, k] = read_levels(table, j, each.levels, "levels")
        for row in np.flatnonzero(x[:, k] % 1)[:1] if each.type == "integer" else ():
            raise table.error(j, row, "is not a whole number, as this input is declared to be")
    return x, values[:, len(numeric) :]


def _refuse_misnamed_fidelity(table: Table, names: Sequence[str], used: Collection[int]) -> None:
    """If such a column were ignored, the cheap runs would be stored as dear ones."""
    find = level_matcher(names)
    for j in (j for j in table.filled if j not in used and not table.is_numeric(j)):
        if len(found := set(map(find, set(table.text(j))))) > 1 and None not in found:
            raise InvalidError(
                f"The column {table.title(j)[:200]!r} holds the names of fidelities. "
                f"Call it {FIDELITY!r} or, if it means something else, delete it."
            )


def _noise_columns(
    table: Table, definition: Definition, extra: Mapping[str, int], used: Collection[int]
) -> dict[str, list[int]]:
    """By output, a column for each of its values. One may serve all the values of a field."""
    found = {}
    for output in definition.outputs:
        if (name := noise_column(output.name)) in extra:
            found[output.name] = [extra[name]] * output.width
        elif output.is_field and any(header.startswith(name) for header in table.names):
            noise = output.model_copy(update={"name": name})
            found[output.name] = wide.find_named(table, noise, "", used)
    return {name: columns for name, columns in found.items() if columns}


def _gradient_columns(
    table: Table, definition: Definition, wanted: bool | None, used: Collection[int]
) -> dict[int, tuple[int, int]]:
    if wanted is False:
        return {}
    names = definition.output_names, definition.input_names
    columns: dict[tuple[int, int], int] = {}
    for j, (k, by) in find_gradients(table.names, *names, any_spelling=bool(wanted)).items():
        if j in used or definition.inputs[by].levels:
            continue
        if (first := columns.setdefault((k, by), j)) != j:
            raise InvalidError(
                f"Columns {first + 1} and {j + 1} could both be the derivative of "
                f"{names[0][k]!r} by {names[1][by]!r}. Rename or delete one."
            )
    return {j: place for place, j in columns.items()}


def _fields(definition: Definition) -> list[Output]:
    return [each for each in definition.outputs if each.is_field]


def axes_of(definition: Definition) -> dict[str, list[str]]:
    return {each.name: list(each.coordinates or ()) for each in _fields(definition)}


def levels_of(inputs: Sequence[Input]) -> list[str]:
    return [level for each in inputs for level in each.levels or ()]


def units_of(variables: Sequence[Input | Output]) -> dict[str, str]:
    return {each.name: each.unit for each in variables if each.unit}


def headers_of(variables: Sequence[Input | Output]) -> list[str]:
    longer = [form for name, unit in units_of(variables).items() for form in with_unit(name, unit)]
    return [each.name for each in variables] + longer


def _labels(table: Table, column: int) -> list[str | None]:
    labels = table.text(column)
    for row, label in enumerate(labels):
        if len(label) > _LONGEST_LABEL:
            raise table.error(column, row, f"is longer than {_LONGEST_LABEL} characters")
    return [label or None for label in labels]


def left_out(table: Table, used: Collection[int], notes: Sequence[str] = ()) -> LeftOut:
    ignored = [table.title(j)[:200] for j in table.filled if j not in used]
    return {"ignored_columns": ignored, "notes": [*table.notes, *notes]}
