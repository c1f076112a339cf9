"""The columns of a surrogate's runs, points and predictions."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables.names import loosely, with_unit
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.table import Table
from gpserve.formats.tables.writer import Column
from gpserve.schemas.evaluations import Evaluation
from gpserve.schemas.rows import Batch, Dataset, Matrix
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve.settings import Settings

LABEL = "label"
_LONGEST_LABEL = 500


class LeftOut(TypedDict):
    """What a table held that was not used."""

    ignored_columns: list[str]
    notes: list[str]


def noise_column(output: str) -> str:
    # Not "stress_std", which a simulator's own results could well be called.
    return f"y_std[{output}]"


def is_annotation(header: str, headers: Sequence[str]) -> bool:
    """Whether a column is the runs' label, or the noise of another column."""
    noisy = re.fullmatch(r"y_std\[(.*)\]", header)
    return loosely(header) == LABEL or (noisy is not None and noisy[1] in headers)


def read_runs(files: Files, definition: Definition, settings: Settings) -> tuple[Batch, LeftOut]:
    variables: list[Input | Output] = [*definition.inputs, *definition.outputs]
    return runs_in(files.read(settings, _headers(variables)), definition)


def runs_in(table: Table, definition: Definition) -> tuple[Batch, LeftOut]:
    inputs, outputs = definition.input_names, definition.output_names
    extras = [
        name for name in (LABEL, *map(noise_column, outputs)) if name not in (*inputs, *outputs)
    ]
    units = _units([*definition.inputs, *definition.outputs])
    found = table.find([*inputs, *outputs], extras, units)
    noisy = {
        k: found[name]
        for k, name in enumerate(map(noise_column, outputs))
        if name in extras and name in found
    }
    values = table.numbers(
        [found[name] for name in inputs], [*(found[name] for name in outputs), *noisy.values()]
    )
    x, y, noise = np.split(values, [len(inputs), len(inputs) + len(outputs)], axis=1)
    y_std = None
    if noisy:
        for row, k in np.argwhere(noise < 0)[:1]:
            cause = "is negative, which a standard deviation cannot be"
            raise table.error(list(noisy.values())[k], row, cause)
        y_std = np.full_like(y, np.nan)
        y_std[:, list(noisy)] = noise
    labels = _labels(table, found[LABEL]) if LABEL in extras and LABEL in found else None
    return Batch(x, y, y_std, labels), _left_out(table, found.values())


def read_points(
    files: Files, inputs: Sequence[Input], settings: Settings
) -> tuple[Matrix, LeftOut]:
    table = files.read(settings, _headers(inputs))
    found = table.find([each.name for each in inputs], units=_units(inputs))
    return table.numbers(list(found.values())), _left_out(table, found.values())


def _units(variables: Sequence[Input | Output]) -> dict[str, str]:
    return {each.name: each.unit for each in variables if each.unit}


def _headers(variables: Sequence[Input | Output]) -> list[str]:
    longer = [form for name, unit in _units(variables).items() for form in with_unit(name, unit)]
    return [each.name for each in variables] + longer


def _labels(table: Table, column: int) -> list[str | None]:
    labels = table.text(column)
    for row, label in enumerate(labels):
        if len(label) > _LONGEST_LABEL:
            raise table.error(column, row, f"is longer than {_LONGEST_LABEL} characters")
    return [label or None for label in labels]


def _left_out(table: Table, used: Collection[int]) -> LeftOut:
    ignored = [table.title(j)[:200] for j in table.filled if j not in used]
    return {"ignored_columns": ignored, "notes": list(table.notes)}


def point_columns(
    names: Sequence[str], x: Matrix, ids: Sequence[int] | NDArray[Any] | None = None
) -> list[Column]:
    """Points, after their ids if they have any."""
    columns: list[Column] = list(zip(names, x.T, strict=True))
    return columns if ids is None else [(_unused("id", names), ids), *columns]


def as_dataset(definition: Definition, items: Sequence[Evaluation]) -> Dataset:
    x = np.empty((len(items), len(definition.inputs)))
    y, y_std = np.empty((2, len(items), len(definition.outputs)))
    for row, item in enumerate(items):
        x[row], y[row], y_std[row] = item.x, item.y, item.y_std  # None becomes NaN
    ids = np.array([item.id for item in items], dtype=np.int64)
    return Dataset(ids, x, y, y_std, [item.label for item in items])


def run_columns(definition: Definition, rows: Dataset) -> list[Column]:
    """Runs as `read_runs` reads them back."""
    names = [*definition.input_names, *definition.output_names]
    columns = point_columns(names, np.hstack([rows.x, rows.y]), rows.ids)
    for output, noise in zip(definition.output_names, rows.y_std.T, strict=True):
        if not np.isnan(noise).all():
            columns.append((_unused(noise_column(output), names), noise))
    if any(rows.labels):
        columns.append((_unused(LABEL, names), rows.labels))
    return columns


def prediction_columns(
    inputs: Sequence[str],
    x: Matrix,
    outputs: Mapping[str, Mapping[str, Matrix]],
    extrapolated: NDArray[np.bool_],
) -> list[Column]:
    """Each point, then each output's quantities, such as `stress_mean` and `stress_std`."""

    def results() -> Iterator[Column]:
        for output, quantities in outputs.items():
            for quantity, values in quantities.items():
                if quantity == "covariance":
                    raise InvalidError("A covariance does not fit in a table. Ask for it as JSON.")
                if quantity == "gradient":
                    yield from zip((f"d({output})/d({j})" for j in inputs), values.T, strict=True)
                else:
                    yield f"{output}_{quantity}", values
        yield "extrapolated", extrapolated

    return point_columns(inputs, x) + [(_unused(name, inputs), each) for name, each in results()]


def sample_columns(inputs: Sequence[str], x: Matrix, paths: Mapping[str, Matrix]) -> list[Column]:
    """Each point, then each path of each output: `stress_1`, `stress_2` and so on."""
    return point_columns(inputs, x) + [
        (_unused(f"{output}_{number}", inputs), path)
        for output, drawn in paths.items()
        for number, path in enumerate(drawn, 1)
    ]


def _unused(name: str, taken: Sequence[str]) -> str:
    """The user's names come first; a column of ours makes way."""
    alike = set(map(loosely, taken))
    while loosely(name) in alike:
        name += "_"
    return name
