"""From runs and options to a model.

One smooth surface is fitted first. Its held-out errors then show whether more is called for:
wrong runs to set aside, a bound, regimes, or noise that varies. Most outputs call for none.
Any gradients come in last.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.fitting import explanation, noise, pile_up
from gpserve_engine.fitting.blending import fit_blend
from gpserve_engine.fitting.checks import check
from gpserve_engine.fitting.fidelities.fit import fit_levels
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients.choosing import vouched_for
from gpserve_engine.fitting.gradients.enhancing import enhance
from gpserve_engine.fitting.grids import best_between_levels
from gpserve_engine.fitting.hedging import hedge, tail_weight
from gpserve_engine.fitting.large.fit import fit_many
from gpserve_engine.fitting.options import EXACT_ROWS, FitOptions
from gpserve_engine.fitting.regimes import find_regimes, is_rough
from gpserve_engine.fitting.screening import Screened, screen
from gpserve_engine.fitting.search import most_exact_bytes
from gpserve_engine.models.bounded import bounded_by, within_bounds
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.two_scale import row_bytes

__all__ = ["check", "fit_model", "most_bytes"]

DEFAULTS = FitOptions()


def fit_model(
    runs: Runs,
    options: FitOptions = DEFAULTS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Emulator:
    """Fit one output. The same runs, in any order, and the same options give the same model."""
    check(runs, options)
    if runs.cheaper:
        return fit_levels(runs, options, progress, fit_model)
    usable = replace(runs.usable(), bounds=NO_BOUNDS, gradients=None)
    if options.approximates(len(usable)):
        return fit_many(runs, options, progress, fit_model)
    share = 0.8 if runs.observations == len(runs) else 0.1  # of the time
    first = fit_blend(usable, options, lambda fraction: progress(share * fraction))
    screened = screen(usable, *first.held_out) if options.screens else Screened(usable)
    fitted = _fit_kept(replace(screened.kept, bounds=runs.bounds), first, options)
    if screened.peaks and runs.bounds == NO_BOUNDS and options.chooses_form:
        # Beside a jump, a run can look wrong to one surface and yet lie on a branch.
        pieces = find_regimes(first, options.seed) if is_rough(fitted) else None
        if pieces and pieces.mean_error < fitted.mean_error:
            fitted, screened = pieces, Screened(usable)
    fitted, about_gradients = enhance(
        fitted,
        vouched_for(runs, screened.set_aside),
        options,
        lambda done: progress(share + (0.95 - share) * done),
    )

    model = fitted.model
    if options.calibrate:
        model = model if options.noise == "none" else noise.from_stated(model)
        model = hedge(model, *fitted.held_out, screened)
    model = replace(
        bounded_by(model),
        failed_runs=runs.failed,
        screens=options.screens,
        set_aside=screened.set_aside,
        tail_weight=tail_weight(fitted.noise_share) if options.calibrate else 0.0,
    )
    progress(1.0)
    return replace(
        model,
        warnings=(*explanation.warnings(model, fitted.expected_error), *about_gradients),
        explanation=(*explanation.explain_parts(model), *fitted.model.explanation),
    )


def most_bytes(rows: int, inputs: int, derivatives: int = 0, options: FitOptions = DEFAULTS) -> int:
    """The memory of the largest model that a fit to this many rows, and derivatives, can give."""
    if options.approximates(rows):
        return most_exact_bytes(EXACT_ROWS, inputs, derivatives) + row_bytes(rows, inputs)
    return most_exact_bytes(rows, inputs, derivatives)


def _fit_kept(kept: Runs, first: Fitted, options: FitOptions) -> Fitted:
    """The model of the runs that screening kept. `first` is one surface through all of them."""
    kept = within_bounds(kept, "change the bound")
    if not options.is_textbook:
        kept = pile_up.with_shown_bounds(kept)
    if not np.array_equal(kept.y, first.model.runs.y):
        check(kept, options)
        first = fit_blend(kept, options)
    elif kept.bounds != NO_BOUNDS:
        first = replace(first, model=replace(first.model, runs=kept))
    return _refined(first, options)


def _refined(smooth: Fitted, options: FitOptions) -> Fitted:
    """The best of the models that one surface's held-out errors call for; or that surface."""
    runs = smooth.model.runs
    if runs.is_constant:
        return smooth
    if options.noise == "varying":
        return noise.from_scatter(smooth, options)
    best = smooth
    if options.chooses_form:
        smooth = best_between_levels(smooth, options)
        best = pile_up.censored(smooth, options) or smooth
        if best.error > smooth.error / 10 and (pieces := find_regimes(smooth, options.seed)):
            best = pieces if best is smooth or pieces.is_clearly_better_than(best) else best
    if best is smooth and options.noise == "auto" and not options.is_textbook:
        return noise.if_it_varies(smooth, options) or smooth
    return best
