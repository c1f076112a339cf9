"""Cuts through a model along its inputs, and which of them to look at first."""

from collections.abc import Callable, Sequence

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.diagnostics.validation import leading, rms
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field

_RANKING_SCORES = 8  # of a field; the lighter ones would cost time and change little


def explored(model: Emulator | Field) -> Floats:
    """The points (n, d) of the runs at every fidelity, with each angle in one turn."""
    runs = leading(model).runs
    return runs.wrapping(np.vstack([each.x for each in (*runs.cheaper, runs)]))


def influence(model: Emulator | Field) -> Floats:
    """How far the prediction moves (d,) when one input is shuffled among the runs.

    Unlike a length scale, this counts the trend too. A scalar's is on the latent scale.
    """
    x = _some_points(model, 128)
    if not isinstance(model, Field):
        return _moves(model.beliefs()[0].mean, x)
    moves = np.array([_moves(each.mean, x) for each in model.scores[:_RANKING_SCORES]])
    return np.asarray(np.hypot.reduce(np.sqrt(model.score_weights[: len(moves), None]) * moves))


def _some_points(model: Emulator | Field, count: int) -> Floats:
    x = explored(model)
    return x[np.random.default_rng(0).permutation(len(x))[:count]]


def _moves(mean: Callable[[Floats], Floats], x: Floats) -> Floats:
    base, moves = mean(x), np.empty(x.shape[1])
    for j, column in enumerate(x.T):
        shuffled = x.copy()
        shuffled[:, j] = np.roll(column, 1)
        moves[j] = rms(mean(shuffled) - base)
    return moves


def ranked_inputs(model: Emulator | Field) -> list[int]:
    """The inputs that vary among the runs, most influential first."""
    varies = np.ptp(explored(model), axis=0) > 0
    return [int(j) for j in np.argsort(-influence(model), kind="stable") if varies[j]]


def most_varied_point(field: Field) -> int:
    """The index of the value that differs most from run to run."""
    x = _some_points(field, 32)
    return int(np.ptp(field.mean(x), axis=0).argmax())


def sweep(nominal: Floats, columns: Sequence[int], values: Sequence[Floats]) -> Floats:
    """The grid of `values` in `columns` through `nominal`, as rows. The first varies fastest."""
    grids = np.meshgrid(*values)
    points = np.tile(nominal, (grids[0].size, 1))
    points[:, columns] = np.column_stack([grid.ravel() for grid in grids])
    return points
