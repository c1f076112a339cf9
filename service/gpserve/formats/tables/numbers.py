"""Cells to numbers, however they are spelled, and never by guessing."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from gpserve.formats.tables.cells import Cell

Mark = Literal[".", ","]
DECIMAL_MARKS: dict[str, Mark] = {"point": ".", "comma": ","}

_GAP = re.compile(
    r"|-+|[+-]?nan(\(\w*\))?|n/?a|null|none|failed|-?1\.#(ind|qnan)0*"
    r"|#(n/a|nv|div/0!|num!|zahl!|value!|wert!)",
    re.IGNORECASE,
)
_SPACING = "'\u2019 \u00a0\u2009\u202f"  # between thousands, wherever it is used
_EXPONENT = r"(?:[eEdD](?P<exponent>[+-]?[0-9]+)|(?P<bare>(?<=[0-9]{3})[+-][0-9]{3}))?"


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<group>[{other}{_SPACING}])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    fraction = rf"(?:[{mark}](?P<fraction>[0-9]*){_EXPONENT}|[eEdD](?P<power>[+-]?[0-9]+))?"
    return re.compile(
        rf"(?P<sign>[+\u2212-]?)(?=[{mark}]?[0-9])(?P<whole>{grouped}|[0-9]*+){fraction}"
    )


_SPELLINGS: dict[Mark, re.Pattern[str]] = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_PLAIN = {mark: f"0123456789eE+-{mark}\t".encode() for mark in _SPELLINGS}


def is_gap(cell: Cell) -> bool:
    """Whether the cell says that there is no value, as after a failed run."""
    return isinstance(cell, str) and _GAP.fullmatch(cell) is not None


def is_number(cell: Cell) -> bool:
    if not isinstance(cell, str):
        return True
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_text(cell: Cell) -> bool:
    return not is_gap(cell) and not is_number(cell)


class CellError(Exception):
    """A cell has no single finite value. The message completes a sentence about the cell."""

    def __init__(self, column: int, row: int, cause: str) -> None:
        super().__init__(cause)
        self.column, self.row = column, row


@dataclass(frozen=True)
class Notation:
    """What is known of a file's numbers before any is read."""

    decimal: Mark | None = None  # as the user gave it
    usual: Mark | None = "."  # if the file gives no sign; None where both marks are common
    levels: frozenset[str] = frozenset()  # declared, so "average" is no total and "#4" no comment


def read_numbers(
    columns: Mapping[int, Sequence[Cell]], notation: Notation
) -> dict[int, NDArray[np.float64]]:
    """Read columns, keyed by position. A gap gives NaN.

    "1,250" alone could be either of two numbers, so its column has to settle it, or else the table.
    """
    mark = _evident_mark(columns, notation)
    plain = _read_plain_columns(columns, mark) if mark else {}
    if len(plain) == len(columns):
        return plain
    values = {column: np.empty(len(cells)) for column, cells in columns.items()}
    table, habits = _Habits(), {column: _Habits() for column in columns}
    open_cells: list[tuple[int, int, str]] = []
    for column in sorted(columns, key=plain.__contains__):  # so that a fault is soon found
        for row, cell in enumerate(columns[column]):
            if not isinstance(cell, str):
                values[column][row] = cell
            elif is_gap(cell):
                values[column][row] = math.nan
            elif len(found := readings(cell, notation.decimal)) == 0:
                raise CellError(column, row, _why_not(cell, notation))
            elif len(set(found.values())) > 1:
                open_cells.append((column, row, cell))
            else:
                values[column][row] = next(iter(found.values()))
                if len(found) == 1:
                    habits[column].learn(cell, *found)
                    table.learn(cell, *found)
    for column, row, cell in open_cells:
        witness = habits[column] if habits[column].decimal else table
        found, mark = readings(cell, None), witness.decimal_mark(cell, notation.usual)
        if mark is None and table.decimal == witness.decimal:
            mark = table.decimal_mark(cell, notation.usual)
        if mark is None:
            low, high = sorted(found.values())
            raise CellError(
                column,
                row,
                f"could mean {low:g} or {high:g}. "
                "Say which mark is the decimal one, with the option decimal=point or decimal=comma",
            )
        values[column][row] = found[mark]
    for column, numbers in values.items():
        if np.isinf(numbers).any():
            raise CellError(column, int(np.isinf(numbers).argmax()), "is too large a number")
    return values


@dataclass(frozen=True)
class _Habits:
    """The marks that the unambiguous cells use."""

    decimal: set[Mark] = field(default_factory=set)
    thousands: set[Mark] = field(default_factory=set)

    def learn(self, cell: str, decimal: Mark) -> None:
        self.decimal.add(decimal)
        if _other(decimal) in cell:
            self.thousands.add(_other(decimal))

    def decimal_mark(self, cell: str, usual: Mark | None) -> Mark | None:
        mark: Mark = "." if "." in cell else ","
        if self.decimal == {mark} or (not self.decimal and usual == mark):
            return mark
        # Decimals written the other way are no proof of thousands: this could be a slip of habit.
        return _other(mark) if self.thousands == {mark} and mark not in self.decimal else None


def _other(mark: Mark) -> Mark:
    return "," if mark == "." else "."


def _evident_mark(columns: Mapping[int, Sequence[Cell]], notation: Notation) -> Mark | None:
    """The decimal mark as given, as the first rows show it, or as is usual."""
    if notation.decimal:
        return notation.decimal
    first = (cell for cells in columns.values() for cell in cells[:20] if isinstance(cell, str))
    marks = (list(readings(cell, None)) for cell in islice(first, 1_000))
    return next((each[0] for each in marks if len(each) == 1), notation.usual)


def _read_plain(cells: Sequence[Cell], mark: Mark, gaps: Sequence[int]) -> NDArray[np.float64]:
    """The quick way, for numbers as programs print them. Others raise ValueError or TypeError."""
    texts = list(cast(Sequence[str], cells))
    for row in gaps:
        if not is_gap(texts[row]):
            raise ValueError
        texts[row] = "0"
    joined = "\t".join(texts)
    if joined.encode().translate(None, _PLAIN[mark]):
        raise ValueError
    values = np.array(texts if mark == "." else joined.replace(",", ".").split("\t"), np.float64)
    if len(values) != len(cells) or np.isinf(values).any():
        raise ValueError
    values[gaps] = np.nan
    return values


def _read_plain_columns(
    columns: Mapping[int, Sequence[Cell]], mark: Mark
) -> dict[int, NDArray[np.float64]]:
    """Those that the quick way reads. A failed run leaves its gap in one column after another."""
    plain = {}
    gaps: list[int] = []
    for column, cells in columns.items():
        with suppress(ValueError, TypeError):
            try:
                plain[column] = _read_plain(cells, mark, gaps)
            except ValueError:
                gaps = [row for row, cell in enumerate(cells) if is_gap(cell)]
                plain[column] = _read_plain(cells, mark, gaps)
    return plain


def readings(cell: str, decimal: Mark | None) -> dict[Mark, float]:
    """The cell's value under each decimal mark that makes it a number."""
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if decimal in (None, mark) and (parts := spelling.fullmatch(cell)):
            whole = parts["whole"].replace(parts["group"] or " ", "")
            exponent = parts["exponent"] or parts["bare"] or parts["power"] or 0
            size = float(f"0{whole}.{parts['fraction'] or 0}e{exponent}")
            found[mark] = size if parts["sign"] in ("", "+") else -size
    return found


def _why_not(cell: str, notation: Notation) -> str:
    if is_number(cell):
        return f"is not a number if the decimal mark is {notation.decimal!r}"
    if cell.startswith("="):
        return "is a formula with no saved result. Open the file in a spreadsheet and save it"
    if cell.startswith("#"):
        return "is a spreadsheet's error. Mend it or, if the run failed, leave the output empty"
    if re.fullmatch(r"[+-]?inf(inity)?", cell, re.IGNORECASE):
        return "is not finite. If the run failed, leave the output empty or write NaN"
    return "is not a number"
