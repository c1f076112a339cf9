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
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients.wording import about_thinning
from gpserve_engine.fitting.large.levels import doubt_at_rare_levels
from gpserve_engine.fitting.large.screening import screen_many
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
Fit = Callable[[Runs, FitOptions], Emulator]

PILOT_ROWS = (1_000, 2_000)  # for up to ten inputs, and for twenty or more
PRECISE = 0.05  # of the output's typical spread
PRIOR_REPEATS = 4  # the stated noise, or else the pilot's, counts as this many more repeats


def fit_many(runs: Runs, options: FitOptions, progress: Progress, fit_few: Fit) -> Emulator:
    usable = replace(runs.usable(), gradients=None)
    pilot = fit_few(_sample(usable, options), options)
    progress(0.05)
    screened = screen_many(usable, pilot) if options.screens else Screened(usable)
    # Its transforms and bounds must be those of the runs that are kept.
    is_spoilt = np.isin(pilot.runs.row_ids, screened.set_aside).any()
    if is_spoilt or np.ptp(pilot.runs.y) < np.ptp(screened.kept.y):
        pilot = fit_few(_sample(screened.kept, options), replace(options, outliers="keep"))
    kept = within_bounds(replace(screened.kept, bounds=pilot.runs.bounds), "change the bound")
    progress(0.1)

    fitted = _fit_kept(kept, pilot, options, lambda done: progress(0.1 + 0.85 * done), fit_few)
    model, screened = _with_those_borne_out(fitted.model, usable, screened)
    if options.noise != "none" and not isinstance(model, Heteroscedastic):
        model = noise.from_stated(model)
    if options.calibrate:
        model = _hedged(model, pilot, screened)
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


def _hedged(model: Emulator, pilot: Emulator, screened: Screened) -> Emulator:
    """Whole levels were held out to calibrate it, so it needs no arches between them."""
    beyond = tuple(each for each in pilot.support.blind_spots if isinstance(each, Outskirts))
    measured = filter(None, [screened.peaks, doubt_at_rare_levels(model)])
    spots = (*blind_spots_of(model.runs, beyond), *measured)
    return Hedged(parts=(model,), runs=model.runs, blind_spots=spots) if spots else model


def _with_those_borne_out(
    model: Emulator, runs: Runs, first: Screened
) -> tuple[Emulator, Screened]:
    """A run that a pilot could not explain may be no surprise to the model of all the others."""
    if not first.set_aside:
        return model, first
    is_fitted = np.isin(runs.row_ids, model.runs.row_ids)
    second = screen_many(runs, replace(model, set_aside=first.set_aside), spared=is_fitted)
    kept = replace(second.kept, bounds=model.runs.bounds)
    if len(kept) == len(model.runs) or (np.clip(kept.y, *kept.bounds) != kept.y).any():
        return model, first
    return model.condition(kept), second


def _fit_kept(
    runs: Runs, pilot: Emulator, options: FitOptions, progress: Progress, fit_few: Fit
) -> Fitted:
    """Where the noise varies or runs are repeated, the mean at each point is fitted."""
    is_uneven = any(isinstance(each, Heteroscedastic) and not each.stated for each in layers(pilot))
    is_repeated = 2 * len(runs.sites.first) < len(runs)
    if not (is_uneven or is_repeated):
        return fit_two_scale(runs, layers(pilot)[-1], options, progress)
    _, site, counts = runs.sites
    means = np.bincount(site, runs.y) / counts
    within = np.bincount(site, (runs.y - means[site]) ** 2)[site]
    each = np.where(runs.known_noise > 0, runs.known_noise, pilot.noise_std(runs.x, means[site]))
    expected = PRIOR_REPEATS * (np.bincount(site, each**2) / counts)[site]
    stds = np.sqrt((within + expected) / (counts[site] - 1 + PRIOR_REPEATS)) + 1e-14 * runs.spread
    weighted, plain = site_means(runs, stds), noise.for_site_means(options)
    # Means that have little noise left can take any transform, bound or branches, as runs do.
    is_precise = np.median(weighted.known_noise) < PRECISE * weighted.typical_spread
    options = replace(options if is_precise else plain, noise="none", outliers="keep")
    is_many = options.approximates(len(weighted))
    core = layers(fit_few(_sample(weighted, options) if is_many else weighted, options))[-1]
    mean = fit_two_scale(weighted, core, options, progress) if is_many else Fitted(core)
    log_variance = noise.log_variance_of(replace(runs, y_std=stds))
    model = Heteroscedastic(parts=(mean.model,), runs=runs, log_variance=log_variance, stated=False)
    return Fitted(replace(model, explanation=mean.model.explanation), mean.expected_error)


def _sample(runs: Runs, options: FitOptions) -> Runs:
    count = round(np.interp(runs.varying.sum(), (10, 20), PILOT_ROWS))
    return runs.take(spanning_sample(runs, count, np.random.default_rng(options.seed)))
