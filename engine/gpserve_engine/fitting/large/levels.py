"""Levels of a categorical input that have too few runs to have a say in the calibration."""

import numpy as np

from gpserve_engine.models.blind_spots import UNRUN_HEIGHT, Gaps
from gpserve_engine.models.emulator import Emulator

RARE = 0.02  # of the runs, and under a quarter of an even share
MOST_HELD = 30  # of each level's runs, and a quarter of them
RUNS_AN_INPUT = 2
FEW_HELD = 2.0  # the mean square of k errors is widened by 1 + this / k


def doubt_at_rare_levels(model: Emulator) -> Gaps | None:
    """An arch over each, as high as its held-out runs miss by more than their stds allow."""
    runs, held = model.runs, []
    order = np.random.default_rng(0).permutation(len(runs))
    for j in np.flatnonzero(runs.categorical).tolist():
        levels, counts = np.unique(runs.x[:, j], return_counts=True)
        is_rare = counts < len(runs) * min(RARE, 0.25 / len(levels))
        for level, count in zip(levels[is_rare], counts[is_rare], strict=True):
            rows = order[runs.x[order, j] == level]
            held.append((j, level, count, rows[: min(1 + count // 4, MOST_HELD)]))
    if not held:
        return None
    some = runs.take(np.unique(np.concatenate([rows for *_, rows in held])))
    predicted = model.held_out(some, 0.0).widened(model.unmodelled_noise(some), 0.0)
    squares, found = (some.y - predicted.mean) ** 2, []
    for j, level, count, _ in held:
        own = some.x[:, j] == level
        measured = squares[own].mean() * (1 + FEW_HELD / own.sum())
        excess = max(measured - np.median(predicted.std[own]) ** 2, 0)
        # With a run or two for each input, even held-out errors say little of the rest of it.
        unknown = UNRUN_HEIGHT * runs.spread / len(runs.types[j].levels)
        unknown *= np.exp(-count / (RUNS_AN_INPUT * runs.varying.sum()))
        found.append((j, level - 0.5, level + 0.5, np.sqrt(excess + unknown**2)))
    return Gaps.of_arches(found, measured=True)
