"""Columns of choices: the levels of a categorical input, and the fidelity of a run."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from gpserve.formats.tables.cells import as_text
from gpserve.formats.tables.counters import is_named_as_id
from gpserve.formats.tables.names import Matcher, loosely
from gpserve.formats.tables.numbers import is_gap, readings
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import quoted

MOST_LEVELS = 200  # that are proposed
_FEWEST_DEAR_RUNS = 3

_REMARK = re.compile(
    r"(.*[ _.-])?(label|comment|remark|note|description|status|message|error|warning|converged"
    r"|date|time|timestamp|user|author|host|file|filename|path|split)s?",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d\d?:\d\d")
_CHEAPEST_FIRST = (
    "coarsest lowest",
    "coarse low lo lf cheap",
    "medium middle mid mf",
    "fine high hi hf dear expensive",
    "finest highest",
)
_RANKS = {word: rank for rank, words in enumerate(_CHEAPEST_FIRST) for word in words.split()}


def level_matcher(levels: Sequence[str]) -> Matcher:
    """A spreadsheet may save the level 0.50 as 0,5, and pandas the level 3 as 3.0."""

    def meaning(text: str) -> Hashable:
        return frozenset(readings(text, None).values()) or loosely(text)

    return Matcher(levels, meaning)


def read_levels(table: Table, column: int, levels: Sequence[str], kind: str) -> NDArray[np.intp]:
    """The index of each row's level. `kind` is what to call them, such as "fidelities"."""
    cells, find = table.columns[column], level_matcher(levels)
    indexes = {}
    for cell in dict.fromkeys(cells):
        if (index := find(as_text(cell))) is None:
            cause = f"is not one of the {kind} {quoted(levels, most=len(levels))}"
            raise table.error(column, cells.index(cell), cause)
        indexes[cell] = index
    return np.array([indexes[cell] for cell in cells], np.intp)


def count_levels(table: Table, column: int) -> Counter[str]:
    """The rows of each level that a column holds: numbers in rising order, and then words."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}  # the commonest stands for all
    for cell, count in Counter(table.columns[column]).most_common():
        if not is_missing(text := re.sub(r"^(-?\d+)[.,]0$", r"\1", as_text(cell))):
            # Case tells symbols apart, such as Co and CO, but not words.
            counts[spellings.setdefault(loosely(text) if len(text) > 2 else text, text)] += count

    def place(level: str) -> tuple[float, str]:
        return min(readings(level, None).values(), default=np.inf), level

    return Counter({level: counts[level] for level in sorted(counts, key=place)})


def is_missing(text: str) -> bool:
    """`none` and `-` stand for no number, but are as good a choice as any."""
    return is_gap(text) and text.lower() not in ("none", "-")


def could_be_choice(table: Table, column: int) -> bool:
    return len(set(table.columns[column])) <= MOST_LEVELS


def is_choice(table: Table, column: int) -> bool:
    """Whether a column of text was chosen from a few levels, and is no id, date or remark."""
    name = table.names[column]
    if _REMARK.fullmatch(name) or not could_be_choice(table, column):
        return False
    counts = count_levels(table, column)
    repeated = sum(count > 1 for count in counts.values())
    return (
        2 <= len(counts) <= min(len(table) / 2, 2 * repeated)
        and counts.total() >= 0.8 * len(table)
        and not any(_DATE.match(level) for level in counts)
        and not (is_named_as_id(name) and 4 * len(counts) > len(table))
    )


def cheapest_first(counts: Counter[str]) -> tuple[list[str], bool]:
    """Fidelities in order, by their names or else by their runs, and whether that is sure."""
    ranks = [_RANKS.get(re.sub(r"[ _-]?(fi(delity)?|mesh|res)$", "", loosely(n))) for n in counts]
    if None not in ranks and len(set(ranks)) == len(ranks):
        return [name for _, name in sorted(zip(ranks, counts, strict=True))], True
    names, runs = zip(*counts.most_common(), strict=True)
    # A misspelt name is the rarest of all, and must not pass for the dearest.
    is_plain = runs[-1] >= _FEWEST_DEAR_RUNS and set(ranks) == {None}
    return list(names), is_plain and bool((np.divide(runs[:-1], runs[1:]) >= 1.5).all())
