"""First guesses at a boundary between two regimes, tried without fitting anything.

The hyperparameters of the one surface serve for both sides. If the output has a kink or a jump,
each side alone is far easier to predict than the whole; if it is smooth, it is only harder. That
takes a few milliseconds, so smooth outputs hardly pay for the search.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.sketch import log_densities, worst
from gpserve_engine.gp.component import Component

FEWEST_ROWS = 4  # on a branch
PROMISING = (0.25, 0.45, 0.45)  # the gain in log density a run that the best splits must show
ROUNDS = 3


def promising_splits(component: Component, runs: Runs, scores: Floats) -> list[tuple[Flags, Flags]]:
    """The side (n,) of each run and whether that is sure, for the best few splits.

    `scores` (n,) are the runs' held-out errors under the component, in stds.
    """
    points, hyper = component.points(runs.x), component.hyperparameters
    z = hyper.output_transform.forward(runs.y)
    matrix = hyper.kernel.cross(points, points) + 100  # the constant stands for the trend
    matrix[np.diag_indices_from(matrix)] += np.median(component.posterior.diagonal) + 1e-9
    whole, found = _held_out(matrix, z, np.ones(len(z), dtype=bool))[0].mean(), {}
    for distances in _first_splits(component, runs, scores):
        side, doubts, share = distances > 0, -np.abs(distances), 0.2
        for _ in range(ROUNDS):
            sure = ~(doubtful(side, doubts, share) | doubtful(~side, doubts, share))
            if min(side.sum(), (~side).sum()) < FEWEST_ROWS:
                break
            first, second = (_held_out(matrix, z, each & sure) for each in (side, ~side))
            side = first[0] > second[0]
            (densities, doubts), share = np.where(side, first, second), 0.1
        else:
            sure = ~(doubtful(side, doubts, 0.2) | doubtful(~side, doubts, 0.2))
            found[(side ^ side[0]).tobytes()] = densities.mean() - whole, side, sure
    ranked = zip(sorted(found.values(), key=lambda each: -each[0]), PROMISING, strict=False)
    return [(side, sure) for (gain, side, sure), least in ranked if gain > least]


def _held_out(matrix: Floats, z: Floats, fitted: Flags) -> tuple[Floats, Floats]:
    """Each run's log density (n,) and its error in stds, given the other runs that are `fitted`."""
    cross = matrix[fitted]
    lower = lapack.dpotrf(cross[:, fitted], lower=True)[0]
    root = lapack.dtrtri(lower, lower=True)[0]
    explained, whitened = root @ cross, root @ (z[fitted] - z[fitted].mean())
    errors = z - z[fitted].mean() - whitened @ explained
    variances = matrix.diagonal() - np.vecdot(explained.T, explained.T)
    variances[fitted] = 1 / np.vecdot(root.T, root.T)
    errors[fitted] = whitened @ root * variances[fitted]
    stds = np.sqrt(np.maximum(variances, 1e-9))
    stds *= 1.1 * np.mean(np.abs(errors / stds)[fitted]) + 1e-12 * np.ptp(z) + 1e-140
    scores = np.abs(errors) / stds
    return log_densities(scores, stds), scores


def _first_splits(component: Component, runs: Runs, scores: Floats) -> Iterator[Floats]:
    """Signed distances (n,) from a divide: by slope, by value, and by side of the worst runs."""
    points = component.points(runs.x)[:, : runs.x.shape[1]]
    points = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    slopes = component.gradient(runs.x) * np.ptp(runs.x, axis=0)
    # At a kink between power laws it is the direction of the slope that changes, and not its size.
    directions = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)
    normal = _main_axis(slopes)  # the slopes on two sides of a boundary differ along its normal
    across = points @ normal
    yield _two_means(directions @ _main_axis(directions))
    yield _two_means(np.clip(slopes @ normal, *np.quantile(slopes @ normal, [0.05, 0.95])))
    yield _two_means(runs.y)
    yield across - np.average(across, weights=scores**4 + 1e-100)
    values, counts = np.unique(runs.y, return_counts=True)
    if counts.max() >= max(FEWEST_ROWS, len(runs) / 20):
        yield np.where(runs.y == values[counts.argmax()], 1.0, -1.0)


def _main_axis(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[2][0])


def _two_means(values: Floats) -> Floats:
    """The values, less the divide that leaves the least variance within its two sides."""
    ordered, below = np.sort(values - values.mean()), np.arange(1, len(values))
    between = np.cumsum(ordered)[:-1] ** 2 / (below * below[::-1])
    divide = FEWEST_ROWS - 1 + np.argmax(between[FEWEST_ROWS - 1 : 1 - FEWEST_ROWS])
    return np.asarray(values - values.mean() - ordered[divide : divide + 2].mean())


def doubtful(own: Flags, doubts: Floats, share: float) -> Flags:
    """The share of a branch's runs that are most in doubt, as far as it can spare them."""
    count = min(round(share * own.sum()), own.sum() - FEWEST_ROWS)
    return worst(np.where(own, doubts, -np.inf), max(count, 0))
