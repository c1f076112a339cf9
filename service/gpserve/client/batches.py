"""Runs: from what a caller holds to a `Batch`, to the bodies that store it, and back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from gpserve.client.rows import (
    from_points,
    from_values,
    named_columns,
    to_indexes,
    to_matrix,
    to_points,
    to_values,
)
from gpserve.errors import InvalidError
from gpserve.formats.tables.gradients import find_gradients, gradient_column
from gpserve.formats.tables.names import FIDELITY, Matcher
from gpserve.schemas import batches
from gpserve.schemas.base import to_json
from gpserve.schemas.rows import Batch, Dataset, Matrix, quoted
from gpserve.schemas.surrogates import Definition

_VALUES_A_REQUEST = 1_000_000  # about 20 MB


def to_batch(
    definition: Definition,
    x: Any,
    y: Any,
    y_std: Any,
    labels: Sequence[str | None] | None,
    fidelity: Any,
    gradients: Any,
) -> Batch:
    """Columns `fidelity` and `d(y)/d(x)` of a data frame count as those of a table do."""
    frames = [named_columns(each, field) or {} for each, field in ((x, "x"), (y, "y"))]
    if y is None and not frames[0]:
        raise TypeError("y can be left out only when x is a data frame that holds the outputs.")
    others = {
        name: cells
        for each in frames
        for name, cells in each.items()
        if name not in definition.names
    }
    points = to_points(x, definition)
    if fidelity is None and definition.fidelities:
        place = Matcher(list(others))(FIDELITY)
        fidelity = None if place is None else list(others.values())[place]
    return Batch(
        points,
        to_values(x if y is None else y, definition, "y"),
        None if y_std is None else to_values(y_std, definition, "y_std"),
        None if labels is None else list(labels),
        None if fidelity is None else _fidelities(fidelity, definition, len(points)),
        _among(others, definition) if gradients is None else _gradients(gradients, definition),
    )


def take(batch: Batch, rows: Sequence[int]) -> Batch:
    arrays = {
        part: each[rows] for part, each in vars(batch).items() if isinstance(each, np.ndarray)
    }
    return Batch(**arrays, labels=batch.labels and [batch.labels[row] for row in rows])


def bodies(batch: Batch, definition: Definition) -> Iterator[dict[str, Any]]:
    """One body, unless the batch holds more of a field's values than a request should."""
    count = len(batch.x)
    values = definition.width * (1 if batch.y_std is None else 2)
    step = max(1, _VALUES_A_REQUEST // values) if definition.field_names else count
    for rows in (slice(start, start + step) for start in range(0, count, step)):
        part = take(batch, range(count)[rows])
        body = {
            "x": from_points(part.x, definition),
            "y": from_values(part.y, definition),
            "y_std": None if part.y_std is None else from_values(part.y_std, definition),
            "labels": part.labels,
        }
        if part.fidelity is not None and definition.fidelities:
            body["fidelity"] = [definition.fidelities[index] for index in part.fidelity]
        yield body if part.gradients is None else body | {"gradients": part.gradients}


def to_dataset(items: Sequence[Mapping[str, Any]], definition: Definition) -> Dataset:
    """From the JSON of stored evaluations. Levels and fidelities are given by their text."""

    def each(part: str) -> list[Any]:
        return [item.get(part) for item in items]

    has_levels = any(declared.levels for declared in definition.inputs)
    x = np.array(each("x"), object if has_levels else float).reshape(-1, len(definition.inputs))
    y, y_std = (
        batches.read_values(each(part), definition, part).reshape(-1, definition.width)
        for part in ("y", "y_std")
    )
    fidelity = gradients = None
    if definition.fidelities:
        fidelity = np.array(each("fidelity"), object)
    if any(each("gradients")):
        gradients = batches.read_gradients(each("gradients"), definition)
    return Dataset(np.array(each("id"), np.int64), x, y, y_std, each("label"), fidelity, gradients)


def _fidelities(given: Any, definition: Definition, count: int) -> Any:
    if not definition.fidelities:
        raise InvalidError(f"{definition.name!r} declares no fidelities. Leave fidelity out.")
    cells = [given] * count if np.isscalar(given) else given
    return to_indexes(cells, definition.fidelities, FIDELITY, "fidelities")


def _gradients(given: Any, definition: Definition) -> Matrix:
    """[rows][outputs][inputs], or [rows][inputs] for each output by name or for the only one."""
    inputs, outputs = definition.input_names, definition.output_names
    columns = None if isinstance(given, list | tuple) else named_columns(given, "gradients")
    if columns is None:
        rows = given if isinstance(given, list | tuple) else np.asarray(given)
        plain = orjson.loads(to_json(rows))  # arrays and tuples as lists, and NaN as None
        return batches.read_gradients([_by_output(row, outputs) for row in plain], definition)
    if (found := _among(columns, definition, any_spelling=True)) is not None:
        return found
    if len(outputs) == 1 and outputs[0] not in columns:
        columns = {outputs[0]: given}
    slopes = {
        gradient_column(output, by): cells
        for output, rows in columns.items()
        for by, cells in zip(inputs, to_matrix(rows, inputs, "gradients", gaps=True).T, strict=True)
    }
    if not columns.keys() <= set(outputs) or (found := _among(slopes, definition)) is None:
        raise InvalidError(f"The names in gradients must be among the outputs {quoted(outputs)}.")
    return found


def _by_output(row: Any, outputs: Sequence[str]) -> Any:
    """The gradient of an only output need not be wrapped, nor the slope by an only input."""
    if len(outputs) > 1 or row in (None, [None], []):
        return row
    if isinstance(row, dict):
        return row if outputs[0] in row else [row]
    if not isinstance(row, list):
        return [[row]]
    return row if isinstance(row[0], list | dict) else [row]


def _among(
    columns: Mapping[str, Any], definition: Definition, *, any_spelling: bool = False
) -> Matrix | None:
    """From the columns that are named as derivatives, if there are any."""
    headers, names = list(columns), (definition.output_names, definition.input_names)
    found = {
        headers[column]: (k, j)
        for column, (k, j) in find_gradients(headers, *names, any_spelling=any_spelling).items()
        if not definition.inputs[j].levels
    }
    if not found:
        return None
    slopes = to_matrix(columns, list(found), "gradients", gaps=True)
    gradients = np.full((len(slopes), *map(len, names)), np.nan)
    of, by = np.transpose(list(found.values()))
    gradients[:, of, by] = slopes
    return gradients
