"""Which row is the header, which rows are runs, and which are only there for people."""

import re
import reprlib
from collections import Counter
from collections.abc import Sequence, Set
from itertools import accumulate, takewhile

from gpserve.errors import InvalidError
from gpserve.formats.tables.cells import Cell, Row, as_text
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.numbers import Notation, is_number, is_text
from gpserve.formats.tables.table import Table
from gpserve.schemas.surrogates import LONGEST_UNIT

HEAD_ROWS = 200  # the header is among the first so many rows, comments apart
_HEAD_CELLS, _FEWEST_HEAD_ROWS = 100_000, 8

_UNIT = re.compile(r"\[.*\]|\(.*\)|[-=:]+")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|avg|mittelwert):?", re.I)


def head(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows that are enough to find the header by."""
    plain = [index for index, row in enumerate(rows[: 20 * HEAD_ROWS]) if not row.marker]
    cells = accumulate(len(rows[index].cells) for index in plain[:HEAD_ROWS])
    count = max(_FEWEST_HEAD_ROWS, sum(total <= _HEAD_CELLS for total in cells))
    return rows[: plain[count] if len(plain) > count else 20 * HEAD_ROWS]


def matches(row: Row, expected: Set[str]) -> int:
    """How many of the names that are looked for this row holds."""
    return len(expected & set(map(loosely, _names(row, expected)))) if expected else 0


def find_header(rows: Sequence[Row], expected: Set[str], *, last: bool = False) -> Row | None:
    """The row with the most expected names; failing that, the best row of text above the numbers.

    Between equals the first is taken, since units come below names, unless `last` is set.
    """
    runs = _typical_runs(rows)
    numeric = {j for j, cell in enumerate(runs[0].cells) if is_number(cell)} if runs else set()
    found = [matches(row, expected) for row in rows]
    if most := max(found, default=0):
        candidates = [row for row, count in zip(rows, found, strict=True) if count == most]
    elif runs:
        candidates = _text_above(runs[0], rows, numeric)
    else:
        return None

    def merit(row: Row) -> tuple[int, ...]:
        names = [as_text(cell) for cell in row.cells if cell != ""]
        return (
            not runs or _extent(row) == _extent(runs[0]) or len(row.cells) == len(runs[0].cells),
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) < len(names),
            not row.marker,
            0 if row.marker or most else len(set(names)),
            row.line if (last or row.marker) and not most else -row.line,
        )

    return max(candidates, key=merit, default=None)


def arrange(
    rows: Sequence[Row], header: Row | None, expected: Set[str], notation: Notation
) -> Table:
    """The table below `header`. What is left out of it is told in its notes."""
    if header is None:
        first = next((row for row in rows if not row.marker and _has_number(row)), None)
        if first is None:
            raise InvalidError("The table has no rows of numbers.")
        names = [""] * len(first.cells)
    else:
        first, names = header, _names(header, expected)
        _refuse_runs_above(header, head(rows))
    below = [row for row in rows if row.line >= first.line and row is not header]
    below = _with_levels_unmarked(below, len(names), notation.levels)
    runs = [row for row in below if not row.marker and not (header and row.cells == header.cells)]
    left_out = {"a comment": [row for row in below if row.marker and _has_number(row)]}

    words = notation.levels.union(*(row.cells for row in head(runs) if _has_number(row)))

    def is_units(row: Row) -> bool:
        return _is_units(row, len(names)) and not _is_of_levels(row, words)

    def is_footer(row: Row) -> bool:
        return _is_footer(row, len(names)) and not _is_of_levels(row, words)

    left_out["units"] = list(takewhile(is_units, runs[:2]))
    runs = runs[len(left_out["units"]) :]
    totals = _totals(runs, notation.levels)
    ending = takewhile(lambda row: row in totals or is_footer(row), runs[:0:-1])
    left_out["a footer or a total"] = list(ending)[::-1]
    runs = runs[: len(runs) - len(left_out["a footer or a total"])]
    if totals and totals[0].line <= runs[-1].line:
        raise _total_among_runs(totals[0])
    if not any(_has_number(row) or _is_of_levels(row, words) for row in runs):
        hint = " Lines that start with # or % are comments." if left_out["a comment"] else ""
        raise InvalidError(f"The table has no rows of numbers below line {first.line}.{hint}")

    cells = _rectangle(runs, names, first.line)
    return Table(
        names=tuple(names),
        columns=tuple(zip(*cells, strict=True)),
        lines=tuple(row.line for row in runs),
        notation=notation,
        notes=tuple(_note(skipped, kind) for kind, skipped in left_out.items() if skipped),
        units=tuple(first.units or _units(left_out["units"])),
    )


def _with_levels_unmarked(rows: list[Row], width: int, levels: Set[str]) -> list[Row]:
    """A first cell such as #4 is a level if it is declared, or stands in a column of words."""
    if not any(row.marker for row in rows):
        return rows
    firsts = [row.cells[0] for row in head(rows) if not row.marker]
    # With no other rows to go by, levels repeat, and the runs that were commented out do not.
    repeat = 2 * len({row.cells[0] for row in rows}) <= len(rows)
    is_words = not any(map(is_number, firsts)) if firsts else repeat

    def unmarked(row: Row) -> Row:
        whole = f"{row.marker}{row.cells[0]}"
        is_numbered = re.fullmatch(r"#\d+", whole) and len(row.cells) == width > 1
        is_level = whole in levels or (is_numbered and is_words and row.cells[0] not in levels)
        return Row(row.line, [whole, *row.cells[1:]]) if is_level else row

    return [unmarked(row) if row.marker else row for row in rows]


def _is_of_levels(row: Row, words: Set[Cell]) -> bool:
    """Where all inputs are choices, a run that failed has no number, and neither has a point."""
    own = list(filter(is_text, row.cells))
    return 2 * sum(cell in words for cell in own) >= len(own) > 0


def _units(rows: Sequence[Row]) -> list[str]:
    """Those of the first row that is not a rule, without brackets. A long text is no unit."""

    def unit(cell: Cell) -> str:
        text = re.sub(r"^\[([^\[\]]*)\]$|^\(([^()]*)\)$", r"\1\2", str(cell)).strip()
        return "" if re.fullmatch(r"[-=:]*", text) or len(text) > LONGEST_UNIT else text

    return next(filter(any, (list(map(unit, row.cells)) for row in rows)), [])


def _typical_runs(rows: Sequence[Row]) -> list[Row]:
    """The rows with as many numbers as the bulk of the file has. Some details above have fewer."""
    counts = [0 if row.marker else sum(map(is_number, row.cells)) for row in rows]
    frequency = Counter(count for count in counts if count)
    usual = max(frequency, key=lambda count: (count * frequency[count], count), default=1)
    return [row for row, count in zip(rows, counts, strict=True) if count >= usual]


def _refuse_runs_above(header: Row, rows: Sequence[Row]) -> None:
    if header is rows[0]:
        return
    above = [run for run in _typical_runs(rows) if run.line < header.line]
    if len(above) > 1 and sum(map(is_number, above[0].cells)) > 1:
        raise InvalidError(
            f"Line {above[0].line} holds numbers above the header in line {header.line}. "
            "A file must hold one table."
        )


def _text_above(run: Row, rows: Sequence[Row], numeric: Set[int]) -> list[Row]:
    """The nearest rows above a run that could name its columns."""
    above = [row for row in rows if row.line < run.line]

    def names_columns(row: Row) -> bool:
        named = [j for j in numeric if j < len(row.cells) and row.cells[j] != ""]
        wanted = numeric - {0} if row.cells[0] == "" else numeric  # an index goes unnamed
        return 2 * len(named) > len(wanted) and any(is_text(row.cells[j]) for j in named)

    block: list[Row] = []
    for row in reversed(above):
        if block and _has_number(row) and not row.marker:
            break
        fits = not row.marker or _extent(row) == len(run.cells) or len(row.cells) == len(run.cells)
        if fits and names_columns(row) and not _has_number(row):
            block.append(row)
    # Some names may be numbers, such as the times of a series of outputs.
    return block or [row for row in above if names_columns(row) and not row.marker][-1:]


def _names(header: Row, expected: Set[str]) -> list[str]:
    names = [as_text(cell) for cell in header.cells]
    if header.marker and loosely(header.marker + names[0]) in expected:  # such as "% load"
        names[0] = header.marker + names[0]
    return names


def _has_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def _extent(row: Row) -> int:
    return max(j for j, cell in enumerate(row.cells, 1) if cell != "")


def _is_units(row: Row, width: int) -> bool:
    """Whether a row below the header is units or a rule, and not a run with misprinted numbers."""
    filled = [str(cell) for cell in row.cells if cell != ""]
    if any(re.match(r"[+\u2212-]?[.,]?\d(?!/)", cell) for cell in filled):
        return False
    if all(_UNIT.fullmatch(cell) for cell in filled):
        return True
    return any(map(is_text, filled)) and 2 * len(filled) >= min(width, 4)


def _totals(runs: Sequence[Row], levels: Set[str]) -> list[Row]:
    """The rows that are labelled as totals. A word that every row has is only a category."""
    labels = [str(next(cell for cell in run.cells if cell != "")) for run in runs]
    totals = {
        label: run
        for label, run in zip(labels, runs, strict=True)
        if _TOTAL.fullmatch(label) and label not in levels
    }
    if len(totals) == len(set(labels)):
        return []
    for label, run in totals.items():
        if labels.count(label) > 1:
            raise _total_among_runs(run)
    return list(totals.values())


def _total_among_runs(row: Row) -> InvalidError:
    return InvalidError(
        f"Line {row.line} is labelled as a total or an average, but is not alone at the end. "
        "Delete such rows or, if they are runs, change their label."
    )


def _is_footer(row: Row, width: int) -> bool:
    first, *others = [cell for cell in row.cells if cell != ""]
    if _has_number(row) or not is_text(first):
        return False
    if width > 1 and not others and str(first)[0].isalpha():
        return len(row.cells) == 1 or " " in str(first)
    return not any(re.search(r"\d", str(cell)) for cell in row.cells)


def _rectangle(runs: Sequence[Row], names: Sequence[str], header_line: int) -> list[list[Cell]]:
    """The cells of each run, one for each name. A row of another length could be out of step."""
    width = len(names)
    needed = width
    if any(len(run.cells) < width for run in runs):
        # Only unnamed columns and remarks may be left off the end of a row.
        while needed and (not names[needed - 1] or _holds_remarks(runs, needed - 1)):
            needed -= 1
        needed = needed if any(names) else width
    for run in runs:
        if len(run.cells) < needed or (len(run.cells) > width and _extent(run) > width):
            remedy = (
                "For a failed run, write NaN in place of each missing output"
                if len(run.cells) < width
                else "Look for a column with no name, or a separator inside a value, such as a "
                "decimal comma with no quotes"
            )
            raise InvalidError(
                f"Line {run.line} has {len(run.cells)} cells, but line {header_line} has {width}, "
                f"so its columns cannot be told apart: {reprlib.repr(run.cells)}. {remedy}."
            )
    padding: list[Cell] = [""] * width
    return [run.cells if len(run.cells) == width else (run.cells + padding)[:width] for run in runs]


def _holds_remarks(runs: Sequence[Row], column: int) -> bool:
    filled = [cell for run in runs for cell in run.cells[column : column + 1] if cell != ""]
    return any(map(is_text, filled)) and not any(map(is_number, filled))


def _note(rows: Sequence[Row], kind: str) -> str:
    lines = ", ".join(str(row.line) for row in rows[:10]) + (" and more" if len(rows) > 10 else "")
    return f"Left out as {kind}: line{'s' if len(rows) > 1 else ''} {lines}."
