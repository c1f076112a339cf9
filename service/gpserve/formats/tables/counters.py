"""Columns that only number or name the rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpserve.formats.tables.cells import Cell, as_text
from gpserve.formats.tables.numbers import is_number

_NAME = re.compile(
    r"(.*[ _.-])?(id|index|idx|no|nr|#)\.?|row\.names|unnamed: 0"
    r"|(run|eval|case|sample|row|design|trial|iter(ation)?|point|job|sim(ulation)?)"
    r"(id|no|nr|[ _]?number)?",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"(\d{1,15})(?:[.,]0*)?")
_DOTTED = re.compile(r"(\d{1,6})[.,]([1-9]\d{0,5})")
_FEWEST_ROWS = 3


def is_counter(name: str, cells: Sequence[Cell], *, first: bool) -> bool:
    """A first column is known by its values. Elsewhere 1, 2, 3 may be a load, so names count."""
    if first and (_rises_by_one(cells) or _is_dotted_id(cells)):
        return True
    numbers = _whole_numbers(cells) if is_named_as_id(name) else []
    return 0 < len(set(numbers)) == len(numbers)


def is_named_as_id(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def may_be_counter(cells: Sequence[Cell]) -> bool:
    """As a counter looks once some rows were deleted, or all were sorted by something else."""
    steps = np.diff(np.sort(_whole_numbers(cells)))
    return len(steps) >= 2 * _FEWEST_ROWS and bool(steps.all() and np.median(steps) == 1)


def as_ids(cells: Sequence[Cell]) -> list[str]:
    """Texts that are equal where the ids are: one program writes 007, and another 7 or 7.0."""
    texts = map(as_text, cells)
    return [str(int(whole[1])) if (whole := _WHOLE.fullmatch(text)) else text for text in texts]


def _whole_numbers(cells: Sequence[Cell]) -> list[int]:
    """Those of a column that has no other numbers. A misprint or a gap is passed over."""
    numbers = []
    for text in map(as_text, cells):
        if whole := _WHOLE.fullmatch(text):
            numbers.append(int(whole[1]))
        elif is_number(text):
            return []
    return numbers


def _rises_by_one(cells: Sequence[Cell]) -> bool:
    numbers = _whole_numbers(cells)
    return len(numbers) == len(cells) >= _FEWEST_ROWS and bool((np.diff(numbers) == 1).all())


def _is_dotted_id(cells: Sequence[Cell]) -> bool:
    """Ids such as 0.9, 0.10, 0.11, whose second part counts on where a number would fall."""
    ids: list[tuple[int, int]] = []
    for cell in cells:
        if not (parts := _DOTTED.fullmatch(as_text(cell))):
            return False
        following = ids[-1][1] + 1 if ids else 1
        has_lost_zeros = parts[2] == str(following).rstrip("0")  # a spreadsheet saves 0.10 as 0.1
        ids.append((int(parts[1]), following if has_lost_zeros else int(parts[2])))
    passes_ten = any(this == (last[0], 10) and last[1] == 9 for last, this in pairwise(ids))
    return passes_ten and ids == sorted(set(ids))
