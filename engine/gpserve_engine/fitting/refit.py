"""Keep what a fit decided, and give it other runs."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Flags
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import thinned
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.checks import check_rows, check_side, refuse_conflicts
from gpserve_engine.fitting.explanation import NO_SKILL, warnings
from gpserve_engine.fitting.fidelities.explanation import with_findings
from gpserve_engine.fitting.fidelities.fit import EXPLAINED, level_runs
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients.choosing import vouched_for
from gpserve_engine.fitting.gradients.refit import with_trusted_gradients
from gpserve_engine.fitting.large.screening import screen_many
from gpserve_engine.fitting.options import MOST_EXACT_ROWS
from gpserve_engine.fitting.screening import Screened, screen
from gpserve_engine.models.blind_spots import Peaks
from gpserve_engine.models.bounded import bounded_by, within_bounds
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.layers import layers
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.two_scale import TwoScale

_REMEDY = "fit again without from_fit"
_EXPLANATION = "The components and hyperparameters are those of an earlier fit."
FEWEST_NEW, LEAST_COVERAGE = 30, 0.75  # of two stds, among the runs that are new to a large fit
SURPRISING = 1.5  # the root mean square of new runs' held-out errors, in stds


def condition(model: Emulator, runs: Runs) -> Emulator:
    """The model on `runs`. New ones are screened, and their errors can widen the std near them."""
    usable = runs.usable()
    _check_declared_logs(model, usable)
    _check_size(model, usable)
    if model.unseen:
        return _on_many_runs(model, runs, replace(usable, gradients=None))
    model = _on_cheaper_runs(model, runs)
    screened, is_fitted = Screened(usable), np.isin(usable.row_ids, model.runs.row_ids)
    # Runs that were set aside are judged again, since new ones may bear them out.
    if model.screens and not is_fitted.all():
        held = model.held_out(usable, 0.0)
        stds = np.maximum(held.std, 1e-14 * usable.spread)
        # Screening knows only these runs, and not what cheaper ones say in their favour.
        is_borne_out = bool(runs.cheaper) & (np.abs(usable.y - held.mean) < EXPLAINED * stds)
        screened = screen(usable, usable.y - held.mean, stds, spared=is_fitted | is_borne_out)
    fitted, about_gradients = with_trusted_gradients(
        model,
        screened.kept,
        vouched_for(runs, screened.set_aside),
        lambda runs: Fitted(on_runs(model, runs).unbounded),
    )
    core = _hedged(fitted, ~np.isin(fitted.model.runs.row_ids, model.runs.row_ids), screened.peaks)
    updated = _in_place_of(model, bounded_by(core), runs, screened)
    if isinstance(core, Multifidelity):
        return with_findings(updated, core)
    return replace(updated, warnings=(*warnings(updated, fitted.error), *about_gradients))


def _check_size(model: Emulator, usable: Runs) -> None:
    """An exact process must not outgrow its factor, though it hold only the means of repeats."""
    core = layers(model)[-1]
    rows = len(usable.sites.first) if model.unseen else len(usable)
    if not isinstance(core, TwoScale) and rows > MOST_EXACT_ROWS >= len(core.runs):
        raise EngineError(f"The earlier fit is exact, which {rows:,} rows cannot be: {_REMEDY}.")


def _in_place_of(earlier: Emulator, model: Emulator, runs: Runs, screened: Screened) -> Emulator:
    return replace(
        model,
        failed_runs=sum(each.failed for each in (*runs.cheaper, runs)),
        screens=earlier.screens,
        set_aside=screened.set_aside,
        tail_weight=earlier.tail_weight,
        explanation=(_EXPLANATION,),
    )


def _on_many_runs(model: Emulator, runs: Runs, usable: Runs) -> Emulator:
    """Its intervals stay as they were calibrated, so the new runs must bear them out."""
    screened = Screened(usable)
    if model.screens:
        is_fitted = np.isin(usable.row_ids, model.runs.row_ids)
        screened = screen_many(usable, model, is_fitted)
    kept = screened.kept
    if len(kept) < len(model.runs) / 2:
        raise EngineError(f"Under half of the earlier fit's rows are left: {_REMEDY}.")
    new = kept.take(thinned(np.flatnonzero(~np.isin(kept.row_ids, model.runs.row_ids))))
    if len(new) >= FEWEST_NEW:
        predicted = model.predict(new.x).widened(model.unmodelled_noise(new), 0.0)
        if np.mean(np.abs(new.y - predicted.mean) <= 2 * predicted.std) < LEAST_COVERAGE:
            raise EngineError(f"The earlier fit's intervals do not hold the new runs: {_REMEDY}.")
    core = on_runs(model, kept).unbounded
    if screened.peaks:
        core = _as_hedged(core, screened.peaks)
    updated = _in_place_of(model, bounded_by(core), runs, screened)
    error = kept.y.std() * any(each == NO_SKILL for each in model.warnings)
    return replace(updated, warnings=tuple(warnings(updated, error)))


def _as_hedged(model: Emulator, peaks: Peaks | None) -> Hedged:
    hedged = model if isinstance(model, Hedged) else Hedged(parts=(model,), runs=model.runs)
    return replace(hedged, blind_spots=(*hedged.blind_spots, *filter(None, [peaks])))


def _on_cheaper_runs(model: Emulator, runs: Runs) -> Emulator:
    """The model on its own dear runs, with the level that it draws on brought up to date."""
    if not isinstance(core := model.unbounded, Multifidelity):
        return model
    cheap, old = level_runs(runs, core.source.level), core.runs.level(core.source.level)
    new = cheap.usable()
    pairs = zip((*new.cheaper, new), (*old.cheaper, old), strict=True)
    if all(np.array_equal(a.x, b.x) and np.array_equal(a.y, b.y) for a, b in pairs):
        return model
    source = replace(core.source, model=condition(core.source.model, cheap))
    core = replace(core, source=source).relinked(core.runs)
    return replace(bounded_by(core), screens=model.screens, tail_weight=model.tail_weight)


def _hedged(fitted: Fitted, is_new: Flags, peaks: Peaks | None) -> Emulator:
    """Wider near the new runs (n,), if their held-out errors are larger than the std allows."""
    model, runs, squares = fitted.model, fitted.model.runs, np.divide(*fitted.held_out)[is_new] ** 2
    is_surprised = model.is_calibrated and squares.sum() > SURPRISING**2 * len(squares)
    if isinstance(model, Multifidelity):  # its dear runs are too few to say where
        factor = float(np.sqrt(squares.mean())) if is_surprised else 1.0
        return replace(model, inflation=model.inflation * factor)
    if not (is_surprised or peaks):
        return model
    hedged = _as_hedged(model, peaks)
    if is_surprised:
        old = runs.x[~is_new] if np.sum(~is_new) > 1 else runs.x
        scale = hedged.local_scale or LocalScale.of(
            old, model.scaled_inputs(old), np.ones(len(old))
        )
        # Each stands for all of them, since one error says little about the next.
        squares = 2 * np.maximum(squares, squares.mean())
        hedged = replace(hedged, local_scale=scale.including(runs.x[is_new], squares))
    return hedged


def on_runs(model: Emulator, runs: Runs) -> Emulator:
    """The model on these usable runs and nothing more, unless they rule it out."""
    trends = [each.hyperparameters.trend for each in model.processes if model.surface is model]
    check_rows(runs, linear_trend="linear" in trends)
    # Hyperparameters say nothing of what never varied, and would be confidently wrong about it.
    if model.runs.is_constant and not runs.is_constant:
        raise EngineError(f"The output was constant in the earlier fit, and now varies: {_REMEDY}.")
    if (woken := (model.support.lower == model.support.upper) & runs.varying).any():
        name = runs.input_name(int(np.argmax(woken)))
        raise EngineError(f"{name} was constant in the earlier fit, and now varies: {_REMEDY}.")
    is_noisy = model.noise_std(model.runs.x[:8], model.runs.y[:8]).any()
    if not model.runs.conflicts() and not is_noisy:
        refuse_conflicts(runs, "a fit without noise", _REMEDY)
    (lower, upper), (least, most) = model.runs.bounds, runs.bounds
    runs = within_bounds(replace(runs, bounds=(max(lower, least), min(upper, most))), _REMEDY)
    return replace(bounded_by(model.unbounded.condition(runs)), tail_weight=model.tail_weight)


def _check_declared_logs(model: Emulator, runs: Runs) -> None:
    hyper, both = model.processes[0].hyperparameters, model.runs.joined(runs)
    if hyper.output_transform.name == "log":
        check_side("log", "output_transform", "the output", both.y, both)
    for j in (j for j, each in enumerate(hyper.input_transforms) if each.name == "log"):
        check_side("log", "input_transform", runs.input_name(j), both.x[:, j], both)
