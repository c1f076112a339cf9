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
    to_points,
    to_values,
)
from gpserve.errors import InvalidError
from gpserve.formats.tables.gradients import find_gradients
from gpserve.formats.tables.names import FIDELITY, Matcher
from gpserve.schemas import batches
from gpserve.schemas.base import to_json
from gpserve.schemas.rows import Batch, Dataset, Matrix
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
    """From the JSON of stored evaluations. Levels are given by their text."""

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
        fidelity = np.array(list(map(definition.fidelities.index, each("fidelity"))), np.intp)
    if any(each("gradients")):
        gradients = batches.read_gradients(each("gradients"), definition)
    return Dataset(np.array(each("id"), np.int64), x, y, y_std, each("label"), fidelity, gradients)


def _fidelities(given: Any, definition: Definition, count: int) -> Any:
    if not definition.fidelities:
        raise InvalidError(f"{definition.name!r} declares no fidelities. Leave fidelity out.")
    cells = [given] * count if np.isscalar(given) else given
    return to_indexes(cells, definition.fidelities, FIDELITY, "fidelities")


def _gradients(given: Any, definition: Definition) -> Matrix:
    """[rows][outputs][inputs], or by output [rows][inputs], as it may be for a lone output too."""
    columns = None if isinstance(given, list | tuple) else named_columns(given, "gradients")
    if columns and (found := _among(columns, definition, any_spelling=True)) is not None:
        return found
    rows = orjson.loads(to_json(given))  # arrays and tuples as lists, and NaN as None
    if isinstance(rows, dict):
        rows = [dict(zip(rows, each, strict=False)) for each in zip(*rows.values(), strict=False)]
    if len(definition.outputs) == 1:
        rows = [[row] if _is_one_gradient(row, definition) else row for row in rows]
    return batches.read_gradients(rows, definition)


def _is_one_gradient(row: Any, definition: Definition) -> bool:
    if isinstance(row, dict):
        return definition.output_names[0] not in row
    return isinstance(row, list) and row != [None] and not isinstance(row[0], list | dict)


def _among(
    columns: Mapping[str, Any], definition: Definition, *, any_spelling: bool = False
) -> Matrix | None:
    names, cells = (definition.output_names, definition.input_names), list(columns.values())
    found = find_gradients(list(columns), *names, any_spelling=any_spelling)
    gradients = None
    for column, (k, j) in found.items():
        if gradients is None:
            gradients = np.full((len(cells[column]), *map(len, names)), np.nan)
        if not definition.inputs[j].levels:
            gradients[:, k, j] = np.asarray(cells[column], np.float64)
    return gradients
