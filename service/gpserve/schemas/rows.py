"""Rows of numbers: from the lists and objects of a request to arrays."""

import math
import reprlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve_engine.wording import listed

Matrix = NDArray[np.float64]

# NumPy holds the interpreter while it reads lists, so other requests get a turn between blocks.
_BLOCK_ROWS = 2_000
_MOST_NAMES = 12


@dataclass(frozen=True)
class Batch:
    """Runs to be stored. NaN in `y` is a failed run, and elsewhere a value that is not known."""

    x: Matrix  # (n, inputs), with the index of a level
    y: Matrix  # (n, width), laid out as `Definition.columns` says
    y_std: Matrix | None = None  # (n, width)
    labels: Sequence[str | None] | None = None
    fidelity: NDArray[np.intp] | None = None  # (n,) indexes; by default the dearest
    gradients: Matrix | None = None  # (n, outputs, inputs)


@dataclass(frozen=True)
class Dataset:
    """Stored runs, in order of their ids. The arrays mean what they do in a `Batch`."""

    ids: NDArray[np.int64]  # (n,)
    x: Matrix
    y: Matrix
    y_std: Matrix
    labels: Sequence[str | None]
    fidelity: NDArray[np.intp] | None = None  # None where none are declared
    gradients: Matrix | None = None
    # Set if some fields were not read. Each of those has one column, with its mean.
    columns: Mapping[str, slice] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    # Runs seldom state their noise, and a field's worth of NaN need not go to a child process.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({} if any(self.y_std.strides) else {"y_std": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        noise = state["y_std"]
        vars(self).update(state, y_std=unknown(state["y"].shape) if noise is None else noise)


class FieldValues(NamedTuple):
    """One field of some runs."""

    y: Matrix  # (n, size)
    y_std: Matrix | None


def unknown(shape: tuple[int, ...]) -> Matrix:
    """A read-only array of NaN, which takes no memory."""
    return np.broadcast_to(np.nan, shape)


def as_matrix(rows: list[Any], names: Sequence[str], field: str, *, gaps: bool = False) -> Matrix:
    """Read rows that are arrays in the order of `names`, or objects keyed by them.

    With `gaps`, null and NaN are allowed and give NaN. An error names the row and the column.
    """
    if len(rows) <= _BLOCK_ROWS:
        return _read_block(rows, 0, names, field, gaps)
    return np.concatenate(
        [
            _read_block(rows[start : start + _BLOCK_ROWS], start, names, field, gaps)
            for start in range(0, len(rows), _BLOCK_ROWS)
        ]
    )


def quoted(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    """Names for a message, each in quotes: 'a', 'b', 'c'. A long list is cut short."""
    shown = list(map(repr, names))
    return ", ".join(shown) if len(shown) <= most else listed(shown, most)


def _read_block(
    rows: list[Any], start: int, names: Sequence[str], field: str, gaps: bool
) -> Matrix:
    if not _is_plain(rows, len(names)):
        rows = [
            _read_row(row, names, f"{field}[{index}]", gaps)
            for index, row in enumerate(rows, start)
        ]
    return np.array(rows, dtype=np.float64)


def _is_plain(rows: list[Any], width: int) -> bool:
    """Whether all rows are full arrays of finite floats, with no Python loop over the cells."""
    return (
        set(map(type, rows)) == {list}
        and set(map(len, rows)) == {width}
        and set(map(type, chain.from_iterable(rows))) == {float}
        and math.isfinite(sum(chain.from_iterable(rows)))
    )


def _read_row(row: object, names: Sequence[str], where: str, gaps: bool) -> list[float]:
    if row is None and gaps:
        return [math.nan] * len(names)
    cells = zip(cells_of(row, names, where), names, strict=True)
    return [read_number(cell, name, where, gaps) for cell, name in cells]


def cells_of(row: object, names: Sequence[str], where: str) -> list[Any]:
    """One row's cells, in the order of `names`."""
    if isinstance(row, dict):
        row = _in_declared_order(row, names, where)
    if not isinstance(row, list):
        raise InvalidError(
            f"Row {where} is {reprlib.repr(row)}. Each row must be an array or an object, "
            f"with a value for each of {quoted(names)}."
        )
    if len(row) != len(names):
        raise InvalidError(
            f"Row {where} has {len(row)} values, but needs {len(names)}: {quoted(names)}."
        )
    return row


def _in_declared_order(row: dict[str, Any], names: Sequence[str], where: str) -> list[Any]:
    if strange := row.keys() - names:
        raise InvalidError(
            f"Row {where} has the unknown name {reprlib.repr(min(strange))}. "
            f"The names are {quoted(names)}."
        )
    if len(row) < len(names):
        missing = [name for name in names if name not in row]
        raise InvalidError(f"Row {where} has no value for {quoted(missing)}.")
    return [row[name] for name in names]


def read_number(cell: Any, name: str, where: str, gaps: bool, place: int | None = None) -> float:
    """One cell of the column `name`, or the value at a `place` in it."""
    if type(cell) in (float, int) and abs(cell) <= sys.float_info.max:
        return float(cell)
    if gaps and (cell is None or cell != cell):
        return math.nan
    shown = "null" if cell is None else "NaN" if cell != cell else reprlib.repr(cell)
    allowed = "a finite number or null" if gaps else "a finite number"
    within = "" if place is None else f" at index {place}"
    raise InvalidError(f"Row {where}, column {name!r}, is {shown}{within}. It must be {allowed}.")
