"""Choose the broad surface, starting from what a sample of the runs has shown."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import spanning_sample
from gpserve_engine.fitting.large.metric import CLUSTER_ROWS, Clusters, Metric, nearest_rows
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.component import Hyperparameters
from gpserve_engine.models.surfaces import inducing_surface

CLUSTERS = 24
DENSEST = 30_000  # rows; what only a denser design shows is left to the neighbours
TRIAL_POINTS, TRIAL_ROWS = 800, 8_000


def choose_hyperparameters(
    pilot: Hyperparameters, runs: Runs, tuning: Runs, options: FitOptions
) -> Hyperparameters:
    """Those with which a small surface predicts the `tuning` runs best."""
    random = np.random.default_rng(options.seed)
    if options.has_scales or options.variance or runs.is_constant:
        return pilot
    some = runs.take(spanning_sample(runs, TRIAL_ROWS, random))

    def trial(hyper: Hyperparameters) -> float:
        latent = inducing_surface(hyper, some, TRIAL_POINTS).mean(tuning.x)
        return loss(tuning.y - hyper.output_transform.inverse(latent))

    return min([pilot, *refined(pilot, runs, options, random)], key=trial)


def refined(
    hyper: Hyperparameters, runs: Runs, options: FitOptions, random: np.random.Generator
) -> Iterator[Hyperparameters]:
    """Fitted again on clusters of every density: first the length scales, and then their mixing."""
    transform, scaled = hyper.output_transform, hyper.scaled(runs.x, hyper.centre(runs.x))
    axes = audible_axes(scaled)
    sizes = np.geomspace(2 * CLUSTER_ROWS, min(len(runs), DENSEST), CLUSTERS).astype(int)
    rows = nearest_rows(scaled @ axes, sizes.tolist(), random)
    known = (runs.known_noise[rows] * transform.slope(runs.y[rows])) ** 2
    clusters = Clusters(scaled[rows], transform.forward(runs.y[rows]), known, has_level=True)
    start = Metric(hyper.kernel, axes, hyper.variance, max(hyper.noise**2 / hyper.variance, 1e-8))
    for metric in clusters.fits(start):
        stretch = np.linalg.norm(metric.axes, axis=1)[: len(hyper.length_scales)]
        is_given = options.noise not in ("auto", "fit", "varying")
        yield replace(
            hyper,
            length_scales=hyper.length_scales / stretch,
            mixing=metric.axes / stretch[hyper.owners, None],
            variance=metric.variance,
            noise=hyper.noise if is_given else (metric.white * metric.variance) ** 0.5,
            nugget=hyper.nugget * metric.variance / hyper.variance,
        )


def audible_axes(scaled: Floats) -> Floats:
    """A stretch (d, d) of the inputs that a sample took for idle, so that an effect can be felt."""
    spans = np.ptp(scaled, axis=0)
    return np.diag(np.maximum(0.02 * spans.max() / np.where(spans > 0, spans, np.inf), 1))


def loss(errors: Floats) -> float:
    """Between the root mean square, which a few errors rule, and the mean size."""
    return float(np.sqrt(np.sqrt(np.mean(errors**2)) * np.abs(errors).mean()))
