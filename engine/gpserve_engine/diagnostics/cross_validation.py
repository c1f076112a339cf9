"""Leave-one-out that does not flatter.

The closed form leaves a run out of the conditioning, but the choice of model, its hyperparameters
and its calibration have all seen that run. Here they are fitted again without the run's fold.
The closed form then predicts the run from all the others.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from gpserve_engine.arrays import Flags, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.validation import HeldOut
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import on_runs
from gpserve_engine.models.emulator import Emulator, Prediction

# (most rows, folds). Few rows need many folds, since each row moves the hyperparameters. With
# many rows half of them settle the hyperparameters, and the refits cost less than the fit did.
_FOLDS = ((20, 20), (150, 10), (400, 5))
_FEWEST_FOLDS = 2


@dataclass(frozen=True)
class CrossValidation:
    held_out: HeldOut
    closed_form: HeldOut  # the same runs, with the hyperparameters that have seen them
    refits: int


def cross_validate(
    model: Emulator,
    options: FitOptions,
    *,
    tuned_on: Flags | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> CrossValidation:
    """Predict each of the model's runs from the others.

    `tuned_on` (n,) marks the runs that the hyperparameters were fitted to, if not all were.
    """
    runs, closed_form = model.runs, model.leave_one_out()
    tuned = np.arange(len(runs)) if tuned_on is None else np.flatnonzero(tuned_on)
    count = next((folds for most, folds in _FOLDS if len(tuned) <= most), _FEWEST_FOLDS)
    folds = [tuned[fold] for fold in split(runs.take(tuned), count)]
    options = replace(options, outliers="keep")  # those that were set aside are not among the runs
    table, refits = np.array(astuple(closed_form)), 0
    for done, fold in enumerate(folds):

        def report(fraction: float, done: int = done) -> None:
            progress((done + fraction) / len(folds))

        try:
            blind = fit_model(runs.take(np.setdiff1d(tuned, fold)), options, report)
            table[:, fold] = np.array(astuple(on_runs(blind, runs).leave_one_out()))[:, fold]
        except EngineError:
            continue  # the other runs are too few to fit, or lack what only this fold shows
        refits += 1
    return CrossValidation(
        HeldOut(runs.row_ids, runs.y, Prediction(*table), model.tail_weight),
        HeldOut(runs.row_ids, runs.y, closed_form, model.tail_weight),
        refits,
    )


def split(runs: Runs, count: int, seed: int = 0) -> list[Indices]:
    """At most `count` random folds of rows. Repeats share a fold, as do the steps of a sweep."""
    groups = runs.groups.max() + 1
    fold = np.random.default_rng(seed).permutation(groups)[runs.groups] % count
    return [np.flatnonzero(fold == each) for each in range(min(count, groups))]
