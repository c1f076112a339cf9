"""Cuts through a model along its inputs, and which of them to look at first."""

from collections.abc import Sequence

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.diagnostics.validation import rms
from gpserve_engine.models.emulator import Emulator


def influence(model: Emulator) -> Floats:
    """How far the prediction moves (d,) when one input is shuffled among the runs.

    Unlike a length scale, this counts the trend too. It is on the latent scale.
    """
    latent, random = model.beliefs()[0].mean, np.random.default_rng(0)
    x = random.permutation(model.runs.x)[:128]
    base, moves = latent(x), np.empty(x.shape[1])
    for j, column in enumerate(x.T):
        shuffled = x.copy()
        shuffled[:, j] = np.roll(column, 1)
        moves[j] = rms(latent(shuffled) - base)
    return moves


def ranked_inputs(model: Emulator) -> list[int]:
    """The inputs that vary among the runs, most influential first."""
    varies = model.runs.varying
    return [int(j) for j in np.argsort(-influence(model), kind="stable") if varies[j]]


def sweep(nominal: Floats, columns: Sequence[int], values: Sequence[Floats]) -> Floats:
    """The grid of `values` in `columns` through `nominal`, as rows. The first varies fastest."""
    grids = np.meshgrid(*values)
    points = np.tile(nominal, (grids[0].size, 1))
    points[:, columns] = np.column_stack([grid.ravel() for grid in grids])
    return points
