"""One table from several files, such as one of inputs and one of outputs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gpserve.errors import InvalidError
from gpserve.formats.tables.counters import as_ids, is_counter, may_be_counter
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.table import Table

_MOST_IDS = 4  # columns of a file that are tried against those of another


class _Key(NamedTuple):
    """A column that identifies the rows of two tables."""

    title: str
    column: int  # in the right table
    order: list[int]  # the right table's row for each of the left one's


def pair(files: Mapping[str, Table]) -> Table:
    """Tables side by side: paired by the ids that they share, or else by row."""
    tables = {file: table.without_blanks() for file, table in files.items()}
    (first_file, first), *others = tables.items()
    if any(len(table) != len(first) for _, table in others):
        counts = ", ".join(
            f"{file} has {len(table):,}{' runs' if table.axes else ''}"
            for file, table in tables.items()
        )
        raise InvalidError(f"Files are paired by row, but their rows differ in number: {counts}.")
    for file, table in others:
        tables[file] = _aligned(first, table, f"{first_file} and {file}")
    usual = {table.notation.usual for table in tables.values()}
    return Table(
        names=tuple(name for table in tables.values() for name in table.names),
        columns=tuple(column for table in tables.values() for column in table.columns),
        lines=first.lines,
        notation=replace(first.notation, usual=usual.pop() if len(usual) == 1 else None),
        notes=tuple(f"{file}: {note}" for file, table in tables.items() for note in table.notes),
        units=tuple(unit for table in tables.values() for unit in table.units),
        sources=tuple(
            (file, table.source(j)[1])
            for file, table in tables.items()
            for j in range(len(table.names))
        ),
        axes=tuple(dict.fromkeys(axis for table in tables.values() for axis in table.axes)),
    )


def _aligned(left: Table, right: Table, files: str) -> Table:
    """The right table in the left one's order, and with no name for its copy of the ids."""
    places = {loosely(name): i for i, name in enumerate(left.names) if name}
    shared = [(places[n], j) for j, n in enumerate(map(loosely, right.names)) if n in places]
    keys = _keys(left, right, shared)
    if not keys:
        for i, j in shared:
            _refuse_other_runs(left, right, i, j, files)
        keys = _keys(left, right, product(_named_as_ids(left), _named_as_ids(right)))
    has_more = min(len(left.names), len(right.names)) > 1
    if not keys and has_more and (_identifies(left, 0) or _identifies(right, 0)):
        keys = _keys(left, right, [(0, 0)])  # such as the index that pandas writes
    if not keys:
        return right
    (title, _, order), *others = keys
    for other, _, other_order in others:
        if other_order != order:
            raise InvalidError(
                f"{files} would be paired one way by {title!r}, and another by {other!r}. "
                "Delete the column that does not identify the runs."
            )
    copies = {key.column for key in keys}
    notes = () if order == sorted(order) else (f"Paired by {title!r}, whose order differs.",)
    return replace(
        right.take(order) if notes else right,
        names=tuple("" if j in copies else name for j, name in enumerate(right.names)),
        notes=right.notes + notes,
    )


def _keys(left: Table, right: Table, pairs: Iterable[tuple[int, int]]) -> list[_Key]:
    """Those pairs of columns that hold the same values, each once."""
    keys = []
    for i, j in pairs:
        ids, rows = as_ids(left.columns[i]), {k: r for r, k in enumerate(as_ids(right.columns[j]))}
        if len(rows) == len(ids) and rows.keys() == set(ids):
            keys.append(_Key(left.title(i)[:200], j, [rows[key] for key in ids]))
    return keys


def _named_as_ids(table: Table) -> list[int]:
    columns = enumerate(zip(table.names, table.columns, strict=True))
    return [j for j, column in columns if is_counter(*column, first=False)][:_MOST_IDS]


def _identifies(table: Table, j: int) -> bool:
    name, cells = table.names[j], table.columns[j]
    if not table.is_numeric(j):
        return len(set(cells)) == len(table)
    return is_counter(name, cells, first=j == 0) or (j == 0 and may_be_counter(cells))


def _refuse_other_runs(left: Table, right: Table, i: int, j: int, files: str) -> None:
    """A shared column that cannot pair the rows may still show that their order does not."""
    ids, own = as_ids(left.columns[i]), as_ids(right.columns[j])
    title, unique = left.title(i)[:200], (_identifies(left, i), _identifies(right, j))
    overlap = any(unique) and not set(ids).isdisjoint(own)
    if ids == own or not (all(unique) or overlap or sorted(ids) == sorted(own)):
        return
    remedy = "Correct the ids, or delete them to have the files paired by row."
    if lacking := set(ids) - set(own):
        row = next(row for row, key in enumerate(ids) if key in lacking)
        raise InvalidError(
            f"{files} do not hold the same runs: {title!r} is {left.text(i)[row][:200]!r} in "
            f"line {left.lines[row]} of the first, but nowhere in the second. {remedy}"
        )
    [(repeated, _)] = Counter(ids).most_common(1)
    raise InvalidError(
        f"{files} differ row by row in {title!r}, which cannot pair them, since "
        f"{repr(repeated[:200]) if repeated else 'an empty cell'} occurs more than once. {remedy}"
    )
