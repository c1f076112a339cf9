"""Runs: from the cells of a request to a `Batch`, and the checks that any batch must pass."""

import reprlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas import arrays
from gpserve.schemas.base import Arrays
from gpserve.schemas.evaluations import NewEvaluations
from gpserve.schemas.points import check_points, read_points
from gpserve.schemas.rows import Batch, Matrix, as_matrix, cells_of, quoted, read_number
from gpserve.schemas.surrogates import Definition, Output
from gpserve.schemas.wording import counted


def read_batch(body: NewEvaluations, definition: Definition) -> Batch:
    x, fidelity, labels = read_points(body.x, definition), body.fidelity, body.labels
    if labels and isinstance(body.x, Arrays):  # an array of text has no null
        labels = [label or None for label in labels]
    if isinstance(fidelity, str):
        fidelity = [fidelity] * len(x)
    return Batch(
        x=x,
        y=read_values(body.y, definition, "y"),
        y_std=None if body.y_std is None else read_values(body.y_std, definition, "y_std"),
        labels=labels,
        fidelity=None if fidelity is None else read_fidelities(fidelity, definition),
        gradients=None if body.gradients is None else read_gradients(body.gradients, definition),
    )


def count_values(rows: int, definition: Definition, *, gradients: bool) -> int:
    """One null may stand for a whole field or for all derivatives, and takes their memory."""
    return rows * (definition.width + gradients * len(definition.outputs) * len(definition.inputs))


def read_values(rows: list[Any] | Arrays, definition: Definition, field: str) -> Matrix:
    """`y` or `y_std`, flat: (n, `definition.width`), with NaN for null."""
    if isinstance(rows, Arrays):
        return arrays.read_values(rows, definition, field)
    names = definition.output_names
    if not definition.field_names:
        return as_matrix(rows, names, field, gaps=True)
    values = np.empty((len(rows), definition.width))
    for index, row in enumerate(rows):
        where = f"{field}[{index}]"
        cells = [None] * len(names) if row is None else cells_of(row, names, where)
        for output, cell in zip(definition.outputs, cells, strict=True):
            found = _read_value(cell, output, where, one_for_all=field == "y_std")
            values[index, definition.columns[output.name]] = found
    return values


def _read_value(cell: Any, output: Output, where: str, *, one_for_all: bool) -> Matrix | float:
    if not output.is_field or cell is None or (one_for_all and not isinstance(cell, list)):
        return read_number(cell, output.name, where, gaps=True)
    if not isinstance(cell, list) or len(cell) != output.size:
        found = f"has {counted(len(cell), 'value')}" if isinstance(cell, list) else "is not a list"
        raise InvalidError(
            f"Row {where}, column {output.name!r}, {found}. It is a field, and needs a list of "
            f"{counted(output.width, 'number')}, or null."
        )
    if set(map(type, cell)) == {float} and np.isfinite(values := np.array(cell)).all():
        return values
    return np.array(
        [read_number(each, output.name, where, gaps=True, place=k) for k, each in enumerate(cell)]
    )


def read_gradients(rows: list[Any] | Arrays, definition: Definition) -> Matrix:
    """(n, outputs, inputs). What is null, or left out of an object, is not known."""
    if isinstance(rows, Arrays):
        gradients = arrays.read_gradients(rows, definition)
    else:
        gradients = _listed_gradients(rows, definition.output_names, definition.input_names)
    for j, declared in enumerate(definition.inputs):
        if declared.levels:  # a solver that must write a number there writes 0
            gradients[gradients[:, :, j] == 0, j] = np.nan
    return gradients


def _listed_gradients(rows: list[Any], outputs: tuple[str, ...], inputs: tuple[str, ...]) -> Matrix:
    gradients = np.full((len(rows), len(outputs), len(inputs)), np.nan)
    for index, row in enumerate(rows):
        where = f"gradients[{index}]"
        for k, slopes in enumerate(_given(row, outputs, where)):
            for j, slope in enumerate(_given(slopes, inputs, within := f"{where}[{k}]")):
                gradients[index, k, j] = read_number(slope, inputs[j], within, gaps=True)
    return gradients


def _given(row: Any, names: tuple[str, ...], where: str) -> list[Any]:
    if row is None:
        return []
    return cells_of(dict.fromkeys(names) | row if isinstance(row, dict) else row, names, where)


def read_fidelities(names: list[str], definition: Definition) -> NDArray[np.intp]:
    """The index (n,) of each row's fidelity."""
    found = [fidelity_index(name, definition, f"Row x[{row}]") for row, name in enumerate(names)]
    return np.array(found, dtype=np.intp)


def fidelity_index(name: str, definition: Definition, where: str) -> int:
    declared = definition.fidelities or []
    if name not in declared:
        known = f"The fidelities are {quoted(declared)}" if declared else "None are declared"
        raise InvalidError(f"{where} has the unknown fidelity {reprlib.repr(name)}. {known}.")
    return declared.index(name)


def checked(batch: Batch, definition: Definition, fidelity: str | None = None) -> Batch:
    """The batch, if it is sound. Rows that name no fidelity get this one, else the dearest."""
    check_batch(batch, definition)
    if fidelity is None and (batch.fidelity is not None or not definition.fidelities):
        return batch
    index = definition.dearest
    if fidelity is not None:
        index = fidelity_index(fidelity, definition, "Row x[0], like all the others,")
    if batch.fidelity is not None and (others := batch.fidelity != index).any():
        raise InvalidError(
            f"The fidelity {fidelity!r} is given for all runs, but row x[{others.argmax()}] has "
            "another. Give it in one place only."
        )
    return replace(batch, fidelity=np.full(len(batch.x), index, np.intp))


def check_batch(batch: Batch, definition: Definition) -> None:
    """Refuse runs that do not suit the definition, whether they came as JSON or as a table."""
    for field, values in vars(batch).items():
        if values is not None and len(values) != len(batch.x):
            raise InvalidError(
                f"x has {counted(len(batch.x), 'row')}, but {field} has {len(values)}. "
                "Give one of each for every run."
            )
    check_points(batch.x, definition)
    if batch.y_std is not None and (batch.y_std < 0).any():
        row, column = np.argwhere(batch.y_std < 0)[0]
        name = next(name for name, span in definition.columns.items() if column < span.stop)
        raise InvalidError(
            f"Row y_std[{row}], column {name!r}, is {batch.y_std[row, column]}. "
            "A standard deviation cannot be negative."
        )
    for name in definition.field_names:
        gaps = np.isnan(batch.y[:, definition.columns[name]])
        for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)):
            raise InvalidError(
                f"Row y[{row}], column {name!r}, lacks {gaps[row].sum():,} of its values, from "
                f"index {gaps[row].argmax()} on. Give the whole field, or null for a failed run."
            )
    if batch.gradients is not None:
        check_gradients(batch.gradients, definition)


def check_gradients(gradients: Matrix, definition: Definition) -> None:
    known = ~np.isnan(gradients)

    def refuse(ruled_out: Any, reason: str) -> None:
        for row, k, j in np.argwhere(known & ruled_out)[:1]:
            raise InvalidError(
                f"Row gradients[{row}] has a derivative of {definition.output_names[k]!r} by "
                f"{definition.input_names[j]!r}. {reason}. Leave it out, or give null."
            )

    is_field = np.array([[each.is_field] for each in definition.outputs])
    is_categorical = np.array([each.type == "categorical" for each in definition.inputs])
    refuse(bool(definition.fidelities), "Gradients together with fidelities are not supported")
    refuse(is_field, "Gradients of a field are not supported")
    refuse(is_categorical, "A categorical input has no derivative")
