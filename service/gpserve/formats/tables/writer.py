"""CSV that a spreadsheet opens safely and that `read_table` reads back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.formats.tables.cells import escape
from gpserve.schemas.base import to_json

Column = tuple[str, Sequence[Any] | NDArray[Any]]

_BLOCK_ROWS = 2_000


def write_csv(columns: Iterable[Column], line_end: str = "\r\n", *, header: bool = True) -> str:
    """Columns of equal length, each with its name. None and NaN are written as empty cells."""
    names, values = zip(*columns, strict=True)
    out = io.StringIO()
    writer = csv.writer(out, lineterminator=line_end)
    if header:
        writer.writerow(map(escape, names))
    for start in range(0, len(values[0]), _BLOCK_ROWS):
        block = [_cells(each[start : start + _BLOCK_ROWS]) for each in values]
        writer.writerows(zip(*block, strict=True))
    return out.getvalue()


def _cells(values: Sequence[Any] | NDArray[Any]) -> list[Any]:
    if not isinstance(values, np.ndarray):
        return list(map(_cell, values))
    if values.dtype not in (np.float64, np.int64) or np.isinf(values).any():
        return list(map(_cell, values.tolist()))
    # The same shortest digits as `repr` gives, in a tenth of the time.
    return to_json(np.ascontiguousarray(values))[1:-1].decode().replace("null", "").split(",")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return escape(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value != value else value
