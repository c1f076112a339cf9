"""Rows that came as arrays, held to the same rules and with the same errors as lists are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas.base import Arrays
from gpserve.schemas.rows import Matrix, cells_of, quoted, read_number, unknown
from gpserve.schemas.surrogates import Definition, spans


def read_values(rows: Arrays, definition: Definition, field: str) -> Matrix:
    """`y` or `y_std`, flat: (n, `definition.width`), with NaN where there is no value."""
    widths = {each.name: each.width for each in definition.outputs}
    columns = by_name(rows, widths, field)
    if field == "y_std":  # one number may stand for a whole field
        columns = {
            name: np.broadcast_to(each[:, None], (len(each), widths[name]))
            if each.ndim == 1
            else each
            for name, each in columns.items()
        }
    return side_by_side(columns, widths, field, gaps=True)


def read_gradients(rows: Arrays, definition: Definition) -> Matrix:
    """(n, outputs, inputs). What is NaN, or left out by name, is not known."""
    shape = (len(rows), len(definition.outputs), len(definition.inputs))
    widths = dict.fromkeys(definition.output_names, shape[2])
    data = rows.data
    if isinstance(data, dict):
        data = dict.fromkeys(widths, unknown(shape[::2])) | data
    elif data.shape == shape or (shape[1] == 1 and data.shape == shape[::2]):
        data = data.reshape(len(rows), -1)
    else:
        raise InvalidError(
            f"gradients has the shape {data.shape}, but needs {shape}: rows, outputs, inputs."
        )
    columns = by_name(Arrays(data), widths, "gradients")
    return side_by_side(columns, widths, "gradients", gaps=True).reshape(shape)


def by_name(rows: Arrays, widths: dict[str, int], field: str) -> dict[str, NDArray[Any]]:
    """Each variable's array, in declared order. All have the same number of rows."""
    names, width = list(widths), sum(widths.values())
    if isinstance(rows.data, dict):
        columns = dict(zip(names, cells_of(rows.data, names, f"{field}[0]"), strict=True))
        for name, column in columns.items():
            if len(column) != len(rows):
                raise InvalidError(
                    f"{field}/{name} has {len(column):,} rows, but another of {field} has "
                    f"{len(rows):,}. Give one of each for every row."
                )
        return columns
    whole = rows.data[:, None] if rows.data.ndim == 1 else rows.data
    if whole.shape[1:] != (width,):
        raise InvalidError(
            f"{field} has the shape {rows.data.shape}, but needs (rows, {width}): {quoted(names)}."
        )
    return {name: whole[:, span] for name, span in spans(widths).items()}


def side_by_side(
    columns: Mapping[str, NDArray[Any]], widths: dict[str, int], field: str, *, gaps: bool = False
) -> Matrix:
    """One new array of float64. With `gaps`, NaN is allowed."""
    parts = []
    for name, column in columns.items():
        part = column[:, None] if column.ndim == 1 else column
        if part.shape[1:] != (widths[name],):
            needed = "(rows,)" if widths[name] == 1 else f"(rows, {widths[name]})"
            raise InvalidError(f"{field}/{name} has the shape {column.shape}, but needs {needed}.")
        if part.dtype.kind not in "fiu":
            read_number(part[0, 0].item(), name, f"{field}[0]", gaps)  # raises
        parts.append(part)
    matrix = np.concatenate(parts, axis=1, dtype=np.float64)
    if (wrong := np.isinf(matrix) if gaps else ~np.isfinite(matrix)).any():
        row, j = divmod(int(wrong.argmax()), matrix.shape[1])
        name, span = next(each for each in spans(widths).items() if j < each[1].stop)
        place = j - span.start if widths[name] > 1 else None
        read_number(matrix[row, j].item(), name, f"{field}[{row}]", gaps, place)  # raises
    return np.ascontiguousarray(matrix)
