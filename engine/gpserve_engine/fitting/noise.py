"""Learn how the noise varies with the inputs: from `y_std`, or from the runs' own scatter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import digamma, ndtr, polygamma

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import fit_blend
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.heteroscedastic import Heteroscedastic, site_means

FEWEST_ROWS = 25
FEWEST_NOISY = 10  # the effective number of runs that bear the noise
MOST_STATED = 300  # `y_std` is exact, so this many rows of it are plenty
ROUNDS = 3
LEAST_SHARE = 0.1  # of the held-out variance, which the even fit must take for noise
LEAST_GAIN = 4.0  # in held-out log density, over all the rows

_LOG_VARIANCE = FitOptions(
    "matern52", "constant", "none", "auto", "none", calibrate=False, restarts=0
)


def from_stated(model: Emulator) -> Emulator:
    """If most runs state their noise, so that a new one can be expected to have some too."""
    runs = model.runs
    stated = runs.take(runs.known_noise > 0)
    if 2 * len(stated) < len(runs) or len(stated.sites.first) < 3:
        return model
    log_variance = log_variance_of(stated)
    return Heteroscedastic(parts=(model,), runs=runs, log_variance=log_variance, stated=True)


def log_variance_of(stated: Runs) -> Emulator:
    """A model of the log of the variance that each of these runs states."""
    first, site, counts = stated.sites
    logs = np.bincount(site, 2 * np.log(stated.known_noise)) / counts
    rows = np.sort(np.random.default_rng(0).permutation(len(first))[:MOST_STATED])
    targets = replace(stated.take(first), y=logs, y_std=None, gradients=None).take(rows)
    return fit_blend(targets, replace(_LOG_VARIANCE, noise="auto")).model


def if_it_varies(even: Fitted, options: FitOptions) -> Fitted | None:
    """A model with varying noise, if that makes held-out runs clearly more probable."""
    runs, (errors, stds) = even.model.runs, even.held_out
    if runs.known_noise.any() or not even.noise_share > LEAST_SHARE or not _seems_to_vary(even):
        return None
    even_density = _log_density(errors, stds)
    for model in _rounds(even, options):
        # Each run's noise is held out with it.
        held, logs = model.parts[0].held_out(runs, 0.0), model.log_variance.held_out(runs, 0.0).mean
        density = _log_density(runs.y - held.mean, np.hypot(held.std, np.exp(logs / 2)))
        if density < even_density:
            return None
    varying = Fitted(model)
    # A peak that passes for noise is more probable too. But it is lost, and few runs see it.
    is_as_accurate = varying.error < (1.2 if even.noise_share > 0.7 else 1.05) * even.error
    variances = (model.learned_std(runs.x) / runs.spread) ** 2
    is_widespread = variances.sum() ** 2 > FEWEST_NOISY * (variances @ variances)
    is_more_probable = density > even_density + LEAST_GAIN
    return varying if is_as_accurate and is_widespread and is_more_probable else None


def _seems_to_vary(even: Fitted) -> bool:
    """Whether the size of the held-out errors follows an input, or the output, beyond chance."""
    runs, (errors, stds) = even.model.runs, even.held_out
    if len(runs) < FEWEST_ROWS:
        return False
    ranks = np.column_stack(list(map(_ranks, [*runs.x[:, runs.varying].T, runs.y - errors])))
    shapes = np.hstack([ranks, np.abs(ranks) - np.abs(ranks).mean(axis=0)])
    sizes = _ranks(np.abs(errors) / stds)
    chance = np.linalg.norm(shapes, axis=0) * sizes.std() + 1e-100
    return bool(2 * ndtr(-np.abs(sizes @ shapes / chance).max()) * len(chance) < 0.05)


def _ranks(values: Floats) -> Floats:
    """About their mean, and shared among ties. Importing SciPy's takes longer than a small fit."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts + len(values)) / 2)[places]


def from_scatter(even: Fitted, options: FitOptions) -> Fitted:
    """A model with varying noise, whatever the evidence for it."""
    *_, last = _rounds(even, options)
    return Fitted(last)


def for_site_means(options: FitOptions) -> FitOptions:
    """The options for a fit to the mean at each point, whose noise is known."""
    if options.output_transform == "auto":
        options = replace(options, output_transform="none")  # a mean of repeats is not a median
    return replace(options, noise="none", restarts=0)


def _rounds(even: Fitted, options: FitOptions) -> Iterator[Heteroscedastic]:
    """Fit the mean and the log of the noise's variance in turn, starting from held-out errors.

    A site's squared errors are chi-squared about its variance. The first round fits their log,
    which is safe from any start. Later ones take a step of the gamma regression, which is unbiased.
    """
    runs, (errors, _) = even.model.runs, even.held_out
    first, site, counts = runs.sites
    options = for_site_means(options)
    means = np.bincount(site, runs.y) / counts
    within, floor = np.bincount(site, (runs.y - means[site]) ** 2), (1e-6 * runs.spread) ** 2
    # Repeats show the noise by themselves. A single run shows it only mixed with the model's error.
    between = np.bincount(site, errors) ** 2 / counts * (counts == 1)
    freedom = np.maximum(counts - 1, 1)
    squares = (within + between) / freedom + floor
    target = np.log(squares) - digamma(freedom / 2) + np.log(freedom / 2)
    target_std = np.sqrt(polygamma(1, freedom / 2))
    for _ in range(ROUNDS):
        targets = replace(runs.take(first), y=target, y_std=target_std)
        log_variance = fit_blend(targets, _LOG_VARIANCE).model
        logs = log_variance.mean(targets.x)
        weighted = site_means(runs, np.exp(logs[site] / 2))
        mean = fit_blend(weighted, options).model
        model = Heteroscedastic(parts=(mean,), runs=runs, log_variance=log_variance, stated=False)
        yield replace(model, explanation=mean.explanation)
        squares = (within + np.exp(logs) * _own_share(mean, weighted)) / counts + floor
        target, target_std = logs + np.minimum(squares / np.exp(logs), 12) - 1, np.sqrt(2 / counts)


def _own_share(mean: Emulator, sites: Runs) -> Floats:
    """The expected square of each site's noise, in its stds, given its held-out error."""
    held = mean.held_out(sites, 0.0)
    variance = held.std**2 + sites.known_noise**2
    share = sites.known_noise**2 / variance
    return share * (sites.y - held.mean) ** 2 / variance + 1 - share


def _log_density(errors: Floats, stds: Floats) -> float:
    return -float(np.sum(np.log(stds) + np.minimum(np.abs(errors) / stds, 6) ** 2 / 2))
