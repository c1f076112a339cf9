"""Points: from the cells of a request, where a level is text, to arrays, where it is an index."""

import reprlib
from typing import Any

import numpy as np

from gpserve.errors import InvalidError
from gpserve.schemas.rows import Matrix, as_matrix, cells_of, quoted
from gpserve.schemas.surrogates import Definition, Input

Cell = float | int | str

_LARGEST_EXACT_INTEGER = 2**53


def read_points(rows: list[Any], definition: Definition, field: str = "x") -> Matrix:
    """An array (n, inputs), from rows that are arrays in declared order or objects."""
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
