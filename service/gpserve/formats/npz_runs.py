"""Runs as the members of a .npz body, on their way to the service or from it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpserve.formats.npz_body import point_members
from gpserve.schemas.rows import Batch, Dataset
from gpserve.schemas.surrogates import Definition


def run_members(runs: Batch | Dataset, definition: Definition) -> dict[str, Any]:
    """What no run has is None, and is left out. A run with no label has an empty one."""
    labels, names = runs.labels or (), np.array(definition.fidelities)
    return {
        "x": point_members(runs.x, definition),
        "y": runs.y,
        "y_std": None if runs.y_std is None or np.isnan(runs.y_std).all() else runs.y_std,
        "labels": np.array([label or "" for label in labels]) if any(labels) else None,
        "fidelity": None if runs.fidelity is None else names[runs.fidelity],
        "gradients": runs.gradients,
    }


def text_values(definition: Definition, labels: Iterable[str | None] = ()) -> int:
    """The room of one run's texts, in numbers. In an array, each text is as long as the longest."""
    texts = [labels, definition.fidelities, *(each.levels for each in definition.inputs)]
    return sum(max(map(len, filter(None, each or ())), default=0) for each in texts) // 2
