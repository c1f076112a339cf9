"""One table with a row for each run, from the files that were sent and the options for them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from gpserve.errors import InvalidError
from gpserve.formats.tables.cells import as_text
from gpserve.formats.tables.long import LongTable
from gpserve.formats.tables.names import noise_column
from gpserve.formats.tables.numbers import Mark, Notation, is_number, readings
from gpserve.formats.tables.pairing import pair
from gpserve.formats.tables.parsing import read_table
from gpserve.formats.tables.ranges import mentioned
from gpserve.formats.tables.series import point_names
from gpserve.formats.tables.table import Table
from gpserve.settings import Settings

FEWEST_POINTS = 8  # of a field that nobody asked for
_MOST_NAMELESS = 100  # columns; more than that are a field, and nobody would type their names

Axes = Mapping[str, Sequence[str]]  # of each field, as far as they are known


@dataclass(frozen=True)
class Files:
    """One table, in one file or in several that are paired by row or by id, and how to read it."""

    contents: Mapping[str, bytes]  # by file name
    names: Sequence[str] | None = None  # of all columns, in place of any header
    decimal: Mark | None = None
    sheet: str | None = None
    fields: Mapping[str, str] | None = None  # the range of columns of each
    over: Sequence[str] | None = None  # a long table's columns of coordinates; empty if it is none
    gradients: bool | None = None  # by default only those that are spelled d(y)/d(x)

    def read(
        self,
        settings: Settings,
        expected: Collection[str] = (),
        *,
        levels: Collection[str] = (),
        fields: Axes | None = None,
    ) -> Table:
        """The names, levels and fields that are looked for help. With None, fields are guessed."""
        axes = [axis for each in (fields or {}).values() for axis in each] + [*(self.over or ())]
        sought = [*expected, *(fields or ()), *axes, *mentioned((self.fields or {}).values())]
        notation = Notation(self.decimal, levels=frozenset(levels))
        tables = {}
        for file, content in self.contents.items():
            with self.blaming(file):
                tables[file] = read_table(
                    content,
                    settings,
                    expected=() if self.names else sought,
                    notation=notation,
                    sheet=self.sheet,
                )
        first, last = next(iter(tables.values())), list(tables)[-1]
        has_field = bool(fields or self.fields) or len(tables[last].names) > _MOST_NAMELESS
        if self.names:
            table = pair(tables) if len(tables) > 1 else first
            # A field's columns, at the end, need no names.
            rest = point_names("", len(table.filled) - len(self.names), {}) if has_field else []
            return self._wide(table.renamed([*self.names, *rest]), fields, expected, settings)
        if len(tables) > 1 and not tables[last].has_header:
            tables[last] = _with_header(tables[last], len(first), is_field=has_field)
        for file, table in tables.items():
            with self.blaming(file):
                table.require_header()
                tables[file] = self._wide(table, fields, expected, settings)
        return pair(tables) if len(tables) > 1 else tables[last]

    @contextmanager
    def blaming(self, file: str) -> Iterator[None]:
        try:
            yield
        except InvalidError as error:
            if len(self.contents) == 1:
                raise
            raise InvalidError(f"{file}: {error}") from error

    def _wide(
        self, table: Table, fields: Axes | None, needed: Collection[str], settings: Settings
    ) -> Table:
        """The table itself, unless it is long: a field then has one column."""
        if self.over is not None and not self.over:
            return table
        names = [name for name in fields or () if not (self.fields or {}).get(name)]
        found = table.find([], [*names, *map(noise_column, names)])
        values, long = list(found.values()), LongTable(table, settings)
        if fields is None:
            if not self.over:
                axes = long.guess_axes([], FEWEST_POINTS)
            else:  # in a wide table, it names what the headers give
                axes = list(table.find(self.over).values()) if table.find([], self.over) else []
            return long.widened(axes, [], needed) if axes else table
        if (name := next((name for name in names if name in found), None)) is None:
            return table
        declared = table.find([], fields[name])
        if self.over or (declared and len(declared) == len(fields[name])):
            axes = list(table.find(self.over or fields[name]).values())
        # Under other names, the axes of a map could be taken for each other.
        elif len(fields[name]) > 1 or not (axes := long.guess_axes(values, 2)):
            raise InvalidError(
                f"The field {name!r} has one column, as in a long table, whose coordinates are "
                "not plain. Name their columns, in declared order, with the option `over`."
            )
        return long.widened(axes, values, needed)


def _with_header(table: Table, runs: int, *, is_field: bool) -> Table:
    """A file of outputs whose header is nothing but coordinates, or which is a bare field."""
    if len(table) == runs and is_field:
        return table.renamed(point_names("", len(table.filled), {}))
    first = [as_text(cells[0]) for cells in table.columns]
    steps = np.diff([min(readings(cell, None).values()) for cell in first if is_number(cell)])
    if len(table) == runs + 1 and len(steps) and ((steps > 0).all() or (steps < 0).all()):
        return replace(table.take(range(1, len(table))), names=tuple(first))
    return table
