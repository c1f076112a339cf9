"""Columns that only number or name the rows."""

import re
from collections.abc import Sequence

import numpy as np

from gpserve.formats.tables.cells import Cell, as_text
from gpserve.formats.tables.numbers import is_number

_NAME = re.compile(
    r"(.*[ _.-])?(id|index|idx|no|nr|#)\.?|row\.names|unnamed: 0"
    r"|(run|eval|case|sample|row|design|trial|iter(ation)?|point|job)(id|no|nr|[ _]?number)?",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"(\d{1,15})(?:[.,]0*)?")
_DOTTED = re.compile(r"(\d{1,6})[.,](\d{1,6})")
_FEWEST_ROWS = 3


def is_counter(name: str, cells: Sequence[Cell], *, first: bool) -> bool:
    """A first column is known by its values. Elsewhere 1, 2, 3 may be a load, so names count."""
    if first and (_rises_by_one(cells) or _is_dotted_id(cells)):
        return True
    numbers = _whole_numbers(cells) if _NAME.fullmatch(name) else []
    return 0 < len(set(numbers)) == len(numbers)


def may_be_counter(cells: Sequence[Cell]) -> bool:
    """As a counter looks once some rows were deleted, or all were sorted by something else."""
    steps = np.diff(np.sort(_whole_numbers(cells)))
    return len(steps) >= 2 * _FEWEST_ROWS and bool(steps.all() and np.median(steps) == 1)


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
    """Ids such as 0.9, 0.10, 0.11, whose second part counts, and which as numbers would fall."""
    parts = [_DOTTED.fullmatch(as_text(cell)) for cell in cells]
    found = [each for each in parts if each]
    if len(found) < max(len(cells), _FEWEST_ROWS):
        return False
    steps = np.diff([int(each[2]) for each in found])
    falls = np.diff([float(f"{each[1]}.{each[2]}") for each in found]) < 0
    return bool(np.median(steps) == 1 and (falls & (steps > 0)).any())
