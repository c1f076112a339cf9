"""Kernels for some of a field's scores, and the band of those that take one of them."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.blending import calibrated
from gpserve_engine.fitting.candidates import Stage
from gpserve_engine.fitting.fields.pooling import PooledProblem
from gpserve_engine.fitting.optimise import Effort
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form
from gpserve_engine.fitting.search import SEARCH_ROWS, select
from gpserve_engine.gp.kernels import KERNELS, MATERN52, SQUARED_EXPONENTIAL
from gpserve_engine.models.band import Band
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.composite import Widened
from gpserve_engine.models.emulator import Emulator

POOLED = 12  # scores that one kernel is fitted to, at most
FULL_SAY = 1 / 30  # of the first one's size; a smaller score counts in proportion
_QUICK = Effort(tolerance=1.0, steps=12)


def searched(scores: FieldRuns, options: FitOptions) -> Emulator:
    """The first score's model, by a scalar's search over the likelihood of them all."""
    problem = _pooled(scores, options)
    chosen = select(problem, lambda fraction: None).blend
    components = tuple(calibrated(problem, *each) for each in chosen)
    return lean(Blend(components=components, runs=problem.runs))


def sketched(scores: FieldRuns, options: FitOptions) -> Emulator:
    """The same, but only the better of two kernels, roughly fitted."""
    problem = _pooled(scores, options)
    rows = np.sort(np.random.default_rng(0).permutation(len(scores))[:SEARCH_ROWS])
    stage, is_noisy = Stage(problem, rows, lambda: None), options.noise != "none"
    form = Form(KERNELS.get(options.kernel, MATERN52), "constant", is_noisy, warped=True)
    best = stage.fit(form, problem.start(form.kernel), _QUICK)
    if options.kernel == "auto":
        smoother = stage.vary(best, replace(form, kernel=SQUARED_EXPONENTIAL), _QUICK)
        best = min(best, smoother, key=lambda each: each.cost)
    return Blend(components=(calibrated(problem, best),), runs=problem.runs)


def lean(model: Emulator) -> Emulator:
    """With many runs, only the heaviest process of a blend: a field pays for a dozen of them."""
    if len(model.runs) <= SEARCH_ROWS:
        return model
    if isinstance(model, Blend):
        return replace(model, components=(replace(model.components[0], weight=1.0),))
    return replace(model, parts=(lean(model.parts[0]),)) if isinstance(model, Widened) else model


def _pooled(scores: FieldRuns, options: FitOptions) -> PooledProblem:
    trend = "constant" if options.trend == "auto" else options.trend
    options = replace(options, output_transform="none", trend=trend)
    sizes = scores.y[:, :POOLED].std(axis=0)
    weights = np.minimum(sizes[1:] / (FULL_SAY * sizes[0] + 1e-300), 1)
    runs = replace(scores.column(0), cheaper=())
    return PooledProblem(runs, options, scores.y[:, 1:POOLED], weights)


def held_out_errors(guide: Emulator, scores: FieldRuns) -> Floats:
    """Those (n, k) of the scores, in the order of the guide's runs, if they were to follow it."""
    return Band(guide, values_at(guide, scores)).errors


def relative_sizes(guide: Emulator, scores: FieldRuns) -> Floats:
    """How many times (k,) the guide's own error each of the scores would have, following it."""
    runs = guide.runs
    if runs.is_constant:
        return np.ones(scores.size)
    errors = Band(guide, np.column_stack([runs.y, values_at(guide, scores)])).errors
    sizes = np.linalg.norm(errors / guide.held_out(runs, 0.0).std[:, None], axis=0) + 1e-30
    return np.asarray(sizes[1:] / sizes[0])


def values_at(guide: Emulator, scores: FieldRuns) -> Floats:
    """The scores (n, k) in the guide's runs, which a fit may have put in another order."""
    order = np.argsort(scores.row_ids)
    return scores.y[order[np.searchsorted(scores.row_ids, guide.runs.row_ids, sorter=order)]]
