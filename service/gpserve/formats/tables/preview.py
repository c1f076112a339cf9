"""Describe a table to somebody who has yet to say which columns are what."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpserve.errors import InvalidError
from gpserve.formats.tables import kinds, levels, roles, wide
from gpserve.formats.tables.cells import as_text
from gpserve.formats.tables.numbers import CellError, is_gap, read_numbers
from gpserve.formats.tables.records import is_annotation
from gpserve.formats.tables.series import Series
from gpserve.formats.tables.table import NO_INPUT, Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import TableColumn, TableField, TablePreview

_ROWS = 10


def preview(
    whole: Table, ranges: Mapping[str, str] | None = None, over: Sequence[str] | None = None
) -> TablePreview:
    """With no `ranges`, the fields are proposed too."""
    fields = kinds.find_fields(whole, ranges)
    table = wide.collapsed(whole, fields)
    outputs = [name for name in fields if not is_annotation(name, table.names)]
    proposals = roles.propose(table, list(map(table.names.index, outputs)))
    values, problems = _read(table, list(filter(table.is_numeric, proposals)))

    def describe(j: int) -> TableColumn:
        name, cells, proposal = table.names[j], table.columns[j], proposals[j]
        if (numbers := values.get(j)) is None:
            is_gap_here = is_gap if table.is_numeric(j) else levels.is_missing
            gaps = [row for row, cell in enumerate(cells) if is_gap_here(as_text(cell))]
            distinct = len(set(cells))
        else:
            gaps = np.flatnonzero(np.isnan(numbers)).tolist()
            distinct = len(np.unique(numbers[~np.isnan(numbers)]))
        lack = NO_INPUT if table.is_numeric(j) else "is no level. Only an output may be missing"
        found = {
            "name": name,
            "unit": table.unit(j) or None,
            "role": proposal.role,
            "reason": proposal.reason,
            "numeric": table.is_numeric(j),
            "missing": len(gaps),
            "constant": distinct == 1,
            "counter": proposal == roles.COUNTER,
            "problem": problems.get(j),
            "problem_as_input": str(table.error(j, gaps[0], lack)) if gaps else None,
        }
        if name in fields:
            return TableColumn.model_validate(found | _field(whole, name, fields[name], over or ()))
        return TableColumn.model_validate(found | _kinds(table, j, numbers, proposal))

    proposed = (each for name, each in fields.items() if name not in (ranges or ()))
    doubts = filter(None, (wide.damage(whole, each) for each in proposed))
    rows = zip(*(table.text(j, _ROWS) for j in proposals), strict=True)
    return TablePreview(
        columns=list(map(describe, proposals)),
        total=len(table),
        rows=list(map(list, rows)),
        notes=[*table.notes, *doubts],
        over=list(table.axes) or None,
    )


def _kinds(table: Table, j: int, values: Matrix | None, proposal: roles.Proposal) -> dict[str, Any]:
    """What kinds of input a column could be, and which its values suggest."""
    found: dict[str, Any] = {}
    if values is not None and kinds.is_whole(values):
        found["whole"] = True
        if proposal.role == "input" and kinds.is_count(values):
            found["type"] = "integer"
    counts = levels.count_levels(table, j) if levels.could_be_choice(table, j) else None
    if counts and 1 < len(counts) < len(table):
        is_fidelity = kinds.is_fidelity(table, j)
        found["levels"] = levels.cheapest_first(counts)[0] if is_fidelity else list(counts)
        if proposal.role == "input" and not table.is_numeric(j):
            found["type"] = "categorical"
    return found


def _field(table: Table, name: str, series: Series, over: Sequence[str]) -> dict[str, Any]:
    field = TableField(
        size=len(series.columns),
        coordinates=wide.coordinates_of(series, name, over),
        columns=None if kinds.was_long(table, series) else wide.span(table, series.columns),
    )
    try:
        wide.require_whole(table, series.columns, table.numbers([], series.columns), name)
    except InvalidError as error:
        return {"field": field, "constant": False, "problem": str(error)}
    return {"field": field, "constant": False}


def _read(table: Table, numeric: list[int]) -> tuple[dict[int, Matrix], dict[int, str]]:
    """The columns that can be read, and what is wrong with each of the others."""
    values: dict[int, Matrix] = {}
    problems: dict[int, str] = {}
    # Together first, since one column can settle the decimal mark of another.
    for group in [numeric, *([j] for j in numeric)]:
        if group and not (len(group) == 1 and (group[0] in values or group[0] in problems)):
            try:
                values |= read_numbers({j: table.columns[j] for j in group}, table.notation)
            except CellError as error:
                problems[error.column] = str(table.error(error.column, error.row, str(error)))
    return values, problems
