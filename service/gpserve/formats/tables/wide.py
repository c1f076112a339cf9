"""Which columns of a wide table are a field's values, and at which of its points."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables.counters import is_counter
from gpserve.formats.tables.names import loosely, with_unit
from gpserve.formats.tables.ranges import ends, listed_columns, write_range
from gpserve.formats.tables.series import (
    Series,
    are_alike,
    as_series,
    find_series,
    is_misprint,
    point_names,
)
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.variables import Output
from gpserve.schemas.wording import counted

_UNNAMED_AXIS = "coordinate"
_ROUNDING = 0.1  # of the way to the next point, by which a header may miss its own


def find_declared(
    table: Table, fields: Sequence[Output], ranges: Mapping[str, str], taken: Collection[int]
) -> tuple[dict[str, list[int]], list[str]]:
    """Each field's columns in its own order, and a note where their headers did not name it."""
    found = {
        each.name: columns
        for each in fields
        if (columns := find_named(table, each, ranges.get(each.name, ""), taken))
    }
    unnamed, notes = [each for each in fields if each.name not in found], []
    for field in unnamed:
        others = _candidates(table, {*taken, *(j for each in found.values() for j in each)})
        fitting = [each for each in others if len(each.columns) == field.size]
        if len(fitting) != 1 or sum(each.size == field.size for each in unnamed) > 1:
            raise _not_found(table, field, fitting or others)
        found[field.name] = _in_declared_order(table, fitting[0], field)
        notes.append(f"Read as {field.name!r}: the columns {span(table, fitting[0].columns)}.")
    return found, notes


def find_named(table: Table, field: Output, listed: str, taken: Collection[int]) -> list[int]:
    """A field's columns, if they are listed or bear its name."""
    if listed:
        return _in_declared_order(table, _in_range(table, listed), field)
    start = loosely(field.name)
    free = [j for j in _free(table, taken) if table.loose_names[j].startswith(start)]
    own = [j for j in free if table.names[j].startswith(f"{field.name}[")]
    written = point_names(field.name, field.width, field.coordinates or {})
    if [table.names[j] for j in own] == written:  # whatever the names hold, these are read back
        return own
    named = _named(find_series(table, free), field.name, field.unit)
    best = min(named, key=lambda each: abs(len(each.columns) - field.width), default=None)
    return _in_declared_order(table, best, field) if best else []


def find_new(table: Table, name: str, listed: str, taken: Collection[int]) -> Series:
    """The columns of a field that is not declared yet: listed, named, or the last that could be."""
    if listed:
        found = [_in_range(table, listed)]
    else:
        others = _candidates(table, taken)
        found = _named(others, name, None) or sorted(others, key=lambda each: each.columns[-1])
    if not found or len(found[-1].columns) < 2:
        raise InvalidError(
            f"Which columns hold the field {name[:200]!r}? Give their range, as in "
            f"{name[:200]}=FIRST..LAST."
        )
    if not listed and (doubt := damage(table, found[-1], taken)):
        raise InvalidError(f"{doubt} Correct it, or give the range as in {name[:200]}=FIRST..LAST.")
    return found[-1]


def damage(table: Table, series: Series, taken: Collection[int] = ()) -> str | None:
    """A header among or beside those of a series, without which a field would be a value short."""
    first, last = series.columns[0], series.columns[-1]
    around = set(range(max(first - 1, 0), min(last + 2, len(table.names))))
    others = sorted(around.difference(series.columns, taken))
    interleaved = {j for s in find_series(table, others) if len(s.columns) > 2 for j in s.columns}
    for j in (j for j in others if j not in interleaved):
        header = table.names[j]
        is_lost = not header and j > first and not table.sources and table.is_numeric(j)
        if is_lost or is_misprint(header, table.names[first]):
            return f"Is {table.title(j)[:200]!r} meant to be one of {span(table, series.columns)}?"
    return None


def coordinates_of(series: Series, name: str, over: Sequence[str]) -> dict[str, list[float]] | None:
    """Those that the headers give. `u0`, `u1` and so on only count, unless `over` names them."""
    if series.numbers is None or (series.is_unordered and not over):
        return None
    count, ranks = series.numbers.shape[1], series.ranks
    if series.axes or len(over) == count:
        axes = list(series.axes or over)
    elif count > 1:
        axes = [f"{_UNNAMED_AXIS} {k}" for k in range(1, count + 1)]
    elif ranks is not None and ranks.min() in (0, 1):
        return None
    else:  # as "day" is for casualties in the columns day2, day3 and so on
        axes = [series.name if loosely(series.name) not in ("", loosely(name)) else _UNNAMED_AXIS]
    return dict(zip(axes, series.numbers.T.tolist(), strict=True))


def require_whole(table: Table, columns: Sequence[int], values: Matrix, name: str) -> None:
    gaps = np.isnan(values)
    for row in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))[:1]:
        cause = f"leaves a gap in the field {name!r}. Give all of its values or, if it failed, none"
        raise table.error(columns[gaps[row].argmax()], row, cause)


def collapsed(table: Table, fields: Mapping[str, Series]) -> Table:
    """The table with one column for each field: its middle one, under its name."""
    names = {each.columns[len(each.columns) // 2]: name for name, each in fields.items()}
    uses = Counter(j for each in fields.values() for j in each.columns)
    for j, title in enumerate(table.names):
        if uses[j] > 1 or (title in fields and not uses[j]):
            fault = (
                "is in two fields" if uses[j] else "has the name of a field, but is no part of it"
            )
            raise InvalidError(f"The column {title[:200]!r} {fault}.")
    kept = [j for j in range(len(table.names)) if j in names or not uses[j]]
    return replace(table.select(kept), names=tuple(names.get(j, table.names[j]) for j in kept))


def span(table: Table, columns: Sequence[int]) -> str:
    return write_range(table.names[columns[0]][:200], table.names[columns[-1]][:200])


def _free(table: Table, taken: Collection[int]) -> list[int]:
    return [j for j, name in enumerate(table.names) if name and j not in taken]


def _named(series: Sequence[Series], name: str, unit: str | None) -> list[Series]:
    forms = [name, *(with_unit(name, unit) if unit else ())]
    exact = [each for each in series if each.name in forms]
    return exact or [each for each in series if loosely(each.name) == loosely(name)]


def _in_range(table: Table, listed: str) -> Series:
    """Between two columns of one series, those of another are passed over, but no misprint is."""
    columns = listed_columns(table, [listed])
    if columns and len(ends(listed)) == 2:
        first, last = table.names[columns[0]], table.names[columns[-1]]
        if are_alike(first, last):
            own = [j for j in columns if are_alike(first, table.names[j])]
            columns = columns if damage(table, Series(own), (own[0] - 1, own[-1] + 1)) else own
    return as_series(table, columns)


def _candidates(table: Table, taken: Collection[int]) -> list[Series]:
    """What could be a field: a series, or all the numbers of the last of several files."""
    free = _free(table, taken)
    series = [each for each in find_series(table, free) if len(each.columns) > 1]
    files = [file for file, _ in table.sources]
    own = [j for j in free if files and files[0] != files[j] == files[-1]]
    if own and (
        not table.is_numeric(own[0])
        or is_counter(table.names[own[0]], table.columns[own[0]], first=True)
    ):
        own = own[1:]
    return series if len(own) < 2 or is_mostly_a_series(own, series) else [*series, Series(own)]


def is_mostly_a_series(columns: Collection[int], series: Sequence[Series]) -> bool:
    """A column beside a series is another result, and must not make up for one that is missing."""
    among = set(columns)
    return any(len(among.intersection(each.columns)) >= 0.8 * len(among) for each in series)


def _not_found(table: Table, field: Output, others: Sequence[Series]) -> InvalidError:
    names = point_names(field.name, field.width, {})
    nearest = min(others, key=lambda each: abs(len(each.columns) - field.width), default=None)
    seen = f" ({span(table, nearest.columns)} are {len(nearest.columns):,})" if nearest else ""
    return InvalidError(
        f"The table does not show which {counted(field.width, 'column')} hold the field "
        f"{field.name!r}{seen}. Name them {names[0]} to {names[-1]}, or give their range with "
        f"the option field={field.name}=FIRST..LAST."
    )


def _in_declared_order(table: Table, series: Series, field: Output) -> list[int]:
    columns = np.array(series.columns)
    if len(columns) != field.size:
        where = f", {span(table, series.columns)}" if series.columns else ""
        raise InvalidError(
            f"The field {field.name!r} has {counted(field.width, 'value')}, but the table gives "
            f"{len(columns):,}{where}."
        )
    ranks = series.ranks
    order = np.arange(len(columns)) if ranks is None else np.argsort(ranks)
    points = _declared_points(field, series)
    if series.numbers is not None and points is not None:
        places = places_among(series.numbers, points)
        if (places >= 0).all():
            order = np.argsort(places)
        elif ranks is None and (not series.may_be_labels or (places >= 0).mean() > 0.5):
            stray = int(columns[places.argmin()])
            raise InvalidError(
                f"{table.names[stray][:200]!r} is at no point that the field {field.name!r} "
                "declares, or at the same as another column. "
                "Nothing is interpolated: give the values at the declared coordinates."
            )
    ordered: list[int] = columns[order].tolist()
    return ordered


def _declared_points(field: Output, series: Series) -> Matrix | None:
    """The coordinates (size, axes) that vary, if the headers give as many."""
    axes = {loosely(axis): each for axis, each in (field.coordinates or {}).items() if np.ptp(each)}
    if series.numbers is None or len(axes) != series.numbers.shape[1]:
        return None
    named = list(map(loosely, series.axes))
    return np.column_stack([axes[axis] for axis in (named if set(named) == set(axes) else axes)])


def places_among(found: Matrix, declared: Matrix) -> NDArray[np.intp]:
    """The declared point of each that is found, or -1. A header may be rounded."""
    if np.array_equal(found, declared):
        return np.arange(len(found))
    from scipy.spatial import KDTree  # slow to import

    scale = np.ptp(declared, axis=0)
    distances, nearest = KDTree(declared / scale).query(np.nan_to_num(found / scale), k=2)
    is_first = np.zeros(len(found), bool)
    is_first[np.unique(nearest[:, 0], return_index=True)[1]] = True
    is_near = distances[:, 0] <= _ROUNDING * distances[:, 1]
    return np.where(is_first & is_near & np.isfinite(distances[:, 0]), nearest[:, 0], -1)
