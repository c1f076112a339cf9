"""Runs: from what a caller holds to a `Batch`, to the bodies that store it, and back."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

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
from gpserve.formats.npz_runs import run_members, text_values
from gpserve.formats.tables.gradients import find_gradients, gradient_column
from gpserve.formats.tables.names import FIDELITY, Matcher
from gpserve.schemas import batches
from gpserve.schemas.base import to_json
from gpserve.schemas.evaluations import LONGEST_LABEL
from gpserve.schemas.rows import Batch, Dataset, Matrix, quoted
from gpserve.schemas.surrogates import Definition

_ROWS_A_REQUEST, _BYTES_A_REQUEST, _FIELD_BYTES_A_REQUEST = 100_000, 60_000_000, 20_000_000
_MOST_JSON_VALUES = 1_000  # so few do not wait in the service's queue of large requests
_LONGEST_PADDED_LABEL = 50


def to_batch(
    definition: Definition,
    x: Any,
    y: Any = None,
    y_std: Any = None,
    labels: Sequence[str | None] | None = None,
    fidelity: Any = None,
    gradients: Any = None,
) -> Batch:
    """Columns `fidelity` and `d(y)/d(x)` of a data frame count as those of a table do."""
    frames = [named_columns(x, "x", definition.input_names) or {}, named_columns(y, "y") or {}]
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
        None if labels is None else [_label(each, row) for row, each in enumerate(labels)],
        None if fidelity is None else _fidelities(fidelity, definition, len(points)),
        _among(others, definition) if gradients is None else _gradients(gradients, definition),
    )


def take(batch: Batch, rows: Sequence[int]) -> Batch:
    index = np.array(rows, np.intp)
    arrays = {part: each[index] for part, each in _arrays(batch).items()}
    return Batch(**arrays, labels=batch.labels and [batch.labels[row] for row in rows])


def parts(batch: Batch, definition: Definition) -> list[range]:
    """The rows of each request: one, unless the default limits need more."""
    count, values, is_binary = len(batch.x), _count_values(batch), _suits_arrays(batch)
    labels = (batch.labels or ()) if is_binary else ()
    nbytes = 8 * (values + count * text_values(definition, labels))
    if not is_binary:
        nbytes += 17 * values + len(to_json(batch.labels))  # a number takes up to 25 characters
    most_bytes = _FIELD_BYTES_A_REQUEST if definition.field_names else _BYTES_A_REQUEST
    step = min(1 + most_bytes * count // nbytes, _ROWS_A_REQUEST)
    return [range(count)[start : start + step] for start in range(0, count, step)]


def body(batch: Batch, definition: Definition) -> dict[str, Any]:
    """The `json` or the `arrays` of a request."""
    if _suits_arrays(batch):
        return {"arrays": run_members(batch, definition)}
    return {"json": _as_json(batch, definition)}


def digest(batch: Batch) -> str:
    found = hashlib.sha256(to_json(batch.labels))
    for part, values in _arrays(batch).items():
        found.update(f"{part}{values.shape}".encode())
        found.update(np.ascontiguousarray(values).data)
    return found.hexdigest()


def _arrays(batch: Batch) -> dict[str, Any]:
    return {part: each for part, each in vars(batch).items() if isinstance(each, np.ndarray)}


def _count_values(batch: Batch) -> int:
    return sum(each.size for each in _arrays(batch).values())


def _suits_arrays(batch: Batch) -> bool:
    """An array pads its texts to the longest, and drops any NUL at their ends."""
    return _count_values(batch) > _MOST_JSON_VALUES and all(
        label is None or (0 < len(label) <= _LONGEST_PADDED_LABEL and label[-1] != "\0")
        for label in batch.labels or ()
    )


def _as_json(batch: Batch, definition: Definition) -> dict[str, Any]:
    body = {
        "x": from_points(batch.x, definition),
        "y": from_values(batch.y, definition),
        "y_std": None if batch.y_std is None else from_values(batch.y_std, definition),
        "labels": batch.labels,
    }
    if batch.fidelity is not None and definition.fidelities:
        body["fidelity"] = [definition.fidelities[index] for index in batch.fidelity]
    return body if batch.gradients is None else body | {"gradients": batch.gradients}


def to_dataset(pages: Sequence[Mapping[str, NDArray[Any]]], definition: Definition) -> Dataset:
    """From the members of each page. Levels and fidelities are given by their text."""

    def joined(member: str, blank: float | str = np.nan) -> Any:
        """A page lacks what none of its runs has."""
        if (some := next((page[member] for page in pages if member in page), None)) is None:
            return None
        gaps = (np.broadcast_to(blank, (len(page["ids"]), *some.shape[1:])) for page in pages)
        parts = [page.get(member, gap) for page, gap in zip(pages, gaps, strict=True)]
        return np.concatenate(parts, dtype=object if some.dtype.kind == "U" else None)

    ids, x, y, y_std = map(joined, ("ids", "x", "y", "y_std"))
    if x is None:
        x = np.column_stack([joined(f"x/{name}") for name in definition.input_names])
        for j in definition.discrete_columns:
            if not definition.inputs[j].levels:
                x[:, j] = list(map(int, x[:, j]))
    texts = joined("labels", "")
    labels = [None] * len(ids) if texts is None else [text or None for text in texts]
    y_std = np.full(y.shape, np.nan) if y_std is None else y_std
    return Dataset(ids, x, y, y_std, labels, joined("fidelity"), joined("gradients"))


def _label(given: object, row: int) -> str | None:
    if isinstance(given, str) and len(given) <= LONGEST_LABEL:
        return given
    if given is None or (isinstance(given, float) and given != given):  # a data frame's gap
        return None
    raise InvalidError(
        f"labels[{row}] is {given!r:.60}. "
        f"It must be a text of up to {LONGEST_LABEL} characters, or None."
    )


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
