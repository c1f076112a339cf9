"""The broad part of a `TwoScale`: a model on a few thousand rows, shaped by all the runs."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.data.subsets import spanning_sample
from gpserve_engine.gp import inducing
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.posterior import Posterior
from gpserve_engine.gp.transforms import Identity
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.emulator import Belief, Emulator
from gpserve_engine.threads import in_threads

# Of so many runs, so many are inducing points. A prediction's std costs their square, and they
# matter less as neighbours come closer.
RUNS, POINTS = (8_000, 20_000, 300_000), (3_000, 2_000, 1_500)
CANDIDATES = 2  # for each of them
ROWS_A_POINT = 7  # without noise, more hardly move the weights
MOST_OPERATIONS = 4e12  # rows times points squared
REGULARISER = 0.3  # the share of what the points leave unexplained that is taken as noise
POOL = 20_000  # among which branches look for the runs that they miss
SAMPLED_ROWS, ADDED_ROWS = 1_200, (500, 500)


def inducing_surface(hyper: Hyperparameters, runs: Runs, most: int | None = None) -> Blend:
    """A model of the transformed output, without its noise, on inducing points among the runs."""
    transform, random = hyper.output_transform, np.random.default_rng(0)
    most = most or round(np.interp(len(runs), RUNS, POINTS))
    z, known = transform.forward(runs.y), runs.known_noise * transform.slope(runs.y)
    noise = np.minimum(known**2 + hyper.noise**2, 1e60 * hyper.variance) / hyper.variance
    usual = float(np.median(noise))
    hyper = replace(hyper, output_transform=Identity(), noise=0.0)

    candidates = spanning_sample(runs, CANDIDATES * most, random)
    points = hyper.points(runs.x, centre := hyper.centre(runs.x[candidates]))
    # Few rows reach the corners.
    outermost = np.argsort(-np.vecdot(points, points))[: most // 10]
    candidates = np.union1d(candidates, outermost)
    # Detail that is well below what noise leaves of an average over nearby rows cannot be learned.
    enough = usual / len(runs)
    chosen, left = inducing.pivots(hyper.kernel, points[candidates], most, enough)
    chosen = candidates[chosen]
    count = min(ROWS_A_POINT * most * (1 + usual / left), MOST_OPERATIONS / len(chosen) ** 2)
    rows = np.union1d(chosen, random.permutation(len(runs))[: int(min(count, len(runs)))])
    prior = Posterior.unconditioned(hyper.kernel, hyper.trend, points[chosen], noise[chosen])
    fitted, precision = inducing.project(
        prior, points[rows], z[rows], noise[rows] + REGULARISER * left
    )

    # For its std, each point stands for the mean of the rows that are nearest to it.
    binned = np.sqrt(hyper.variance / np.maximum(precision, 1 / (noise[chosen] + left)))
    own = replace(runs.take(chosen), y=z[chosen], y_std=binned, bounds=NO_BOUNDS)
    exact = Component.condition(hyper, own, centre)
    posterior = replace(exact.posterior, weights=fitted.weights, coefficients=fitted.coefficients)
    vars(posterior)["factor"] = exact.posterior.factor
    return Blend(components=(replace(exact, posterior=posterior, inflation=1.0),), runs=own)


def enriched_surface(model: Emulator, runs: Runs) -> Emulator:
    """A model of branches or of a bound, on a sample of the runs and on those that it missed most.

    Those lie along the boundary, which is all that more runs have to teach it.
    """
    random = np.random.default_rng(0)
    rows, pool = (spanning_sample(runs, count, random) for count in (SAMPLED_ROWS, POOL))
    for count in ADDED_ROWS:
        model, pool = model.condition(runs.take(rows)), np.setdiff1d(pool, rows)
        misses = np.abs(runs.y[pool] - surface_mean(model, runs.x[pool]))
        rows = np.union1d(rows, pool[np.argsort(-misses)[:count]])
    return model.condition(runs.take(rows))


def surface_mean(surface: Emulator | Belief, x: Floats) -> Floats:
    """At any number of points."""
    return np.concatenate(in_threads(surface.mean, np.array_split(x, 1 + len(x) // 2048)))
