"""Rows and cells, whichever kind of file they came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpserve.errors import TooLargeError

if TYPE_CHECKING:
    from gpserve.settings import Settings

Cell = str | float  # a float is a number that a workbook stored as one

MAX_COLUMNS = 250_000
MAX_LINES = 1_100_000  # empty ones included: a spreadsheet may save all of its 1,048,576

# What a spreadsheet would run as a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


class Row(NamedTuple):
    line: int
    cells: list[Cell]
    marker: str = ""  # what made the line a comment, such as "# "; it is not part of the cells
    sheet: str = ""
    units: Sequence[str] = ()  # of a header's columns, if a legend gave them


def as_text(cell: Cell) -> str:
    return unescape(cell) if isinstance(cell, str) else repr(cell).removesuffix(".0")


def escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def within_limits(rows: Iterable[Row], settings: "Settings") -> Iterator[Row]:
    """The rows that hold anything. Reading stops as soon as there are too many."""
    most_rows = max(settings.max_batch_rows, settings.max_points)
    limit = "max_points" if most_rows > settings.max_batch_rows else "max_batch_rows"
    count = cells = 0
    for row in rows:
        if row.line > MAX_LINES:
            raise TooLargeError(f"The table is longer than {MAX_LINES:,} lines. Split it.")
        cells += len(row.cells)
        if cells > settings.max_request_values:
            settings.enforce("max_request_values", cells, "or more cells", "Split the table")
        if row.cells.count("") == len(row.cells):
            continue
        if len(row.cells) > MAX_COLUMNS:
            raise TooLargeError(
                f"Line {row.line} has {len(row.cells):,} cells, past the limit of {MAX_COLUMNS:,}. "
                "A table has a row for each run and a column for each input and each value."
            )
        count += 1
        if count > most_rows + 1_000:  # room for headers and comments; the runs are counted later
            settings.enforce(limit, count, "or more rows", "Split the table")
        yield row
