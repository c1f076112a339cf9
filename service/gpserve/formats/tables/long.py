"""A long table, with a row for each point of each run, made wide: a row for each run."""

import reprlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables.cells import Cell
from gpserve.formats.tables.counters import as_ids, is_named_as_id
from gpserve.formats.tables.names import FIDELITY, loosely
from gpserve.formats.tables.numbers import is_gap
from gpserve.formats.tables.series import point_names
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import quoted
from gpserve.schemas.variables import MOST_AXES
from gpserve.settings import Limits

Codes = NDArray[np.intp]  # 0, 1, 2 and so on, equal where the rows are

_MOST_COLUMNS = 700  # inputs, outputs and coordinates


class LongTable:
    def __init__(self, table: Table, limits: Limits) -> None:
        self.table, self.limits = table, limits

    def guess_axes(self, values: Collection[int], fewest_points: int) -> list[int]:
        """The columns that take the same values in each run, if a column of ids tells the runs."""
        table = self.table
        for ids in self._named_as_ids() if len(table.names) <= _MOST_COLUMNS else ():
            runs = self._joint([ids, *self._fidelity])
            size = np.bincount(runs).max()
            if not runs.max() or size < fewest_points:
                continue
            axes: list[int] = []
            for j in table.filled:
                could_be = j not in values and table.is_numeric(j) and self._varies(j, runs) > 0.5
                # Some room for misprints, which are named when the table is made wide.
                if could_be and _count(self._joint([*axes, j])) < 1.5 * size:
                    axes.append(j)
            if axes and (points := _count(self._joint(axes))) > size / 1.5:
                numbers_nodes = len(axes) > 1 and _count(self._joint(axes[1:])) == points
                return axes[numbers_nodes and _count(self._codes[axes[0]]) == points :][:MOST_AXES]
        return []

    def widened(self, axes: Sequence[int], values: Sequence[int], needed: Collection[str]) -> Table:
        """With no `values`, they are the other numbers that change within a run."""
        table = self.table
        if len(table.names) > _MOST_COLUMNS:
            raise InvalidError(f"A long table has at most {_MOST_COLUMNS} columns.")
        others = [j for j in table.filled if j not in axes and j not in values]
        runs = self._runs(axes, others)
        varying = [j for j in others if self._varies(j, runs) > 0.5]
        values = values or list(filter(table.is_numeric, varying))
        kept = set(map(loosely, needed))
        dropped = [j for j in varying if j not in values and loosely(table.names[j]) not in kept]
        coordinates, rows = self._grid(runs, axes, values)

        names, columns, lines, units = [], [], [], []
        for j in (j for j in others if j not in dropped and j not in values):
            own = self._once_for_each(j, runs)
            names.append(table.names[j])
            columns.append([table.columns[j][row] for row in own])
            lines.append([table.lines[row] for row in own])
            units.append(table.unit(j))
        for j in values:
            names += point_names(table.names[j], len(rows), coordinates)
            columns += np.array(table.columns[j], object)[rows].tolist()
            lines += list(np.array(table.lines)[rows])
            units += [table.unit(j)] * len(rows)
        note = f"Left out, as changing within a run: {quoted([table.title(j) for j in dropped])}."
        return replace(
            table,
            names=tuple(names),
            columns=tuple(columns),
            lines=tuple(table.lines[row] for row in rows.min(axis=0)),
            notes=table.notes + (note,) * bool(dropped),
            units=tuple(units),
            sources=tuple(("", each) for each in lines),
            axes=tuple(coordinates),
        )

    def _runs(self, axes: Sequence[int], others: Sequence[int]) -> Codes:
        """Each row's run: by its id, or else by all the columns that could be inputs."""
        points = self._joint(axes)
        most = 2 * np.bincount(points).max()  # a value has far more than there are runs
        keys = [j for j in others if _count(self._codes[j]) < most and self._varies(j, points)]
        ids = [j for j in self._named_as_ids() if j in keys]
        for key in ([j, *self._fidelity] for j in ids):
            if _count(self._joint([*key, *axes])) > 0.9 * len(points):
                keys = key
                break
        for j in keys[:1]:
            if "" in (cells := self.table.columns[j]):
                raise self.table.error(j, cells.index(""), "does not say which run this row is of")
        return self._joint(keys)

    def _grid(
        self, runs: Codes, axes: Sequence[int], values: Sequence[int]
    ) -> tuple[dict[str, list[float]], Codes]:
        """The points in rising order, and the row (points, runs) of each value."""
        table = self.table
        # One row is enough for a run that failed.
        has_value = np.zeros(len(table), bool)
        for j in values:
            gaps = {cell for cell in set(table.columns[j]) if len(str(cell)) < 12 and is_gap(cell)}
            has_value |= np.fromiter((cell not in gaps for cell in table.columns[j]), bool)
        worked = np.bincount(runs, has_value) > 0
        if not len(used := np.flatnonzero(worked[runs])):
            raise InvalidError("No column of the long table holds values.")
        given = table.select(axes).take(used.tolist()).numbers(range(len(axes)), summaries=False)
        points = _combined(np.unique(each, return_inverse=True)[1] for each in given.T)
        mesh = given[np.unique(points, return_index=True)[1]]
        coordinates = {table.title(j): each.tolist() for j, each in zip(axes, mesh.T, strict=True)}
        self._require_one_mesh(used, runs[used], points, coordinates)
        cells, what = _count(runs) * len(mesh) * len(values), "values, with those of failed runs,"
        self.limits.enforce("max_request_values", cells, what, "Split the table")
        rows = np.tile(np.unique(runs, return_index=True)[1], (len(mesh), 1))
        rows[points, runs[used]] = used
        return coordinates, rows

    def _require_one_mesh(
        self, rows: Codes, runs: Codes, points: Codes, coordinates: dict[str, list[float]]
    ) -> None:
        def refuse(k: int, point: int, fault: str) -> InvalidError:
            place = ", ".join(f"{axis}={each[point]:.12g}" for axis, each in coordinates.items())
            return InvalidError(f"Line {self.table.lines[rows[k]]} {fault.replace('{}', place)}.")

        pairs = _combined([runs, points])
        firsts = np.unique(pairs, return_index=True)[1][pairs]
        for k in np.flatnonzero(firsts != np.arange(len(rows)))[:1]:
            fault = (
                f"is at {{}}, as line {self.table.lines[rows[firsts[k]]]} of the same run is. "
                "Tell runs apart by a column `run`, and name all coordinates with the option `over`"
            )
            raise refuse(k, points[k], fault)
        counts, everyone = np.bincount(points), np.unique(runs)
        if counts[rarest := int(counts.argmin())] < len(everyone):
            remedy = "All runs must have the same points: interpolate them first"
            if 2 * counts[rarest] <= len(everyone):
                k = int((points == rarest).argmax())
                raise refuse(k, rarest, f"is at {{}}, where other runs have no value. {remedy}")
            k = int((runs == np.setdiff1d(everyone, runs[points == rarest])[0]).argmax())
            raise refuse(k, rarest, f"begins a run that has no row for {{}}. {remedy}")

    def _once_for_each(self, column: int, runs: Codes) -> list[int]:
        """The row that gives each run's cell of a column. Its other rows may leave it empty."""
        cells, codes = self.table.columns[column], self._codes[column]
        filled = self._filled(column)
        own = np.unique(runs, return_index=True)[1]
        own[runs[filled[::-1]]] = filled[::-1]
        for row in filled[codes[filled] != codes[own[runs[filled]]]][:1]:
            first = own[runs[row]]
            other = f"{reprlib.repr(cells[first])} in line {self.table.lines[first]}"
            raise self.table.error(column, row, f"differs from {other}, which is of the same run")
        rows: list[int] = own.tolist()
        return rows

    def _varies(self, column: int, groups: Codes) -> float:
        """The share of the groups of several rows in which a column has several values."""
        rows = self._filled(column)
        pairs = _combined([groups[rows], self._codes[column][rows]])
        distinct = np.bincount(groups[rows][np.unique(pairs, return_index=True)[1]])
        return float((distinct > 1).sum() / max(1, (np.bincount(groups) > 1).sum()))

    def _filled(self, column: int) -> Codes:
        cells, codes = self.table.columns[column], self._codes[column]
        return np.flatnonzero(codes != (codes[cells.index("")] if "" in cells else -1))

    def _named_as_ids(self) -> list[int]:
        return [j for j, name in enumerate(self.table.names) if is_named_as_id(name)][:4]

    @cached_property
    def _fidelity(self) -> list[int]:
        """Each fidelity may number its runs afresh."""
        return [j for j, name in enumerate(self.table.names) if loosely(name) == FIDELITY]

    @cached_property
    def _codes(self) -> "_CodesByColumn":
        return _CodesByColumn(self.table)

    def _joint(self, columns: Sequence[int]) -> Codes:
        return _combined([np.zeros(len(self.table), np.intp), *(self._codes[j] for j in columns)])


class _CodesByColumn(dict[int, Codes]):
    def __init__(self, table: Table) -> None:
        self.table = table

    def __missing__(self, column: int) -> Codes:
        return self.setdefault(column, _encoded(self.table.columns[column]))


def _encoded(cells: Sequence[Cell]) -> Codes:
    """Whole numbers in their own order, by which runs are paired with a file that has no ids."""
    distinct = list(dict.fromkeys(cells))
    ids = as_ids(distinct) if 2 * len(distinct) <= len(cells) else list(map(str, distinct))
    order = list(dict.fromkeys(ids))
    if all(each.isdecimal() for each in order):
        order.sort(key=lambda each: (len(each), each))
    ranks = {each: rank for rank, each in enumerate(order)}
    codes = {cell: ranks[each] for cell, each in zip(distinct, ids, strict=True)}
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def _combined(parts: Iterable[Codes]) -> Codes:
    joint, *others = parts
    for codes in others:
        joint = np.unique(joint * _count(codes) + codes, return_inverse=True)[1]
    return joint


def _count(codes: Codes) -> int:
    return int(codes.max(initial=-1)) + 1
