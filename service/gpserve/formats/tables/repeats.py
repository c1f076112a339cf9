"""Tell which runs of a table are stored already."""

import numpy as np

from gpserve.schemas.rows import Batch, Dataset


def keys(runs: Batch | Dataset) -> list[bytes]:
    """Two runs have the same key if all their numbers are the same."""
    noise = np.full_like(runs.y, np.nan) if runs.y_std is None else runs.y_std
    rows = np.nan_to_num(np.hstack([runs.x, runs.y, noise]), nan=np.inf) + 0.0  # no NaN, no -0
    return [row.tobytes() for row in rows]


def remarks(batch: Batch, stored: Dataset, first_id: int) -> list[str]:
    """What to tell somebody whose batch, stored from `first_id` on, repeats earlier runs."""
    earlier = set(keys(stored)[: np.searchsorted(stored.ids, first_id)])
    ids = [row_id for row_id, key in enumerate(keys(batch), first_id) if key in earlier]
    if not ids:
        return []
    return [
        f"Stored already, with the same values: {len(ids):,} of these runs, from row {ids[0]} on. "
        "Was this file added before?"
    ]
