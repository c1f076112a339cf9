"""One table from several files, such as one of inputs and one of outputs."""

from collections.abc import Mapping
from dataclasses import replace

from gpserve.errors import InvalidError
from gpserve.formats.tables.counters import is_counter, may_be_counter
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.table import Table


def pair(files: Mapping[str, Table]) -> Table:
    """Tables side by side: paired by the ids that they share, or else by row."""
    tables = {file: table.without_blanks() for file, table in files.items()}
    (first_file, first), *others = tables.items()
    if any(len(table) != len(first) for _, table in others):
        counts = ", ".join(f"{file} has {len(table):,}" for file, table in tables.items())
        raise InvalidError(f"Files are paired by row, but their rows differ in number: {counts}.")
    for file, table in others:
        if key := _key(first, table):
            tables[file] = _in_order_of(first, table, *key, f"{first_file} and {file}")
    usual = {table.notation.usual for table in tables.values()}
    return Table(
        names=tuple(name for table in tables.values() for name in table.names),
        columns=tuple(column for table in tables.values() for column in table.columns),
        lines=first.lines,
        notation=replace(first.notation, usual=usual.pop() if len(usual) == 1 else None),
        notes=tuple(f"{file}: {note}" for file, table in tables.items() for note in table.notes),
        units=tuple(unit for table in tables.values() for unit in table.units),
        sources=tuple((file, table.lines) for file, table in tables.items() for _ in table.names),
    )


def _key(left: Table, right: Table) -> tuple[int, int] | None:
    """The column of each that identifies its rows, if both have one."""

    def identifies(table: Table, j: int) -> bool:
        name, cells = table.names[j], table.columns[j]
        if not table.is_numeric(j):
            return len(set(cells)) == len(table)
        return is_counter(name, cells, first=j == 0) or (j == 0 and may_be_counter(cells))

    def same_values(i: int, j: int) -> bool:
        ids = set(left.text(i))
        return len(ids) == len(left) and ids == set(right.text(j))

    places = {loosely(name): i for i, name in enumerate(left.names) if name}
    named = [(places[n], j) for j, n in enumerate(map(loosely, right.names)) if n in places]
    for i, j in named:
        if same_values(i, j) or (identifies(left, i) and identifies(right, j)):
            return i, j
    # Under other names or none, such as the index that pandas writes.
    has_more = min(len(left.names), len(right.names)) > 1
    if has_more and same_values(0, 0) and (identifies(left, 0) or identifies(right, 0)):
        return 0, 0
    return None


def _in_order_of(left: Table, right: Table, i: int, j: int, files: str) -> Table:
    """The right table in the left one's order, and with no name for its copy of the ids."""
    ids, own = left.text(i), right.text(j)
    right = replace(right, names=(*right.names[:j], "", *right.names[j + 1 :]))
    if ids == own:
        return right
    rows = {key: row for row, key in enumerate(own)}
    for row, key in enumerate(ids):
        if key not in rows:
            raise InvalidError(
                f"{files} do not hold the same runs: {left.title(i)[:200]!r} is {key[:200]!r} in "
                f"line {left.lines[row]} of the first, but nowhere in the second. "
                "Correct the ids, or delete them to have the files paired by row."
            )
    order = [rows[key] for key in ids]
    return replace(
        right,
        columns=tuple([cells[row] for row in order] for cells in right.columns),
        lines=tuple(right.lines[row] for row in order),
        notes=(*right.notes, f"Paired by {left.title(i)[:200]!r}, whose order differs."),
    )
