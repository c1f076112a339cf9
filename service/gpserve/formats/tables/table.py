"""A table whose columns are asked for by name."""

import reprlib
import unicodedata
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpserve.errors import InvalidError
from gpserve.formats.tables.cells import Cell, as_text
from gpserve.formats.tables.names import loosely, match_columns
from gpserve.formats.tables.numbers import CellError, Notation, is_number, is_text, read_numbers
from gpserve.schemas.rows import Matrix
from gpserve.schemas.wording import counted

NO_INPUT = "is not a number. Only an output may be missing"

_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "minimum": np.min,
    "max": np.max,
    "maximum": np.max,
    **dict.fromkeys(["std", "sd", "stdev", "std dev", "stabw"], partial(np.std, ddof=1)),
    **dict.fromkeys(["var", "variance"], partial(np.var, ddof=1)),
}
_ROUNDING = 5e-3  # a summary is often shown to three digits
_SAMPLE_ROWS = 500
_MOST_CHECKED = 200  # columns, for a summary


@dataclass(frozen=True)
class Table:
    names: tuple[str, ...]  # "" where a column has none
    columns: tuple[Sequence[Cell], ...]
    lines: tuple[int, ...]  # where each row stands in the file
    notation: Notation
    notes: tuple[str, ...] = ()  # what was left out
    units: tuple[str, ...] = ()  # of each column, from a row below the header or a legend
    # Of a table that was paired or made wide: the file of each column, and its lines there.
    sources: tuple[tuple[str, Sequence[int]], ...] = ()
    axes: tuple[str, ...] = ()  # the columns of coordinates that it had while it was long

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_header(self) -> bool:
        return any(self.names)

    @cached_property
    def filled(self) -> list[int]:
        """The positions of the columns that have a name or a value."""
        return [
            j
            for j, cells in enumerate(self.columns)
            if self.names[j] or cells.count("") < len(self)
        ]

    @cached_property
    def loose_names(self) -> list[str]:
        return list(map(loosely, self.names))

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant as numbers. One misprint must not make it a column of text."""
        cells = self.columns[column][:: len(self) // 1_000 + 1]
        return sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))

    def text(self, column: int, first: int | None = None) -> list[str]:
        return list(map(as_text, self.columns[column][:first]))

    def renamed(self, names: Sequence[str]) -> "Table":
        """The same table with these names, one for each column."""
        if len(names) != len(self.filled):
            raise InvalidError(
                f"The table has {counted(len(self.filled), 'column')}, "
                f"and so needs as many names, not {len(names)}."
            )
        return replace(self.without_blanks(), names=tuple(names))

    def without_blanks(self) -> "Table":
        """The same table without the columns that have neither a name nor a value."""
        return self.select(self.filled)

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(
            self,
            names=tuple(self.names[j] for j in columns),
            columns=tuple(self.columns[j] for j in columns),
            units=tuple(map(self.unit, columns)),
            sources=self.sources and tuple(self.sources[j] for j in columns),
        )

    def take(self, rows: Sequence[int]) -> "Table":
        return replace(
            self,
            columns=tuple([cells[row] for row in rows] for cells in self.columns),
            lines=tuple(self.lines[row] for row in rows),
            sources=tuple((file, [lines[row] for row in rows]) for file, lines in self.sources),
        )

    def source(self, column: int) -> tuple[str, Sequence[int]]:
        return self.sources[column] if self.sources else ("", self.lines)

    def require_header(self) -> None:
        if not self.has_header:
            raise InvalidError(
                f"No header names the {len(self.filled)} columns that begin in line "
                f"{self.lines[0]}. Add a line of names, or give them with the option `names`."
            )

    def find(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        units: Mapping[str, str] | None = None,
    ) -> dict[str, int]:
        """The position of each name's column."""
        self.require_header()
        found = match_columns(self.names, required, optional, units)
        for name, declared in (units or {}).items():
            self.require_unit(found[name], name, declared)
        return found

    def require_unit(self, column: int, name: str, declared: str | None) -> None:
        if declared and (stated := self.unit(column)) and _spelled(stated) != _spelled(declared):
            raise InvalidError(
                f"The table gives {name[:200]!r} in {stated[:200]!r}, but it is declared in "
                f"{declared!r}. Nothing is converted: convert the values, or correct a unit."
            )

    def unit(self, column: int) -> str:
        return self.units[column] if column < len(self.units) else ""

    def numbers(
        self, complete: Sequence[int], with_gaps: Sequence[int] = (), *, summaries: bool = True
    ) -> Matrix:
        """These columns side by side. Those `with_gaps` have NaN where a run gave no value."""
        wanted = [*complete, *with_gaps]
        try:
            values = read_numbers({j: self.columns[j] for j in wanted}, self.notation)
        except CellError as error:
            raise self.error(error.column, error.row, str(error)) from error
        for j in complete:
            if (gaps := np.isnan(values[j])).any():
                raise self.error(j, int(gaps.argmax()), NO_INPUT)
        matrix = np.array([values[j] for j in wanted]).reshape(-1, len(self)).T.copy()
        if summaries and wanted:
            self._refuse_summaries(matrix[:, :: len(wanted) // _MOST_CHECKED + 1], set(wanted))
        return matrix

    def sample(self, column: int) -> Matrix:
        """The numbers in some rows. A bad cell is a gap here, so that it cannot change a role."""
        cells = [each if is_number(each) else "" for each in self.sampled(self.columns[column])]
        for decimal in (self.notation.decimal, ".", ","):
            with suppress(CellError):
                return read_numbers({0: cells}, replace(self.notation, decimal=decimal))[0]
        return np.full(len(cells), np.nan)

    def sampled(self, cells: Sequence[Cell]) -> list[Cell]:
        """Those of the same rows, whichever column they are from."""
        rows = np.random.default_rng(0).choice(len(self), min(len(self), _SAMPLE_ROWS), False)
        return [cells[row] for row in np.sort(rows)]

    def error(self, column: int, row: int, cause: str) -> InvalidError:
        cell = self.columns[column][row]
        file, lines = self.source(column)
        place = f"{file}: Line {lines[row]}" if file else f"Line {lines[row]}"
        return InvalidError(
            f"{place}, column {self.title(column)[:200]!r}: "
            f"{'an empty cell' if cell == '' else reprlib.repr(cell)} {cause}."
        )

    def _refuse_summaries(self, matrix: Matrix, used: Set[int]) -> None:
        """A last row that adds up or averages the others would pass for a run."""
        unused = [cells for j, cells in enumerate(self.columns) if j not in used]
        tail = range(max(3, len(self) - 6), len(self))
        labels = [
            (row, label)
            for row in tail
            for cells in unused
            if (label := str(cells[row]).lower().rstrip(":")) in _SUMMARIES
            and cells.count(cells[row]) == 1  # or it is a level
        ]
        above = np.ma.masked_invalid(matrix[: labels[0][0] if labels else -1])
        checks = [(row, label, _SUMMARIES[label], _ROUNDING) for row, label in labels]
        # A design's centre point can equal the mean too, but has an id or a label like the rest.
        if len(self) > 3 and any(cells[-1] == "" and cells.count("") == 1 for cells in unused):
            checks.append((len(self) - 1, "mean", np.mean, _ROUNDING))
        # Zeros and small whole numbers add up by chance.
        if len(self) > 4 and matrix.shape[1] > 1 and matrix[-1].all() and (matrix[-1] % 1).any():
            checks.append((len(self) - 1, "sum", np.sum, 1e-6))
        for row, label, statistic, tolerance in checks:
            with np.errstate(all="ignore"):
                summary = [statistic(c.compressed()) if c.count() else np.nan for c in above.T]
                is_summary = np.allclose(matrix[row], summary, rtol=tolerance, atol=0)
            if is_summary:
                raise InvalidError(
                    f"Line {self.lines[row]} is the {label} of the rows above it, not a run. "
                    "Delete it."
                )


def _spelled(unit: str) -> str:
    """A unit without its brackets, blanks or look-alikes. Its case counts: mPa is not MPa."""
    return "".join(c for c in unicodedata.normalize("NFKC", unit) if c not in "[]() ^")
