"""From the runs of a field to its model.

Wrong runs are set aside, and quick models choose the encoding. Under that, the templates are
reduced to modes, whose scores are fitted in bands. Whole held-out runs then calibrate the std.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.lattice import Lattice
from gpserve_engine.fitting.fields import explanation
from gpserve_engine.fitting.fields.aligning import LEAST_ROOM, ROOM
from gpserve_engine.fitting.fields.assembly import Reduction
from gpserve_engine.fitting.fields.bounds import check_bounds, shown_bounds
from gpserve_engine.fitting.fields.calibration import calibrate, flattery, held_out_error
from gpserve_engine.fitting.fields.checks import check_field
from gpserve_engine.fitting.fields.finishing import finished
from gpserve_engine.fitting.fields.forms import Encoded
from gpserve_engine.fitting.fields.grouping import fit_groups, most_bands
from gpserve_engine.fitting.fields.guides import lean
from gpserve_engine.fitting.fields.modes import MOST_MODE_VALUES, MOST_MODES
from gpserve_engine.fitting.fields.refit import condition_field
from gpserve_engine.fitting.fields.screening import ScreenedField, screen_field
from gpserve_engine.fitting.fields.selection import FEWEST_RUNS, Trial, best_of, try_forms
from gpserve_engine.fitting.fit import DEFAULTS, fit_model, most_bytes
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.search import SEARCH_ROWS
from gpserve_engine.models.blend import blend_bytes
from gpserve_engine.models.field import Field

__all__ = ["check_field", "condition_field", "field_bytes", "fit_field"]


def field_bytes(rows: int, inputs: int, size: int) -> int:
    """About the memory of the largest model that a fit to this many runs can give."""
    width, bands = max(ROOM * size, LEAST_ROOM), most_bands(rows)
    each = most_bytes(rows, inputs) if rows <= SEARCH_ROWS else blend_bytes(rows, inputs, 1)
    modes = min(min(rows, MOST_MODES) * width, MOST_MODE_VALUES)
    return bands * each + 8 * (modes + width * (bands + 5))


def fit_field(
    runs: FieldRuns,
    options: FitOptions = DEFAULTS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Field:
    """Fit one field. The same runs, in any order, and the same options give the same model."""
    check_field(runs, options)
    usable = runs.usable()
    screened = screen_field(usable, spared=()) if options.screens else ScreenedField(usable)
    kept = screened.kept
    if screened.set_aside:
        check_field(kept, options)
    check_bounds(kept, "change the bound")
    if not options.is_textbook:
        kept = replace(kept, bounds=shown_bounds(kept))
    share = 0.9 if kept.cheaper else 1.0
    field, trials = _fit(kept, options, lambda done: progress(share * done))
    if any(map(len, kept.cheaper)) and len(kept) >= FEWEST_RUNS:
        # The cheaper runs shape the encoding and the modes too, which no one score can undo.
        alone, its_trials = _fit(replace(kept, cheaper=()), options, lambda done: None)
        if held_out_error(field, kept) > flattery(alone) * held_out_error(alone, kept):
            own = replace(alone.runs, cheaper=field.runs.cheaper)
            field, trials = replace(alone, runs=own), its_trials
    field = finished(replace(field, screens=options.screens), runs, screened)
    progress(1.0)
    return replace(field, explanation=tuple(explanation.explain(field, trials)))


def _fit(
    runs: FieldRuns, options: FitOptions, progress: Callable[[float], None]
) -> tuple[Field, list[Trial]]:
    """The field of runs that are usable and screened, and the encodings that were tried."""
    lattice = Lattice.of(runs.y, runs.coordinates)
    runs, of_scores = _for_scores(runs, options)
    trials = try_forms(runs, lattice, replace(of_scores, output_transform=options.output_transform))
    progress(0.2)
    encoded = Encoded.of(runs, lattice, best_of(trials).form)
    reduction = Reduction.of(encoded, of_scores)
    progress(0.3)
    controls = [lean(fit_model(each, of_scores)) for each in encoded.controls.columns()]
    groups = fit_groups(reduction, of_scores, lambda done: progress(0.4 + 0.55 * done))
    field = reduction.field(controls, groups)
    return calibrate(field, runs) if options.calibrate else field, trials


def _for_scores(runs: FieldRuns, options: FitOptions) -> tuple[FieldRuns, FitOptions]:
    """The transform and the screening are of the whole field, and a noise is that of each value."""
    of_scores = replace(options, outliers="keep", approximation="none")
    if options.output_transform != "auto":
        of_scores = replace(of_scores, output_transform="none")
    if isinstance(noise := options.noise, str):
        return runs, of_scores
    if not noise:
        return runs, replace(of_scores, noise="none")
    stacked = runs.stacked()
    noisy = runs.having(stacked.y, np.hypot(stacked.known_noise, noise))
    return noisy, replace(of_scores, noise="auto")
