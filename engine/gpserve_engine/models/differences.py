"""Gradients by central differences, for steps that are well conditioned."""

from collections.abc import Callable

import numpy as np

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.models.emulator import Emulator, Prediction
from gpserve_engine.models.support import Support

STEP = 1e-7  # of each input's range


def central_differences(
    x: Floats, support: Support, evaluate: Callable[[Floats, Floats], Floats], step: float = STEP
) -> Floats:
    """The gradient (m, d) of `evaluate`.

    That takes some of the points (k, d) and their neighbours (2d, k, d), and gives the values at
    the neighbours, flattened.
    """
    width, gradient = support.upper - support.lower, np.empty_like(x)
    for rows in blocks(len(x), x.shape[1] ** 2):
        steps = np.maximum(step * np.where(width > 0, width, 1), 1e-12 * np.abs(x[rows]))
        moves = np.eye(x.shape[1])[:, None] * steps
        above, below = x[rows] + moves, x[rows] - moves
        high, low = evaluate(x[rows], np.vstack([above, below])).reshape(2, *moves.shape[:2])
        gradient[rows] = (high - low).T / (above - below).sum(axis=0)
    return gradient


def tangent(model: Emulator, centres: Floats, around: Floats) -> Prediction:
    """The mean and the std at the neighbours, to first order: true differences are noisy."""
    at = model.summarise(centres, 0.0, True)
    mean = at.mean + np.vecdot(around - centres, model.gradient(centres))
    std = np.abs(at.std + np.vecdot(around - centres, model.std_gradient(centres)))
    return Prediction.normal(mean.ravel(), std.ravel(), 0.0)
