"""Array types, and the blocking that keeps temporary matrices in the cache."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

BLOCK_ELEMENTS = 24_000  # three temporaries of this size fit a 1 MiB cache


def blocks(rows: int, columns: int, *, at_least: int = 1) -> Iterator[slice]:
    """Split the rows of a (rows, columns) matrix into cache-sized runs."""
    step = max(BLOCK_ELEMENTS // max(columns, 1), at_least)
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))
