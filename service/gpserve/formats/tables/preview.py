"""Describe a table to somebody who has yet to say which columns are what."""

import re

import numpy as np

from gpserve.formats.tables.numbers import CellError, is_gap, read_numbers
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import TableColumn, TablePreview

_COUNTER = re.compile(
    r"(.*[ _.-])?(id|index|idx|no|nr|number|#)\.?"
    r"|(run|eval|case|sample|row|design|trial|iter(ation)?|point|job)(id|no|nr)?|unnamed: 0",
    re.IGNORECASE,
)


def preview(table: Table, row_count: int = 10) -> TablePreview:
    named = [j for j, name in enumerate(table.names) if name]
    values, problems = _read(table, [j for j in named if table.is_numeric(j)])

    def describe(j: int) -> TableColumn:
        numbers = values.get(j)
        return TableColumn(
            name=table.names[j],
            numeric=j in values or j in problems,
            missing=sum(map(is_gap, table.columns[j]))
            if numbers is None
            else int(np.isnan(numbers).sum()),
            constant=len(set(table.columns[j])) == 1
            if numbers is None
            else len(np.unique(numbers[~np.isnan(numbers)])) == 1,
            counter=numbers is not None and _counts_rows(table.names[j], numbers),
            problem=problems.get(j),
        )

    rows = zip(*(table.text(j, row_count) for j in named), strict=True)
    return TablePreview(
        columns=list(map(describe, named)),
        total=len(table),
        rows=list(map(list, rows)),
        notes=list(table.notes),
    )


def _read(table: Table, numeric: list[int]) -> tuple[dict[int, Matrix], dict[int, str]]:
    """The columns that can be read, and what is wrong with each of the others."""
    values: dict[int, Matrix] = {}
    problems: dict[int, str] = {}
    # Together first, since one column can settle the decimal mark of another.
    for group in [numeric, *([j] for j in numeric)]:
        if group and not (len(group) == 1 and group[0] in values.keys() | problems.keys()):
            try:
                values |= read_numbers({j: table.columns[j] for j in group}, table.notation)
            except CellError as error:
                problems[error.column] = str(table.error(error.column, error.row, str(error)))
    return values, problems


def _counts_rows(name: str, values: Matrix) -> bool:
    """Both the name and the values must say so: a load of 1, 2, 3 and a Mach number are inputs."""
    distinct_integers = not (values % 1).any() and len(np.unique(values)) == len(values)
    if not distinct_integers or not _COUNTER.fullmatch(name):
        return False
    return not name.lower().endswith("number") or bool((np.diff(values) == 1).all())
