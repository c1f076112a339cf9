"""Choose the hyperparameters of the broad surface, starting from those of a sample of the runs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import spanning_sample
from gpserve_engine.fitting.large.clusters import Cloud
from gpserve_engine.fitting.large.metric import Metric
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.component import Hyperparameters
from gpserve_engine.gp.posterior import NUGGET
from gpserve_engine.gp.transforms import Identity, ShiftedLog, make_transform
from gpserve_engine.models.surfaces import inducing_surface

DENSEST = 30_000  # rows; what only a denser design shows is left to the neighbours
WELL_FITTED, LOST = 0.01, 0.3  # errors, over the output's std
EARNED = 0.95  # the share of the error that a lost pilot's transforms must leave
TRIAL_POINTS, TRIAL_ROWS = 800, 8_000


def choose_hyperparameters(
    pilot: Hyperparameters, runs: Runs, tuning: Runs, options: FitOptions
) -> Hyperparameters:
    """Those with which a small surface predicts the `tuning` runs best."""
    if options.has_scales or options.variance or runs.is_constant:
        return pilot
    some = runs.take(spanning_sample(runs, TRIAL_ROWS, np.random.default_rng(options.seed)))

    def best_of(candidates: list[Hyperparameters]) -> tuple[Hyperparameters, Floats]:
        """With its errors."""
        latents = (inducing_surface(each, some, TRIAL_POINTS).mean(tuning.x) for each in candidates)
        errors = (tuning.y - candidates[0].output_transform.inverse(each) for each in latents)
        return min(zip(candidates, errors, strict=True), key=lambda pair: loss(pair[1]))

    cloud = _cloud(pilot, runs)
    white = max(pilot.noise**2 / pilot.variance, 1e-8)
    start = Metric(pilot.kernel, cloud.audible_axes(), pilot.variance, white)
    best, errors = best_of([pilot, *_refined(pilot, cloud, start, options)])
    if not options.chooses_form or errors.std() < WELL_FITTED * runs.y.std():
        return best
    # Warps bend what is straight along mixed inputs. If the pilot was lost, they mean nothing.
    plain, is_lost = _unwarped(pilot, runs), errors.std() > LOST * runs.y.std()
    if is_lost:
        variance = float(runs.y.var())
        plain = replace(plain, variance=variance, noise=errors.std(), nugget=NUGGET * variance)
        plain = replace(plain, output_transform=Identity())
    cloud = _cloud(plain, runs)
    fine = replace(cloud, densest=None).fit_fine(cloud.even_axes())
    noise = np.hypot(best.noise / best.output_transform.slope(tuning.y), tuning.known_noise)
    latent_noise = np.median(noise * plain.output_transform.slope(tuning.y))
    if 2 * np.mean(noise**2) > errors.var() and fine.innovation > 0.9 * latent_noise:
        return best  # it misses little but noise, which close neighbours do not explain either
    afresh, its_errors = best_of([plain, *_refined(plain, cloud, fine, options)])
    return best if loss(errors) < (EARNED if is_lost else 1) * loss(its_errors) else afresh


def loss(errors: Floats) -> float:
    """Between the root mean square, which a few errors rule, and the mean size."""
    return float(np.sqrt(np.sqrt(np.mean(errors**2)) * np.abs(errors).mean()))


def _cloud(hyper: Hyperparameters, runs: Runs) -> Cloud:
    transform, scaled = hyper.output_transform, hyper.scaled(runs.x, hyper.centre(runs.x))
    known = (runs.known_noise * transform.slope(runs.y)) ** 2
    return Cloud(scaled, transform.forward(runs.y), known, DENSEST)


def _refined(
    hyper: Hyperparameters, cloud: Cloud, start: Metric, options: FitOptions
) -> Iterator[Hyperparameters]:
    is_given = options.noise not in ("auto", "fit", "varying")
    for metric in cloud.with_mixed_axes(start):
        stretch = np.linalg.norm(metric.axes, axis=1)[: len(hyper.length_scales)]
        yield replace(
            hyper,
            kernel=metric.kernel,
            length_scales=hyper.length_scales / stretch,
            mixing=metric.axes / stretch[hyper.owners, None],
            variance=metric.variance,
            noise=hyper.noise if is_given else (metric.white * metric.variance) ** 0.5,
            nugget=hyper.nugget * metric.variance / hyper.variance,
        )


def _unwarped(hyper: Hyperparameters, runs: Runs) -> Hyperparameters:
    """With a log only of those inputs that the design spreads over decades."""
    is_log = (runs.scales.floors > 0) & runs.ordered
    inputs = tuple(
        make_transform(ShiftedLog(0.0) if each else "none", column, is_output=False)
        for each, column in zip(is_log, runs.x.T, strict=True)
    )
    spans = np.array([np.ptp(t.forward(c)) for t, c in zip(inputs, runs.x.T, strict=True)])
    scales = np.where(runs.ordered & runs.varying, spans, hyper.length_scales)
    return replace(hyper, input_transforms=inputs, length_scales=scales)
