"""Which columns are inputs, which are results, and which are neither: one rule for every door.

A table lists what was chosen, and then what came of it. So the results begin at the first column
that follows from those before it, unless a column that was plainly chosen comes later.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables import dependence, levels
from gpserve.formats.tables.cells import Cell
from gpserve.formats.tables.counters import is_counter, is_named_as_id, may_be_counter
from gpserve.formats.tables.gradients import find_gradients
from gpserve.formats.tables.kinds import is_fidelity
from gpserve.formats.tables.numbers import is_number
from gpserve.formats.tables.records import is_annotation
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import Role

_MOST_COLUMNS = 5_000
_MOST_JUDGED = 300  # columns; those after them are like the one before
# Shares of a column's variance that the inputs before it predict.
_DETERMINED, _RELATED, _UNRELATED = 0.95, 0.7, 0.3

Columns = Mapping[int, Matrix]  # sampled, by position


class Proposal(NamedTuple):
    role: Role | None  # None where the values leave it open
    reason: str = ""


COUNTER = Proposal("ignore", "It numbers the rows.")
CONSTANT = Proposal("ignore", "It is the same in every row.")
TEXT = Proposal("ignore", "It holds text.")
_INPUT, _OUTPUT = Proposal("input"), Proposal("output")
_RESULT = Proposal("output", "It follows from the columns before it.")


def propose(table: Table, outputs: Collection[int] = ()) -> dict[int, Proposal]:
    """A role for each column that has a name. If `outputs` are known, the others are judged."""
    named = [j for j, name in enumerate(table.names) if name]
    if len(named) > _MOST_COLUMNS:
        raise InvalidError(
            f"{len(named):,} columns are too many to be inputs and outputs one by one. "
            "Say which are one output, with the option field=NAME=FIRST..LAST."
        )
    first = next(filter(table.is_numeric, table.filled), None)
    slopes = find_gradients(table.names, table.names, table.names, any_spelling=True)
    found = {j: _OUTPUT if j in outputs else TEXT for j in named}
    fidelity = next((table.columns[j] for j in named if is_fidelity(table, j)), None)
    values, choices = dict[int, Matrix](), dict[int, Matrix]()
    for j in (j for j in named if j not in outputs):
        if not table.is_numeric(j):
            if is_fidelity(table, j):
                found[j] = _fidelity(table, j)
            elif levels.is_choice(table, j):
                choices[j] = _indicators(table, j)
        elif j in slopes:
            found[j] = Proposal("gradient", "It is the derivative of one column by another.")
        elif fidelity and _counts_each(table, j, fidelity):
            found[j] = COUNTER
        elif neither := _neither(table, j, sample := table.sample(j), first=j == first):
            found[j] = neither
        else:
            values[j] = sample

    if not outputs and values:
        outputs = [max(values)]
        found[max(values)] = _OUTPUT
    results = {j: table.sample(j) for j in outputs}
    before = {j: each for j, each in values.items() if j < min(outputs)}
    after = {j: each for j, each in values.items() if j > min(outputs)}
    early = {j: each for j, each in choices.items() if j < min(outputs, default=0)}
    found |= _split(before, results, early) | dict.fromkeys(after, _OUTPUT)
    counters = [j for j in named if found[j] == COUNTER]
    inputs = [j for j in before if found[j] == _INPUT]
    # A choice after the outputs is a result, unless they come first.
    for j, each in (early if before or early else choices).items():
        found[j] = _choice(j, each, {k: before[k] for k in inputs}, results)
    if first in inputs[:-1] and may_be_counter(table.columns[first]):
        found[first] = Proposal(None, "It may only number the rows.")
    if counters and len(inputs) == 1 and dependence.settles(before[inputs[0]]):
        found[inputs[0]] = Proposal(None, "It settles from row to row, as a solver's result does.")
    if before or (not after and _INPUT in found.values()):
        return found
    if not after:
        return found | dict.fromkeys(counters[:1], Proposal("input", "No other column could be."))
    # Either the outputs come first, or these are further results along a counter or a choice.
    are_inputs = set(_split(after, results, {}).values()) == {_INPUT} and (
        not (counters or early) or all(map(dependence.looks_designed, after.values()))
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


def _counts_each(table: Table, j: int, fidelity: Sequence[Cell]) -> bool:
    """Each fidelity may number its runs afresh."""
    name, cells = table.names[j], table.columns[j]
    parts = (list(compress(cells, (each == level for each in fidelity))) for level in set(fidelity))
    return is_named_as_id(name) and all(is_counter(name, each, first=False) for each in parts)


def _fidelity(table: Table, j: int) -> Proposal:
    order, is_sure = levels.cheapest_first(levels.count_levels(table, j))
    if is_sure:
        return Proposal("fidelity", f"Its cheapest is {order[0]!r}, and its dearest {order[-1]!r}.")
    return Proposal(None, "Neither their names nor their runs show which fidelity is the dearest.")


def _indicators(table: Table, j: int) -> Matrix:
    """(sampled rows, levels): 1 where a row has the level."""
    cells = np.array(table.sampled(table.columns[j]), str)
    return np.array(cells[:, None] == np.unique(cells), np.float64)


def _choice(j: int, indicators: Matrix, inputs: Columns, results: Columns) -> Proposal:
    """A word may be a result too, such as a regime, or only name a point that was run again."""
    for failed in map(np.isnan, results.values()):
        if failed.any() and not (indicators[failed].any(0) & indicators[~failed].any(0)).any():
            return Proposal("ignore", "It only tells which runs failed.")
    if inputs:
        x = np.column_stack(list(inputs.values()))
        with_levels = np.unique(np.column_stack([x, indicators]), axis=0)
        if len(with_levels) == len(np.unique(x, axis=0)) == indicators.shape[1]:
            return Proposal("ignore", "It only names the values of the inputs.")
    commonest = indicators[:, indicators.sum(axis=0).argmax()]
    # A verdict such as pass or fail may stand first. Else later inputs may depend on the choice.
    is_verdict = any(_is_a_range_of(each, commonest > 0) for each in results.values())
    causes = [
        each
        for k, each in inputs.items()
        if k < j or (is_verdict and len(np.unique(each)) > indicators.shape[1])
    ]
    if causes and (dependence.explained(commonest, np.column_stack(causes)) or 0) >= _UNRELATED:
        return Proposal("ignore", "It follows from the inputs.")
    return _INPUT


def _is_a_range_of(result: Matrix, rows: NDArray[np.bool_]) -> bool:
    """Whether these rows are just those whose result lies in some range."""
    own = result[rows & np.isfinite(result)]
    return len(own) > 0 and not ((result >= own.min()) & (result <= own.max()) & ~rows).any()


def _split(columns: Columns, results: Columns, choices: Columns) -> dict[int, Proposal]:
    """Inputs, and then results."""
    shares = _shares(columns, choices)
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


def _shares(columns: Columns, choices: Columns) -> dict[int, float | None]:
    """How much of each column is predicted by the independent columns before it."""
    independent: list[Matrix] = []
    shares: dict[int, float | None] = {}
    share = None
    for j, y in columns.items():
        if 0 < len(shares) < _MOST_JUDGED:
            x = np.column_stack(independent)
            share = 0.0 if dependence.completes_a_whole(y, x) else dependence.explained(y, x)
            # A level's own properties, such as a material's modulus, are inputs like it.
            earlier = [each for k, each in choices.items() if k < j]
            if share is not None and earlier and not dependence.looks_designed(y):
                share = max(share, dependence.explained(y, np.column_stack([x, *earlier])) or 0)
        shares[j] = share
        if (share or 0) < _RELATED:
            independent.append(y)
    return shares


def _same_gaps(one: Matrix, other: Matrix) -> bool:
    return bool(np.isnan(one).any()) and np.array_equal(np.isnan(one), np.isnan(other))
