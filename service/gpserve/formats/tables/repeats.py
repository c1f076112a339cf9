"""Tell which runs of a table are stored already."""

import numpy as np
from numpy.typing import NDArray

from gpserve.schemas.rows import Batch, Dataset, Matrix


def keys(runs: Batch | Dataset) -> list[bytes]:
    """Two runs have the same key if all their numbers are the same, and their fidelity."""
    fidelity = np.zeros(len(runs.x)) if runs.fidelity is None else runs.fidelity
    found = _keys(np.column_stack([runs.x, runs.y, fidelity]))
    for extra in (runs.y_std, runs.gradients):
        if extra is not None and len(extra):
            rows = extra.reshape(len(extra), -1)
            known = np.flatnonzero(~np.isnan(rows).all(axis=1))
            for row, key in zip(known, _keys(rows[known]), strict=True):
                found[row] += key
    return found


def _keys(rows: Matrix) -> list[bytes]:
    return [row.tobytes() for row in np.nan_to_num(rows, nan=np.inf) + 0.0]  # no NaN, no -0


def digests(x: Matrix) -> NDArray[np.uint64]:
    """A number (n,) for each point, which equal points share and others almost never."""
    bits = (x + 0.0).view(np.uint64)  # no -0
    bits ^= bits >> 32  # a round number has all its bits at the top, where a product loses them
    weights = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype=np.uint64) | 1
    return bits @ weights


def remarks(batch: Batch, stored: Dataset, first_id: int) -> list[str]:
    """What to tell somebody whose batch, stored from `first_id` on, repeats earlier runs."""
    if not (earlier := set(keys(stored)[: np.searchsorted(stored.ids, first_id)])):
        return []
    ids = [row_id for row_id, key in enumerate(keys(batch), first_id) if key in earlier]
    if not ids:
        return []
    return [
        f"Stored already, with the same values: {len(ids):,} of these runs, from row {ids[0]} on. "
        "Was this file added before?"
    ]
