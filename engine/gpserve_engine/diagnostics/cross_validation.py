"""Leave-one-out that does not flatter.

The closed form leaves a run out of the conditioning, but the choice of model, its hyperparameters
and its calibration have all seen that run. Here they are fitted again without the run's fold.
The closed form then predicts the run from all the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.validation import HeldOut, scored_rows
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fidelities.fit import Ladder
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.fitting.fields.refit import field_on_runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import on_runs
from gpserve_engine.models.emulator import Emulator, Prediction, interval_width
from gpserve_engine.models.field import Field

# (most rows, folds). Few rows need many folds, since each row moves the hyperparameters. With
# many rows half of them settle the hyperparameters, and the refits cost less than the fit did.
_FOLDS = ((20, 20), (150, 10), (400, 5))
_FIELD_FOLDS = ((30, 10), (60, 5), (150, 3))  # each of its refits is many of a scalar's
_FEWEST_FOLDS = 2
_ROWS_TO_HALVE = 20


@dataclass(frozen=True)
class CrossValidation:
    held_out: HeldOut
    closed_form: HeldOut  # the same runs, with the hyperparameters that have seen them
    refits: int


def cross_validate(
    model: Emulator | Field,
    options: FitOptions,
    *,
    runs: Runs | FieldRuns | None = None,
    tuned_on: Flags | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> CrossValidation:
    """Predict each of the model's runs from the others.

    A field does not hold its runs' values, so it needs them as `runs`.
    `tuned_on` (n,) marks the runs that the hyperparameters were fitted to, if not all were.
    """
    if isinstance(model, Emulator) and (some := model.unseen):
        # Among so many runs, these had next to no say in the hyperparameters, and none in the std.
        width = interval_width(0.95, model.tail_weight)
        predicted = model.held_out(some, width).widened(model.unmodelled_noise(some), width)
        held = HeldOut(some.row_ids, some.y, predicted, model.tail_weight)
        return CrossValidation(held, held, refits=0)
    runs = model.runs if runs is None else runs
    scored = scored_rows(runs)
    closed_form = np.array(_left_out(model, runs, scored))
    tuned = np.arange(len(runs)) if tuned_on is None else np.flatnonzero(tuned_on)
    folds = [tuned[fold] for fold in split(runs.take(tuned), _fold_count(runs.take(tuned)))]
    options = replace(options, outliers="keep")  # those that were set aside are not among the runs
    table, refits = closed_form.copy(), 0
    for done, fold in enumerate(folds):

        def report(fraction: float, done: int = done) -> None:
            progress((done + fraction) / len(folds))

        own = np.isin(scored, fold)
        try:
            blind = fit_like(model, runs.take(np.setdiff1d(tuned, fold)), options, report)
            table[:, own] = _left_out(_on_runs(blind, runs), runs, scored[own])
        except EngineError:
            continue  # the other runs are too few to fit, or lack what only this fold shows
        refits += 1
    ids, y = runs.row_ids[scored], runs.y[scored]
    return CrossValidation(
        HeldOut(ids, y, Prediction(*table), model.tail_weight),
        HeldOut(ids, y, Prediction(*closed_form), model.tail_weight),
        refits,
    )


def _fold_count(runs: Runs | FieldRuns) -> int:
    schedule = _FIELD_FOLDS if isinstance(runs, FieldRuns) else _FOLDS
    count = next((folds for most, folds in schedule if refit_rows(runs) <= most), _FEWEST_FOLDS)
    return max(count, -(-_ROWS_TO_HALVE // len(runs)))  # few dear runs cannot spare half of them


def refit_rows(runs: Runs | FieldRuns) -> int:
    """The size that the time of `fit_like` goes by."""
    return sum(map(len, runs.levels)) if isinstance(runs, FieldRuns) else runs.observations


def fit_like(
    model: Emulator | Field | None,
    runs: Runs | FieldRuns,
    options: FitOptions,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Emulator | Field:
    """A new fit to some of a model's runs. A scalar's cheaper levels saw none, and are kept."""
    if isinstance(runs, FieldRuns):
        return fit_field(runs, options, progress)
    if runs.cheaper and isinstance(model, Emulator):
        return Ladder.under(model, fit_model).fit(runs, options, progress)
    return fit_model(runs, options, progress)


def _on_runs(model: Emulator | Field, runs: Runs | FieldRuns) -> Emulator | Field:
    if isinstance(model, Field):
        assert isinstance(runs, FieldRuns)
        return field_on_runs(model, runs)
    assert isinstance(runs, Runs)
    return on_runs(model, runs)


def _left_out(model: Emulator | Field, runs: Runs | FieldRuns, rows: Indices) -> list[Floats]:
    """The four parts of the closed form's `Prediction`, at some of the model's runs."""
    if isinstance(model, Field):
        assert isinstance(runs, FieldRuns)
        return list(vars(model.leave_one_out(runs, rows=rows)).values())
    return [each[rows] for each in vars(model.leave_one_out()).values()]


def split(runs: Runs | FieldRuns, count: int, seed: int = 0) -> list[Indices]:
    """At most `count` random folds of rows. Repeats share a fold, as do the steps of a sweep."""
    labels = (runs.scalar(runs.y[:, 0]) if isinstance(runs, FieldRuns) else runs).groups
    groups = labels.max() + 1
    fold = np.random.default_rng(seed).permutation(groups)[labels] % count
    return [np.flatnonzero(fold == each) for each in range(min(count, groups))]
