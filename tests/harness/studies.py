"""Runs, fits and scores for the tests of untidy studies."""

from dataclasses import replace

import numpy as np

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.goal import Goal, Objective
from gpserve_engine.design.improvement import towards
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.verdict import judge
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions


def points(count, inputs=3, seed=0):
    return np.random.default_rng([seed, count]).random((count, inputs))


def cube(inputs):
    return Inputs([uniform(0, 1)] * inputs)


def smooth(a, b, c):
    return 20 + 4 * np.sin(3 * a) + 6 * b**2 + 3 * a * c


def medium(a, b, c):
    return smooth(a, b, c) * (0.97 + 0.04 * b) + 0.3 * np.sin(2 * c)


def coarse(a, b, c):
    return 0.8 * medium(a, b, c) + a * b + 2


def ladder(*levels, inputs=3, nested=False, **fields):
    """Runs of (function, count) for each fidelity, cheapest first. No two share an id."""
    found = []
    for k, (function, count) in enumerate(levels):
        x = points(levels[0][1], inputs)[:count] if nested else points(count, inputs, seed=k)
        ids, name = 10_000 * k + np.arange(count), f"level {k}"
        found.append(Runs(x, function(*x.T), ids=ids, fidelity=name, **fields))
    return replace(found[-1], cheaper=tuple(found[:-1]))


def differentiated(x, function):
    """Runs of a function of the columns of x, with its gradients by central differences."""
    rises = [function(*(x + h).T) - function(*(x - h).T) for h in 1e-5 * np.eye(x.shape[1])]
    names = tuple("abcdefghij"[: x.shape[1]])
    return Runs(x, function(*x.T), input_names=names, gradients=np.transpose(rises) / 2e-5)


def fitted(x, y, y_std=None, bounds=(-np.inf, np.inf), **options):
    """`y` is values, or a function of the columns of x."""
    y, names = y(*x.T) if callable(y) else y, tuple("abcdefghij"[: x.shape[1]])
    return fit_model(Runs(x, y, y_std, input_names=names, bounds=bounds), FitOptions(**options))


def error(model, function, x):
    """The root mean square error, over the output's std."""
    y = function(*x.T)
    return np.sqrt(np.mean((model.mean(x) - y) ** 2)) / y.std()


def coverage(model, y, x, level=0.95):
    y, predicted = y(*x.T) if callable(y) else y, model.predict(x, level)
    return np.mean((predicted.lower <= y) & (y <= predicted.upper))


def verdict(model):
    return judge(model, cross_validate(model, FitOptions()).held_out, independent=False)


def warned(model):
    return {each.code: each.message for each in model.warnings}


def holds(estimate, truth):
    return np.all((estimate.lower <= truth) & (truth <= estimate.upper))


def integrated_variance(models, region, count, seed):
    return pursue(models, region, count, aims.everywhere(region, count, seed))


def pivoted_cholesky(models, region, count, seed):
    return pursue(models, region, count, aims.at_pivots(region, count, seed))


def near_threshold(model, region, count, threshold, seed):
    aim = aims.along_threshold(model, region, count, threshold, seed)
    return pursue([model], region, count, aim)


def expected_improvement(model, region, count, sign, seed):
    return towards(Goal(region.inputs, [Objective(model, sign)]), region, count, seed)
