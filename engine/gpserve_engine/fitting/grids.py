"""Designs whose inputs take a few values each, many times over.

A held-out run of a grid has many neighbours at its own level of every input, and so says nothing
of the error between levels. Here whole levels are held out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import fit_blend
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.kernels import SQUARED_EXPONENTIAL
from gpserve_engine.models.blind_spots import FEW_LEVELS, Gaps
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.piecewise import Piecewise

MOST_ROWS = 2_000  # each input costs as much as a factorisation
MOST_HELD = 0.7  # of the rows
FLATTERED = 10.0  # the error of held-out levels, over that of held-out runs


class _Levels(NamedTuple):
    column: int
    values: Floats  # (k,)
    squares: Floats  # (k - 2,) the mean square error at each inner level, when it is held out
    variances: Floats  # (k - 2,) what the model expects of that


def _held_out_levels(model: Emulator) -> Iterator[_Levels]:
    runs = model.runs
    for j, column in enumerate(runs.x.T if len(runs) <= MOST_ROWS else ()):
        values, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        if _has_gaps(runs, j, values):
            held = model.held_out(runs, 0.0, level).widened(model.unmodelled_noise(runs), 0.0)
            sums = (np.bincount(level, each**2) for each in (runs.y - held.mean, held.std))
            yield _Levels(j, values, *((each / counts)[1:-1] for each in sums))


def _has_gaps(runs: Runs, column: int, values: Floats) -> bool:
    """Whether an input repeats these values, has enough to spare one, and can lie between them."""
    is_full = runs.types[column].is_integer and np.ptp(values) < len(values)
    is_repeated = FEW_LEVELS < len(values) <= len(runs.sites.first) / 3
    return is_repeated and not (is_full or runs.categorical[column])


def rows_at_some_levels(runs: Runs, random: np.random.Generator) -> Indices:
    """The rows at a few inner levels of each input that is coarser than the design; often none."""
    finest = 3 * len(runs.sites.first) ** (1 / max(runs.varying.sum(), 1))
    is_held = np.zeros(len(runs), dtype=bool)
    for j in random.permutation(runs.x.shape[1] * (runs.swept is None)):
        values = np.unique(runs.x[:, j])
        if len(values) <= finest and _has_gaps(runs, j, values) and is_held.mean() < MOST_HELD:
            is_held |= np.isin(
                runs.x[:, j], random.permutation(values[1:-1])[: 1 + len(values) // 20]
            )
    return np.flatnonzero(is_held)


def _error(fitted: Fitted) -> float:
    return float(np.sqrt(sum(each.squares.mean() for each in _held_out_levels(fitted.model))))


def best_between_levels(first: Fitted, options: FitOptions) -> Fitted:
    """`first`, unless a plainer surface predicts held-out levels far better.

    On a grid the search favours any transform that makes the output a sum over the inputs, however
    wild that leaves it between the levels.
    """
    runs, error = first.model.runs, _error(first)
    if error <= max(FLATTERED * first.error, 1e-4 * runs.y.std()):
        return first
    plain = replace(options, output_transform="none", input_transform="none")
    others = [
        fit_blend(runs, each) for each in (plain, replace(plain, kernel=SQUARED_EXPONENTIAL.name))
    ]
    best = min(others, key=_error)
    return best if 2 * _error(best) < error else first


def between_levels(model: Emulator, error: float) -> Gaps | None:
    """An arch over each gap of an input whose held-out levels miss by more than expected.

    That is by more than their stds, or by far more than `error`, which is that of held-out runs.
    A gap is half as wide as the hole that a missing level leaves, which at least halves the error.
    """
    found = []
    for column, values, squares, variances in _held_out_levels(model):
        is_flattered = np.sqrt(squares.mean()) > FLATTERED * error
        # A branch that has lost a level may know nothing at all, and so never miss by many stds.
        if isinstance(model, Piecewise) or is_flattered or np.mean(squares > 2 * variances) > 0.2:
            errors = np.sqrt(np.pad(squares, 1, mode="edge"))
            heights = np.maximum(errors[:-1], errors[1:]) / 2
            found += [
                (column, *each) for each in zip(values[:-1], values[1:], heights, strict=True)
            ]
    return Gaps.of_arches(found, measured=True)
