"""What a new table's values suggest beyond roles: its fields, its counts and its fidelity."""

from collections.abc import Mapping

import numpy as np

from gpserve.formats.tables import wide
from gpserve.formats.tables.counters import is_counter
from gpserve.formats.tables.levels import count_levels
from gpserve.formats.tables.names import FIDELITY, loosely, unused
from gpserve.formats.tables.reader import FEWEST_POINTS
from gpserve.formats.tables.series import Series, find_series
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix

_MOST_INPUTS = 100
_MOST_FIDELITIES = 5
_MOST_FIELDS = 50
_MOST_COUNTED = 30  # more whole numbers than that are a rounded quantity
_ALIKE = 0.7  # the correlation of neighbouring values of a field
_NEIGHBOURS, _FEWEST_RUNS = 30, 3


def find_fields(table: Table, ranges: Mapping[str, str] | None) -> dict[str, Series]:
    """Those of a long table and those in `ranges`; with None, any series that looks like one."""
    found = {name: wide.find_new(table, name, each, ()) for name, each in (ranges or {}).items()}
    taken = {j for each in found.values() for j in each.columns}
    for series in find_series(table, (j for j in table.filled if j not in taken)):
        is_field = was_long(table, series) or (ranges is None and _looks_like_field(table, series))
        if is_field and len(found) < _MOST_FIELDS:
            found[unused(series.name or "field", [*table.names, *found])] = series
    return found


def was_long(table: Table, series: Series) -> bool:
    return bool(series.axes) and set(series.axes) <= set(table.axes)


def _looks_like_field(table: Table, series: Series) -> bool:
    """Inputs are numbered too, as x1, x2 and so on, but come first and are not alike."""
    columns = series.columns
    if len(columns) > _MOST_INPUTS or (len(columns) > 2 and (series.axes or not series.name)):
        return True
    before = (j for j in range(columns[0]) if table.names[j])
    if (
        len(columns) < FEWEST_POINTS
        or series.is_unordered
        or all(is_counter(table.names[j], table.columns[j], first=True) for j in before)
    ):
        return False
    values = np.array([table.sample(j) for j in columns[:_NEIGHBOURS]])
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < _FEWEST_RUNS:
        return False
    with np.errstate(all="ignore"):  # a constant column has no correlation
        correlations = np.corrcoef(values).diagonal(1)
    return bool((correlations > _ALIKE).sum() > (correlations <= _ALIKE).sum())


def is_whole(values: Matrix) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and not (known % 1).any()


def is_count(values: Matrix) -> bool:
    """A few whole numbers that repeat and skip none, unlike loads of 10, 20 and 30."""
    distinct, uses = np.unique(values[np.isfinite(values)], return_counts=True)
    return (
        is_whole(values)
        and 2 <= len(distinct) <= _MOST_COUNTED
        and bool((np.diff(distinct) == 1).all() and np.median(uses) >= 2)
    )


def is_fidelity(table: Table, column: int) -> bool:
    return (
        loosely(table.names[column]) == FIDELITY
        and 2 <= len(count_levels(table, column)) <= _MOST_FIDELITIES
    )
