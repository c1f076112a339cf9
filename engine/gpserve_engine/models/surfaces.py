"""The broad part of a `TwoScale`: a model on a few thousand rows, shaped by all the runs."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.gp import inducing
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.posterior import Posterior
from gpserve_engine.gp.transforms import Identity
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.emulator import Belief, Emulator
from gpserve_engine.threads import in_threads

MOST_POINTS = 3_000  # a prediction's std costs their square
CANDIDATES = 2  # for each of them
ROWS_A_POINT = 12  # without noise, more hardly move the weights
MOST_OPERATIONS = 4e12  # rows times points squared
REGULARISER = 0.3  # the share of what the points leave unexplained that is taken as noise
POOL = 20_000  # among which branches look for the runs that they miss
# Of so many groups of runs, so many are set apart for validation, and for tuning.
GROUPS, UNSEEN, TUNED = (4, 400, 4_000, 20_000), (1, 80, 500, 1_000), (1, 100, 800, 2_000)
MEASURED_ROWS = 2_000
ADDED_ROWS = (600, 600)


def inducing_surface(hyper: Hyperparameters, runs: Runs, most: int = MOST_POINTS) -> Blend:
    """A model of the transformed output, without its noise, on inducing points among the runs."""
    transform, random = hyper.output_transform, np.random.default_rng(0)
    z, known = transform.forward(runs.y), runs.known_noise * transform.slope(runs.y)
    noise = np.minimum(known**2 + hyper.noise**2, 1e60 * hyper.variance) / hyper.variance
    usual = float(np.median(noise))
    hyper = replace(hyper, output_transform=Identity(), noise=0.0)

    candidates = spanning_sample(runs, CANDIDATES * most, random)
    points = hyper.points(runs.x, centre := hyper.centre(runs.x[candidates]))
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
    rows, pool = (spanning_sample(runs, count, random) for count in (MOST_POINTS // 2, POOL))
    for count in ADDED_ROWS:
        model, pool = model.condition(runs.take(rows)), np.setdiff1d(pool, rows)
        misses = np.abs(runs.y[pool] - surface_mean(model, runs.x[pool]))
        rows = np.union1d(rows, pool[np.argsort(-misses)[:count]])
    return model.condition(runs.take(rows))


def surface_mean(surface: Emulator | Belief, x: Floats) -> Floats:
    """At any number of points."""
    return np.concatenate(in_threads(surface.mean, np.array_split(x, 1 + len(x) // 2048)))


def spanning_sample(runs: Runs, count: int, random: np.random.Generator) -> Indices:
    """About `count` random rows, in order, with the extremes of every variable and each level."""
    ends = [find(each) for each in (*runs.x.T, runs.y) for find in (np.argmin, np.argmax)]
    levels = [np.unique(each, return_index=True)[1] for each in runs.x.T[runs.categorical]]
    needed = np.unique(np.concatenate([ends, *levels]))
    return np.union1d(needed, random.permutation(len(runs))[: max(count - len(needed), count // 2)])


def set_apart(runs: Runs) -> tuple[Indices, Indices]:
    """The rows that validation judges a model by, and those that its fit is tuned on.

    Whole groups are chosen, by a hash of their points. So fits to much the same runs are judged on
    much the same rows, and can be compared.
    """
    first = np.unique(runs.groups, return_index=True)[1]
    keys = np.zeros(len(first), dtype=np.uint64)
    for column in np.ascontiguousarray(runs.x[first].T).view(np.uint64):
        keys = (keys ^ column) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    rank = np.argsort(np.argsort(keys * np.uint64(0x9E3779B97F4A7C15)))[runs.groups]
    unseen, tuned = (int(np.interp(len(first), GROUPS, each)) for each in (UNSEEN, TUNED))
    return np.flatnonzero(rank < unseen), np.flatnonzero((rank >= unseen) & (rank < unseen + tuned))


def thinned(rows: Indices) -> Indices:
    """No more of these rows than it takes to measure an error. A group may hold thousands."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:MEASURED_ROWS])
