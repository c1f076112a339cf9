"""Describe a table to somebody who has yet to say which columns are what."""

import numpy as np

from gpserve.formats.tables import roles
from gpserve.formats.tables.numbers import CellError, is_gap, read_numbers
from gpserve.formats.tables.table import NO_INPUT, Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import TableColumn, TablePreview


def preview(table: Table, row_count: int = 10) -> TablePreview:
    proposals = roles.propose(table)
    values, problems = _read(table, list(filter(table.is_numeric, proposals)))

    def describe(j: int) -> TableColumn:
        if (numbers := values.get(j)) is None:
            gaps = [row for row, cell in enumerate(table.columns[j]) if is_gap(cell)]
            distinct = len(set(table.columns[j]))
        else:
            gaps = np.flatnonzero(np.isnan(numbers)).tolist()
            distinct = len(np.unique(numbers[~np.isnan(numbers)]))
        return TableColumn(
            name=table.names[j],
            unit=table.unit(j) or None,
            **proposals[j]._asdict(),
            numeric=table.is_numeric(j),
            missing=len(gaps),
            constant=distinct == 1,
            counter=proposals[j] == roles.COUNTER,
            problem=problems.get(j),
            problem_as_input=str(table.error(j, gaps[0], NO_INPUT)) if gaps else None,
        )

    rows = zip(*(table.text(j, row_count) for j in proposals), strict=True)
    return TablePreview(
        columns=list(map(describe, proposals)),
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
