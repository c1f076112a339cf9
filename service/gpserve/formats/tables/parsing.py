"""From the bytes of a file to a table."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats import zipped
from gpserve.formats.tables import dialects, layout, legend, text
from gpserve.formats.tables.cells import Row, within_limits
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.numbers import Notation, is_number
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import quoted
from gpserve.settings import Settings

_SAMPLE_CHARACTERS = 300_000


def read_table(
    content: bytes,
    settings: Settings,
    *,
    expected: Iterable[str] = (),
    notation: Notation,
    sheet: str | None = None,
) -> Table:
    """Read delimited text or an xlsx workbook. `expected` names help to find the header."""
    names = frozenset(map(loosely, expected))
    if not content:
        raise InvalidError("The table is empty.")
    if content.startswith(zipped.SIGNATURE):
        return _read_workbook(content, settings, names, notation, sheet)
    return _read_text(dialects.as_plain(text.read_lines(content)), settings, names, notation)


@dataclass(frozen=True)
class _Attempt:
    """What comes of taking some rows as a table."""

    header: Row | None
    matches: int
    outcome: Table | InvalidError

    @classmethod
    def of(
        cls, rows: Sequence[Row], expected: Set[str], notation: Notation, *, last: bool = False
    ) -> "_Attempt":
        rows, header = legend.applied(rows, expected), None
        outcome: Table | InvalidError
        try:
            header = layout.find_header(layout.head(rows), expected, last=last)
            outcome = layout.arrange(rows, header, expected, notation)
        except InvalidError as error:
            outcome = error
        return cls(header, layout.matches(header, expected) if header else 0, outcome)

    def table(self) -> Table:
        if isinstance(self.outcome, InvalidError):
            raise self.outcome
        return self.outcome


def _read_text(
    lines: Sequence[str], settings: Settings, expected: Set[str], notation: Notation
) -> Table:
    sample = _sample(lines)
    # The first wins a tie, and a comma that is known to be the decimal mark should not.
    separators = sorted(text.SEPARATORS, key=lambda each: each == notation.decimal)
    separator = max(separators, key=lambda each: _merit(sample, each, settings, expected, notation))
    rows = list(within_limits(text.split_rows(lines, separator), settings))
    # Semicolons are how the countries of the decimal comma save CSV.
    notation = replace(notation, usual=None if separator == ";" else ".")
    return _Attempt.of(rows, expected, notation, last=separator == text.BLANKS).table()


def _sample(lines: Sequence[str]) -> Sequence[str]:
    size = 0
    for count, line in enumerate(lines):
        size += len(line) + 50
        if size > _SAMPLE_CHARACTERS and count > 5:
            return lines[:count]
    return lines


def _merit(
    lines: Sequence[str], separator: str, settings: Settings, expected: Set[str], notation: Notation
) -> tuple[float, ...]:
    """How well a separator explains the start of a file."""
    rows: list[Row] = []
    try:
        rows.extend(within_limits(text.split_rows(lines, separator), settings))
    except InvalidError:
        pass  # judge by the rows up to there; the fault is reported if this separator is chosen
    except TooLargeError:
        return (False, 0, True)  # so that it is reported, unless another separator makes sense
    sample = layout.head(rows)
    attempt = _Attempt.of(sample, expected, notation, last=separator == text.BLANKS)
    reads = isinstance(attempt.outcome, Table)
    splits = attempt.header is not None and len(attempt.header.cells) > 1
    numbers = "".join(str(cell) for row in sample for cell in row.cells if is_number(cell))
    digits = sum(map(str.isdigit, numbers))
    # Blanks also stand inside labels, such as "DP 12", so they need a clear lead.
    lead = 2 if separator in (text.BLANKS, text.WIDE_BLANKS) else 1
    has_header = attempt.header is not None
    return (splits and reads, attempt.matches, splits, reads, has_header, digits / lead)


def _read_workbook(
    content: bytes, settings: Settings, expected: Set[str], notation: Notation, sheet: str | None
) -> Table:
    from gpserve.formats.tables.workbook import read_sheets  # openpyxl is slow to import

    attempts = {
        name: _Attempt.of(rows, expected, notation)
        for name, rows in read_sheets(content, sheet, settings).items()
    }
    if not attempts:
        raise InvalidError("The table is empty.")

    def merit(name: str) -> tuple[int, bool, bool]:
        attempt = attempts[name]
        return attempt.matches, attempt.header is not None, isinstance(attempt.outcome, Table)

    best = max(map(merit, attempts))
    first, *others = [name for name in attempts if merit(name) == best]
    if others and isinstance(attempts[first].outcome, Table):
        raise InvalidError(
            f"The sheets {quoted([first, *others])} each hold a table. "
            "Choose one with the option `sheet`."
        )
    return attempts[first].table()
