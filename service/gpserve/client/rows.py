"""Arrays, lists and data frames as the arrays of a `Batch`, and those as JSON."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables.levels import level_matcher
from gpserve.formats.tables.names import match_columns
from gpserve.formats.tables.numbers import Notation, is_number
from gpserve.formats.tables.ranges import write_range
from gpserve.formats.tables.series import find_series
from gpserve.formats.tables.table import Table
from gpserve.formats.tables.wide import find_declared, is_mostly_a_series
from gpserve.schemas.points import check_points, write_points
from gpserve.schemas.rows import Matrix, as_matrix, quoted
from gpserve.schemas.surrogates import Definition, Output
from gpserve.schemas.wording import counted


class Frame(Protocol):
    """A data frame of pandas, Polars or the like."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


# Rows in declared order; or, matched by name, a data frame, a dict of columns or a list of dicts.
Rows = ArrayLike | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Any]


def named_columns(rows: Any, field: str, wanted: Sequence[str] = ()) -> dict[str, Any] | None:
    """The columns by their names, unless the rows have none.

    pandas labels an array's columns 0, 1 and so on, which are names only if such are `wanted`.
    """
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        return {str(key): [_value(row, key, field) for row in rows] for key in rows[0]}
    if isinstance(rows, np.ndarray) and rows.dtype.names:  # as `genfromtxt` reads a table
        return {key: rows[key] for key in rows.dtype.names}
    if not (hasattr(rows, "columns") or isinstance(rows, Mapping)):
        return None
    keys = list(getattr(rows, "columns", rows))
    is_bare = hasattr(rows, "columns") and keys == list(range(len(keys)))
    if is_bare and not (wanted and set(wanted) <= set(map(str, keys))):
        return None
    return {str(key): rows[key] for key in keys}


def as_real(cells: Any, what: str) -> NDArray[Any]:
    """An array of no times nor complex numbers, which NumPy would cast without a word."""
    array = np.asarray(cells)
    for dtype in (getattr(cells, "dtype", None), array.dtype):  # NumPy has no time zones
        if getattr(dtype, "kind", None) in ("m", "M", "c"):
            raise InvalidError(f"{what} holds {dtype}. Make real numbers of it.")
    return array


def is_blank(cell: object) -> bool:
    """None, NaN, or the NA of pandas, which cannot be compared."""
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>")


def to_matrix(rows: Any, names: Sequence[str], field: str, *, gaps: bool = False) -> Matrix:
    """An array (n, len(names)). With `gaps`, None and NaN are allowed and give NaN."""
    matrix = _cells(rows, names, field, np.float64)
    if (np.isinf(matrix) if gaps else ~np.isfinite(matrix)).any():
        as_matrix(matrix.tolist(), names, field, gaps=gaps)  # raises, with the row and the column
    return np.ascontiguousarray(matrix)


def to_points(rows: Any, definition: Definition) -> Matrix:
    """An array (n, inputs), with the index of each level."""
    if any(each.levels for each in definition.inputs):
        rows = _cells(rows, definition.input_names, "x", object).copy()
        for j, each in enumerate(definition.inputs):
            if each.levels:
                rows[:, j] = to_indexes(rows[:, j], each.levels, each.name, "levels")
    x = to_matrix(rows, definition.input_names, "x")
    check_points(x, definition)
    return x


def from_points(x: Matrix, definition: Definition) -> NDArray[Any]:
    """With each level's text, if there are any, in an array of objects."""
    if not any(each.levels for each in definition.inputs):
        return x
    return np.array(write_points(x, definition), object).reshape(x.shape)


def to_indexes(cells: Any, levels: Sequence[str], name: str, kind: str) -> NDArray[np.intp]:
    """A number is a level's index, unless it could be taken for a level, as among "4" and "6"."""
    find, takes_indexes = level_matcher(levels), not any(map(is_number, levels))
    indexes = np.empty(len(cells), np.intp)
    for row, cell in enumerate(np.asarray(cells, object).tolist()):
        index = None if is_blank(cell) else find(str(cell))
        if index is None and takes_indexes and type(cell) is not bool and isinstance(cell, Real):
            index = next((k for k in range(len(levels)) if k == cell), None)
        if index is None:
            raise InvalidError(
                f"Row x[{row}], column {name!r}, is {cell!r:.200}. "
                f"It must be one of the {kind} {quoted(levels, most=len(levels))}."
            )
        indexes[row] = index
    return indexes


def to_values(rows: Any, definition: Definition, field: str) -> Matrix:
    """`y` or `y_std`, flat: (n, `definition.width`), with NaN for None and what is masked."""
    if isinstance(rows, np.ma.MaskedArray) and not rows.dtype.names:
        rows = np.ma.filled(rows.astype(float), np.nan)
    if not definition.field_names:
        return to_matrix(rows, definition.output_names, field, gaps=True)
    try:
        if (columns := named_columns(rows, field)) is not None:
            rows = list(zip(*_outputs_among(columns, definition), strict=True))
        elif hasattr(rows, "columns"):
            rows = np.asarray(rows)
        elif field == "y" and len(rows) == definition.width and all(map(np.isscalar, rows)):
            rows = [rows]
        values = np.array([flat(row, definition, f"{field}[{k}]") for k, row in enumerate(rows)])
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{field} must be rows of numbers: {error}") from error
    for row in np.flatnonzero(np.isinf(values).any(axis=-1))[:1]:
        raise InvalidError(f"Row {field}[{row}] holds infinity. Give NaN for a run that failed.")
    return values.reshape(-1, definition.width)


def flat(row: Any, definition: Definition, where: str) -> Matrix:
    """One run's values, from one cell for each output or from all of them in turn."""
    outputs = definition.outputs
    if row is None or (np.isscalar(row) and row != row):
        return np.full(definition.width, np.nan)
    if len(outputs) == 1:
        return _filled(row, outputs[0], where)
    if np.isscalar(row) or isinstance(row, np.ndarray):
        row = np.ravel(row) if np.size(row) == definition.width else np.atleast_1d(row)
    if len(row) == len(outputs):
        return np.concatenate([_filled(*each, where) for each in zip(row, outputs, strict=True)])
    if len(row) != definition.width:
        raise InvalidError(
            f"Row {where} has {counted(len(row), 'value')}. It needs one cell for each of "
            f"{quoted(definition.output_names)}, or their {definition.width:,} values in turn."
        )
    return np.array(row, np.float64)


def from_values(values: Matrix, definition: Definition) -> Any:
    """Flat values as a request takes them: with a list for each field, or null."""
    if not definition.field_names:
        return values
    spans = list(zip(definition.outputs, definition.columns.values(), strict=True))

    def cell(part: Matrix, output: Output) -> Any:
        return None if np.isnan(part).all() else part if output.is_field else part.item()

    return [[cell(row[span], each) for each, span in spans] for row in np.ascontiguousarray(values)]


def _filled(cell: Any, output: Output, where: str) -> Matrix:
    """An output's values. One number stands for a whole field if it is NaN, or a noise."""
    values = np.array(cell, np.float64).ravel()
    if len(values) == 1 and (np.isnan(values[0]) or where.startswith("y_std")):
        return np.full(output.width, values[0])
    if len(values) != output.width:
        raise InvalidError(
            f"Row {where}, column {output.name!r}, has {counted(len(values), 'value')}, "
            f"but needs {output.width:,}."
        )
    return values


def _outputs_among(columns: Mapping[str, Any], definition: Definition) -> list[Any]:
    """Each output's cells. A field has one column of arrays, or a column for each value."""
    names, cells = tuple(columns), list(columns.values())
    scalars = [each.name for each in definition.outputs if not each.is_field]
    found = match_columns(names, scalars, [*definition.field_names, *definition.input_names])
    spread = [each for each in definition.outputs if each.name not in found]
    headers = Table(names, tuple([0.0] for _ in names), (1,), Notation())
    # A frame of nothing but the only output's values needs no names for them.
    every = range(len(names))
    is_whole = (
        not found
        and [each.size for each in definition.outputs] == [len(names)]
        and not (len(names) > 1 and is_mostly_a_series(every, find_series(headers, every)))
    )
    ranges = {spread[0].name: write_range(names[0], names[-1])} if is_whole else {}
    fields, _ = find_declared(headers, spread, ranges, set(found.values()))
    return [
        cells[found[name]] if name in found else np.column_stack([cells[j] for j in fields[name]])
        for name in definition.output_names
    ]


def _cells(rows: Any, names: Sequence[str], field: str, kind: type) -> NDArray[Any]:
    is_series = hasattr(rows, "to_dict") and np.ndim(rows) == 1
    if is_series and (len(names) > 1 or names[0] in getattr(rows, "index", ())):
        rows = rows.to_dict()  # one row of a data frame
    try:
        if (columns := named_columns(rows, field, names)) is not None:
            found, cells = match_columns(list(columns), names), list(columns.values())
            rows = np.column_stack([_column(cells[j], kind, name) for name, j in found.items()])
        matrix = _cast(rows, kind, field)
    except (TypeError, ValueError) as error:
        raise InvalidError(
            f"{field} must be rows of numbers, all of one length: {error}"
        ) from error
    if matrix.ndim < 2:
        matrix = matrix.reshape((-1, 1) if len(names) == 1 else (1, -1))
    if matrix.ndim > 2 or matrix.shape[1] != len(names) or not len(matrix):
        raise InvalidError(
            f"{field} has the shape {matrix.shape}. It needs at least one row, "
            f"and a column for each of {quoted(names)}."
        )
    return matrix


def _column(cells: Any, kind: type, name: str) -> NDArray[Any]:
    try:
        return _cast(cells, kind, repr(name))
    except (TypeError, ValueError) as error:
        raise ValueError(f"in column {name!r}, {error}") from error


def _cast(cells: Any, kind: type, what: str) -> NDArray[Any]:
    array = as_real(cells, what)  # raises if rows differ in length, which objects would hide
    if isinstance(cells, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(cells), np.nan, np.asarray(array, kind))
    return np.asarray(array if array.dtype == kind else cells, kind)


def _value(row: Mapping[str, Any], key: str, field: str) -> Any:
    if key not in row:
        raise InvalidError(f"Some rows of {field} have a value for {key!r}, and some have none.")
    return row[key]
