"""Which columns are inputs, which are results, and which are neither: one rule for every door.

A table lists what was chosen, and then what came of it. So the results begin at the first column
that follows from those before it, unless a column that was plainly chosen comes later.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpserve.formats.tables import dependence
from gpserve.formats.tables.counters import is_counter, may_be_counter
from gpserve.formats.tables.numbers import CellError, is_number, read_numbers
from gpserve.formats.tables.records import is_annotation
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import Role

_SAMPLE_ROWS = 500
_MOST_JUDGED = 300  # columns; those after them are like the one before
# Shares of a column's variance that the inputs before it predict.
_DETERMINED, _RELATED, _UNRELATED = 0.95, 0.7, 0.3


class Proposal(NamedTuple):
    role: Role | None  # None where the values leave it open
    reason: str = ""


COUNTER = Proposal("ignore", "It numbers the rows.")
CONSTANT = Proposal("ignore", "It is the same in every row.")
_INPUT, _OUTPUT = Proposal("input"), Proposal("output")
_RESULT = Proposal("output", "It follows from the columns before it.")


def propose(table: Table, outputs: Collection[int] = ()) -> dict[int, Proposal]:
    """A role for each column that has a name. If `outputs` are known, the others are judged."""
    named = [j for j, name in enumerate(table.names) if name]
    values = {j: _sample(table, j) for j in named if j not in outputs and table.is_numeric(j)}
    first = next(filter(table.is_numeric, table.filled), None)
    found = {j: _OUTPUT if j in outputs else Proposal("ignore", "It holds text.") for j in named}
    for j in list(values):
        if (neither := _neither(table, j, values[j], first=j == first)) is not None:
            found[j] = neither
            del values[j]

    if not outputs and values:
        outputs = [max(values)]
        found[max(values)] = _OUTPUT
    results = {j: _sample(table, j) for j in outputs}
    before = {j: each for j, each in values.items() if j < min(outputs)}
    after = {j: each for j, each in values.items() if j > min(outputs)}
    found |= _split(before, results) | dict.fromkeys(after, _OUTPUT)
    counters = [j for j in named if found[j] == COUNTER]
    inputs = [j for j in before if found[j] == _INPUT]
    if first in inputs[:-1] and may_be_counter(table.columns[first]):
        found[first] = Proposal(None, "It may only number the rows.")
    if counters and len(inputs) == 1 and dependence.settles(before[inputs[0]]):
        found[inputs[0]] = Proposal(None, "It settles from row to row, as a solver's result does.")
    if before:
        return found
    if not after:
        return found | dict.fromkeys(counters[:1], Proposal("input", "No other column could be."))
    # Either the outputs come first, or these are further results along a counter.
    are_inputs = set(_split(after, results).values()) == {_INPUT} and (
        not counters or all(map(dependence.looks_designed, after.values()))
    )
    unclear = Proposal(None, "It stands after a result.")
    return found | dict.fromkeys(after, _INPUT if are_inputs else unclear)


def _neither(table: Table, j: int, values: Matrix, *, first: bool) -> Proposal | None:
    if is_annotation(table.names[j], table.names):
        return Proposal("ignore", "It describes the runs, and is stored with them.")
    if is_counter(table.names[j], table.columns[j], first=first):
        return COUNTER
    same = len(np.unique(values[np.isfinite(values)])) == 1
    return CONSTANT if same and len(set(filter(is_number, table.columns[j]))) == 1 else None


def _split(columns: Mapping[int, Matrix], results: Mapping[int, Matrix]) -> dict[int, Proposal]:
    """Inputs, and then results."""
    shares = _shares(columns)
    designed = {j for j, values in columns.items() if dependence.looks_designed(values)}
    unrelated = {j for j, share in shares.items() if share is not None and share < _UNRELATED}
    found: dict[int, Proposal] = {}
    for j, values in columns.items():
        share, so_far = shares[j] or 0, set(found.values())
        fails_alike = any(_same_gaps(values, each) for each in results.values())
        leaves_design = j not in designed and designed >= found.keys()
        enough = _UNRELATED if fails_alike else _RELATED if leaves_design else _DETERMINED
        if j <= max(designed & unrelated, default=-1):
            found[j] = _INPUT
        elif j in unrelated and so_far - {_INPUT}:
            found[j] = Proposal(None, "It stands after a result, but follows from no input.")
        elif share >= enough or _RESULT in so_far:
            found[j] = _RESULT
        elif share >= _RELATED or so_far - {_INPUT}:
            found[j] = Proposal(None, "It partly follows from the columns before it.")
        else:
            found[j] = _INPUT
    return found


def _shares(columns: Mapping[int, Matrix]) -> dict[int, float | None]:
    """How much of each column is predicted by the independent columns before it."""
    independent: list[Matrix] = []
    shares: dict[int, float | None] = {}
    share = None
    for j, y in columns.items():
        if 0 < len(shares) < _MOST_JUDGED:
            x = np.column_stack(independent)
            share = 0.0 if dependence.completes_a_whole(y, x) else dependence.explained(y, x)
        shares[j] = share
        if (share or 0) < _RELATED:
            independent.append(y)
    return shares


def _same_gaps(one: Matrix, other: Matrix) -> bool:
    return bool(np.isnan(one).any()) and np.array_equal(np.isnan(one), np.isnan(other))


def _sample(table: Table, column: int) -> Matrix:
    """Some rows of a column. A bad cell is a gap here, so that it cannot change its role."""
    count = min(len(table), _SAMPLE_ROWS)
    rows = np.sort(np.random.default_rng(0).choice(len(table), count, replace=False))
    cells = [cell if is_number(cell) else "" for cell in (table.columns[column][k] for k in rows)]
    for decimal in (table.notation.decimal, ".", ","):
        with suppress(CellError):
            return read_numbers({0: cells}, replace(table.notation, decimal=decimal))[0]
    return np.full(len(cells), np.nan)
