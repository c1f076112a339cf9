"""Points: from the cells of a request, where a level is text, to arrays, where it is an index."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas.arrays import by_name, side_by_side
from gpserve.schemas.base import Arrays
from gpserve.schemas.rows import Matrix, as_matrix, cells_of, quoted
from gpserve.schemas.surrogates import Definition, Input

Cell = float | int | str

_LARGEST_EXACT_INTEGER = 2**53


def read_points(rows: list[Any] | Arrays, definition: Definition, field: str = "x") -> Matrix:
    """An array (n, inputs), from rows that are arrays in declared order or objects."""
    if isinstance(rows, Arrays):
        return _read_arrays(rows, definition, field)
    names, inputs = definition.input_names, definition.inputs
    if not definition.discrete_columns:
        return as_matrix(rows, names, field)
    indexes = {
        j: {level: float(index) for index, level in enumerate(levels)}
        for j in definition.discrete_columns
        if (levels := inputs[j].levels)
    }

    def indexed(row: object, where: str) -> list[Any]:
        cells = list(cells_of(row, names, where))
        for j, index in indexes.items():
            if not (isinstance(cells[j], str) and cells[j] in index):
                raise unknown_level(inputs[j], cells[j], f"Row {where}")
            cells[j] = index[cells[j]]
        return cells

    x = as_matrix([indexed(row, f"{field}[{k}]") for k, row in enumerate(rows)], names, field)
    check_points(x, definition, field)
    return x


def _read_arrays(rows: Arrays, definition: Definition, field: str) -> Matrix:
    widths = dict.fromkeys(definition.input_names, 1)
    columns = by_name(rows, widths, field)
    for declared in definition.inputs:
        if declared.levels:
            columns[declared.name] = _indexes(columns[declared.name], declared, field)
    x = side_by_side(columns, widths, field)
    check_points(x, definition, field)
    return x


def _indexes(texts: NDArray[Any], declared: Input, field: str) -> NDArray[np.intp]:
    if texts.dtype.kind != "U":  # among the levels "1" and "2", the number 1 could be either
        raise InvalidError(
            f"{declared.name!r} is categorical, and takes its levels' texts. Give each input as a "
            f"member of its own, such as {field}/{declared.name}."
        )
    levels = np.array(declared.levels)
    order = levels.argsort()
    indexes = order.take(levels.searchsorted(texts, sorter=order), mode="clip")
    for place in np.argwhere(levels[indexes] != texts)[:1]:
        raise unknown_level(declared, texts[*place].item(), f"Row {field}[{place[0]}]")
    return indexes


def unknown_level(declared: Input, cell: object, where: str) -> InvalidError:
    """The error for a cell that is not a level's text."""
    levels = declared.levels or []
    return InvalidError(
        f"{where}, column {declared.name!r}, is {'null' if cell is None else reprlib.repr(cell)}. "
        f"It must be one of the levels {quoted(levels, most=len(levels))}."
    )


def check_points(x: Matrix, definition: Definition, field: str = "x") -> None:
    """Refuse points (n, inputs) unless each integer is whole and each level's index exists."""
    for j in definition.discrete_columns:
        declared, column = definition.inputs[j], x[:, j]
        wrong, allowed = column != np.floor(column), "an integer"
        if levels := declared.levels:
            wrong |= (column < 0) | (column >= len(levels))
            allowed = f"the index, from 0, of one of the levels {quoted(levels, most=len(levels))}"
        if wrong.any():
            row = wrong.argmax()
            raise InvalidError(
                f"Row {field}[{row}], column {declared.name!r}, is {column[row]}. "
                f"It must be {allowed}."
            )


def write_points(x: Matrix, definition: Definition) -> list[list[Cell]]:
    """Points (n, inputs) as `read_points` reads them."""
    rows: list[list[Any]] = x.tolist()
    for j in definition.discrete_columns:
        levels = definition.inputs[j].levels
        for row in rows:
            if abs(row[j]) <= _LARGEST_EXACT_INTEGER:
                row[j] = levels[round(row[j])] if levels else round(row[j])
    return rows
