"""Outputs that sit on a bound in many runs, as a plastic strain sits on 0."""

from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import Fit, as_branch, fit_blend
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.censored import Censored, root_of

FEWEST_PILED = 3
FEWEST_FREE = 4
POWERS = (1.0, 1.5, 2.0, 3.0)  # those with which physical laws set in


def with_shown_bounds(runs: Runs) -> Runs:
    """The runs, with their least or greatest value as a bound if they pile up on it.

    An input with no effect repeats values too, but then it repeats others as often.
    """
    values, counts = np.unique(runs.y[runs.sites.first], return_counts=True)
    if len(values) < 2:
        return runs
    enough = max(FEWEST_PILED, 3 * counts[1:-1].max(initial=0))
    lower, upper = (
        float(values[end])
        if counts[end] >= enough and _fills_a_region(runs, values[end])
        else bound
        for end, bound in zip((0, -1), runs.bounds, strict=True)
    )
    return replace(runs, bounds=(lower, upper))


def _fills_a_region(runs: Runs, value: float) -> bool:
    """Whether runs have this value where the design does not make them.

    It does on a face, as with no load or at time 0; in the corners of a factorial; and with one
    input varied at a time, where each input with no effect repeats the nominal value.
    """
    sites = runs.take(runs.sites.first)
    piled, x = sites.y == value, sites.x[:, runs.varying]
    inside = piled.copy()
    for column in x.T:
        _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
        inside &= ~((np.bincount(level, piled) == counts) & (counts > 1))[level]
    if len(points := np.unique(x[inside], axis=0)) < FEWEST_PILED:
        return False
    is_star = np.sum(points != np.median(points, axis=0), axis=1).max() <= 1 < x.shape[1]
    return not is_star and max(len(np.unique(column)) for column in points.T) >= FEWEST_PILED


def censored(smooth: Fitted, options: FitOptions, fit: Fit = fit_blend) -> Fitted | None:
    """The function behind the bounds, from the runs that are off them, if that predicts better."""
    runs = smooth.model.runs
    piled = np.isin(runs.y, runs.bounds)
    free, onsets = runs.take(~piled), np.unique(runs.y[piled]).tolist()
    if not onsets or not len(free):
        return None

    def attempt(fitted_to: Runs, power: float, options: FitOptions = options) -> Fitted:
        behind = fit(root_of(fitted_to, onsets[0], power), options)
        model = Censored.of(as_branch(behind), runs, onsets[0], power)
        return Fitted(replace(model, explanation=behind.model.explanation))

    # With few runs off the bound, those on it must help to settle the length scales.
    tried = [attempt(runs, 1.0, replace(options, trend="constant"))]
    if len(free.sites.first) >= FEWEST_FREE and not free.is_constant:
        has_one_onset = len(onsets) == 1 and not runs.known_noise.any()
        tried += [attempt(free, power) for power in (POWERS if has_one_onset else POWERS[:1])]
    best = min(tried, key=lambda each: (not each.is_honest, each.error + each.mean_error))
    # One surface ripples about the bound, and so cannot say how often the output is on it.
    is_sound = best.is_honest and best.mean_error < 1.5 * smooth.mean_error
    return best if is_sound or len(free) < 2 * FEWEST_FREE <= piled.sum() / 2 else None
