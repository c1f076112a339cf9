"""Choose a few thousand among very many runs."""

import numpy as np

from gpserve_engine.arrays import Indices
from gpserve_engine.data.runs import Runs

# Of so many groups of runs, so many are set apart for validation, and for tuning.
GROUPS, UNSEEN, TUNED = (4, 400, 4_000, 20_000), (1, 80, 500, 1_000), (1, 100, 800, 2_000)
MEASURED_ROWS = 2_000


def spanning_sample(runs: Runs, count: int, random: np.random.Generator) -> Indices:
    """About `count` random rows, in order, with each variable's extremes and some of each level."""
    ends = [find(each) for each in (*runs.x.T, runs.y) for find in (np.argmin, np.argmax)]
    order = random.permutation(len(runs))
    columns = runs.x[:, runs.categorical][order].T
    levels = [order[each == level] for each in columns for level in np.unique(each)]
    needed = np.concatenate([ends, *(each[: 1 + count // (3 * len(levels))] for each in levels)])
    # The first rows of a common level are among the random ones anyway.
    added = len(np.union1d(ends, np.setdiff1d(needed, order[: count // 2])))
    return np.union1d(needed, order[: max(count - added, count // 2)])


def set_apart(runs: Runs) -> tuple[Indices, Indices]:
    """The rows that validation judges a model by, and those that its fit is tuned on.

    Whole groups are chosen, by a hash of their points. So fits to much the same runs are judged on
    much the same rows, and can be compared.
    """
    first = np.unique(runs.groups, return_index=True)[1]
    keys = np.zeros(len(first), dtype=np.uint64)
    for column in np.ascontiguousarray(runs.x[first].T).view(np.uint64):
        keys = (keys ^ column) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    rank = np.argsort(np.argsort(keys * np.uint64(0x9E3779B97F4A7C15)))[runs.groups]
    unseen, tuned = (int(np.interp(len(first), GROUPS, each)) for each in (UNSEEN, TUNED))
    return np.flatnonzero(rank < unseen), np.flatnonzero((rank >= unseen) & (rank < unseen + tuned))


def thinned(rows: Indices) -> Indices:
    """No more of these rows than it takes to measure an error, or to fill a figure."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:MEASURED_ROWS])
