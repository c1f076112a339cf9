"""From very many runs to a model.

A pilot is first fitted to a sample, as any small set of runs would be. It shows the wrong runs, the
transforms, and any bounds, branches or uneven noise. A model of that form then takes all the runs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import spanning_sample
from gpserve_engine.fitting import explanation, noise
from gpserve_engine.fitting.blending import fit_blend
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients.wording import about_thinning
from gpserve_engine.fitting.large.screening import failure_codes, screen_many
from gpserve_engine.fitting.large.two_scale import fit_two_scale
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.screening import Screened
from gpserve_engine.models.blind_spots import Outskirts
from gpserve_engine.models.bounded import bounded_by, within_bounds
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.hedged import Hedged, blind_spots_of
from gpserve_engine.models.heteroscedastic import Heteroscedastic, site_means
from gpserve_engine.models.layers import layers

Progress = Callable[[float], None]

PILOT_ROWS = (1_000, 2_000)  # for up to ten inputs, and for twenty or more
PRIOR_REPEATS = 4  # the pilot's noise counts as this many more repeats at each point


def fit_many(
    runs: Runs,
    options: FitOptions,
    progress: Progress,
    fit_few: Callable[[Runs, FitOptions], Emulator],
) -> Emulator:
    usable = replace(runs.usable(), gradients=None)
    pilot = fit_few(_sample(usable, options), options)
    progress(0.05)
    screened = Screened(usable)
    if options.screens and not pilot.runs.is_constant:
        screened = screen_many(usable, pilot, failure_codes(usable, pilot.set_aside))
    # Its transforms and bounds must be those of the runs that are kept.
    is_spoilt = np.isin(pilot.runs.row_ids, screened.set_aside).any()
    if is_spoilt or np.ptp(pilot.runs.y) < np.ptp(screened.kept.y):
        pilot = fit_few(_sample(screened.kept, options), replace(options, outliers="keep"))
    kept = within_bounds(replace(screened.kept, bounds=pilot.runs.bounds), "change the bound")
    progress(0.1)

    fitted = _fit_kept(kept, pilot, options, lambda done: progress(0.1 + 0.85 * done))
    model = fitted.model if options.noise == "none" else noise.from_stated(fitted.model)
    # Whole levels were held out to calibrate it, so it needs no arches between them.
    beyond = tuple(each for each in pilot.support.blind_spots if isinstance(each, Outskirts))
    spots = (*blind_spots_of(kept, beyond), *filter(None, [screened.peaks]))
    if spots and options.calibrate:
        model = Hedged(parts=(model,), runs=kept, blind_spots=spots)
    model = replace(
        bounded_by(model),
        failed_runs=runs.failed,
        screens=options.screens,
        set_aside=screened.set_aside,
        tail_weight=fitted.model.tail_weight,
    )
    unused = about_thinning(runs, usable) if runs.gradients is not None else []
    progress(1.0)
    said = (*explanation.explain_parts(model), *fitted.model.explanation)
    return replace(
        model,
        warnings=(*explanation.warnings(model, fitted.expected_error), *unused),
        explanation=tuple(dict.fromkeys(said)),  # a surface may have bounds of its own
    )


def _fit_kept(runs: Runs, pilot: Emulator, options: FitOptions, progress: Progress) -> Fitted:
    """Where the noise varies or runs are repeated, the mean at each point is fitted."""
    is_uneven = any(isinstance(each, Heteroscedastic) and not each.stated for each in layers(pilot))
    is_repeated = 2 * len(runs.sites.first) < len(runs) and not runs.known_noise.any()
    if not (is_uneven or is_repeated):
        return fit_two_scale(runs, layers(pilot)[-1], options, progress)
    _, site, counts = runs.sites
    means = np.bincount(site, runs.y) / counts
    within = np.bincount(site, (runs.y - means[site]) ** 2)[site]
    expected = PRIOR_REPEATS * pilot.noise_std(runs.x, means[site]) ** 2
    stds = np.sqrt((within + expected) / (counts[site] - 1 + PRIOR_REPEATS)) + 1e-14 * runs.spread
    weighted, options = site_means(runs, stds), noise.for_site_means(options)
    if not options.approximates(len(weighted)):
        mean = fit_blend(weighted, options, progress)
    else:
        smooth = fit_blend(_sample(weighted, options), options).model
        mean = fit_two_scale(weighted, smooth, options, progress)
    log_variance = noise.log_variance_of(replace(runs, y_std=stds))
    model = Heteroscedastic(parts=(mean.model,), runs=runs, log_variance=log_variance, stated=False)
    return Fitted(replace(model, explanation=mean.model.explanation), mean.expected_error)


def _sample(runs: Runs, options: FitOptions) -> Runs:
    count = round(np.interp(runs.varying.sum(), (10, 20), PILOT_ROWS))
    return runs.take(spanning_sample(runs, count, np.random.default_rng(options.seed)))
