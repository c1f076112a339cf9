"""The error against the number of runs, measured by fitting subsets of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import ROUND_OFF, Runs
from gpserve_engine.diagnostics.cross_validation import fit_like, refit_rows, split
from gpserve_engine.diagnostics.validation import rms
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field

FOLDS = 5
STEP = 1.5  # from one size to the next
SIZES = 6
LARGE_STEP, LARGE_SIZES = 2.5, 4

# (most rows, random subsets of each size). Large subsets cost more and vary less.
_REPEATS = ((200, 5), (500, 3))
_FIELD_REPEATS = ((50, 3), (150, 2))  # each of its fits is many of a scalar's


@dataclass(frozen=True)
class Curve:
    rows: Indices  # (k,) ascending
    errors: Floats  # (k,) root mean square over all repeats, in the output's units


def learning_curve(
    runs: Runs | FieldRuns,
    options: FitOptions,
    test: Runs | FieldRuns | None = None,
    *,
    model: Emulator | Field | None = None,
    most_rows: int | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Curve:
    """Fit nested random subsets of usable `runs` afresh, and measure each on the same other runs.

    Those are `test`; or, without it, a fifth of `runs`, and another fifth at each repeat.
    The runs of cheaper fidelities stay as they are. Given the `model`, they are not fitted again.
    Each derivative counts towards `most_rows`.
    """
    schedule = _FIELD_REPEATS if isinstance(runs, FieldRuns) else _REPEATS
    repeats = next((count for most, count in schedule if refit_rows(runs) <= most), 1)
    random, everything = np.random.default_rng(0), np.arange(len(runs))
    unseen = model.unseen if isinstance(model, Emulator) else None
    pool = everything[:0]  # it stays small if the unseen runs are repeats at most of the points
    if unseen and isinstance(runs, Runs):
        pool = everything[~np.isin(runs.groups, runs.groups[runs.find(unseen.x)])]
    if test is None and unseen and 2 * len(pool) > len(runs):
        trials: list[tuple[Indices, Runs | FieldRuns]] = [(pool, unseen)]
    elif test is None:
        folds = split(runs, FOLDS)[:repeats]
        trials = [(np.setdiff1d(everything, fold), runs.take(fold)) for fold in folds]
    else:
        trials = [(everything, test)] * repeats
    trials = [(random.permutation(pool), others) for pool, others in trials]
    largest = min(len(pool) for pool, _ in trials)
    # Together, the refits of a large fit should cost about what it did.
    sizes = (
        _sizes(largest / LARGE_STEP, LARGE_STEP)[-LARGE_SIZES:] if unseen else _sizes(largest, STEP)
    )
    rows_a_run = runs.observations / len(runs) if isinstance(runs, Runs) else 1
    sizes = sizes[sizes * rows_a_run <= (most_rows or np.inf)]

    def error(rows: Indices, others: Runs | FieldRuns) -> float:
        try:
            return rms(others.y - _predicted(model, runs.take(rows), options, others))
        except EngineError:  # too few rows for these options
            return np.nan

    errors = np.empty((len(sizes), len(trials)))
    for k, size in enumerate(sizes):
        for repeat, (pool, others) in enumerate(trials):
            progress(float(sizes[:k].sum() + size * repeat / len(trials)) / sizes.sum())
            same_rows = repeat > 0 and size == len(runs)
            errors[k, repeat] = errors[k, 0] if same_rows else error(pool[:size], others)
    errors[errors <= ROUND_OFF * np.abs(runs.y).max()] = 0
    fitted = np.isfinite(errors).all(axis=1)
    return Curve(sizes[fitted], np.array([rms(each) for each in errors[fitted]]))


def _predicted(
    model: Emulator | Field | None,
    runs: Runs | FieldRuns,
    options: FitOptions,
    others: Runs | FieldRuns,
) -> Floats:
    """The mean at other runs. A cheap run at one of them would flatter, so it is left out."""
    if isinstance(runs, FieldRuns):
        asked = others.x[:, None]
        cheaper = (each.take(~(each.x == asked).all(axis=2).any(axis=0)) for each in runs.cheaper)
        runs = replace(runs, cheaper=tuple(cheaper))
    fitted = fit_like(model, runs, options)
    if runs.cheaper and isinstance(fitted, Emulator) and isinstance(others, Runs):
        return fitted.held_out(others, 0.0).mean
    return fitted.mean(others.x)


def _sizes(largest: float, step: float) -> Indices:
    sizes = np.unique(np.round(largest / step ** np.arange(SIZES)).astype(np.intp))
    return sizes[sizes >= 4]
