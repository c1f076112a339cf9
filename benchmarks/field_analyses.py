"""Do a field's statistics, indices and validation hold on the true function?

    python benchmarks/field_analyses.py [--seeds 1 2 3] [--runs 25 80] [--only front]
    python benchmarks/field_analyses.py --time 500 20000

The first gives the share of 95% intervals that hold the truth, which comes from plain Monte Carlo
on the simulator, and leave-one-out beside 500 fresh runs. The second gives CPU seconds.
"""

import argparse
import resource
import time
from itertools import product

import numpy as np
from scipy.stats import qmc

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.marginals import uniform
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import hold_out, measure
from gpserve_engine.diagnostics.verdict import judge
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.uq import reliability, statistics
from gpserve_engine.uq.field_sensitivity import analyse_field
from gpserve_engine.uq.field_statistics import describe_field
from gpserve_engine.uq.summaries import fit_summary

SIZE = 100
TRUE_RUNS = 2**17
QUANTILES = (0.01, 0.25, 0.5, 0.95)
RISKS = (1e-1, 1e-2, 1e-3)


def oscillator(t, a, b, c, d):
    return (1 + c) * np.exp(-(0.5 + 2 * a) * t) * np.sin((7 + 5 * b) * t) + 0.3 * d * t


def front(t, a, b, c):
    return (1 + c) * (1 + np.tanh((0.25 + 0.5 * a - t) / (0.03 + 0.05 * b))) / 2 * (1 + a * t)


def two_peaks(t, a, b, c, d, e):
    left = (1 + a * b) * np.exp(-(((t - 0.2 - 0.15 * c) / 0.08) ** 2))
    return left + (0.8 + d**2) * np.exp(-(((t - 0.65 - 0.2 * e) / (0.05 + 0.05 * a)) ** 2))


def growth(t, a, b, c, d, e, f):
    return np.exp((1 + 2 * a) * t + b * c) / (1 + 0.3 * d * np.exp(3 * t)) + 0.2 * e * f


def resonance(t, a, b, c):
    ratio = (0.3 + 1.4 * t) / (0.8 + 0.4 * a)
    return (1 + c) / np.hypot(1 - ratio**2, (0.1 + 0.2 * b) * ratio)


def waves(t, a, b, c, d, e, f, g, h):
    return np.sin(3 * a + 9 * t) * (1 + b * c) + np.cos(4 * d * t + e) + f * g * t + 0.05 * h


PROBLEMS = {
    each.__name__: each for each in (oscillator, front, two_peaks, growth, resonance, waves)
}


def simulate(function, x, size=SIZE):
    return function(np.linspace(0, 1, size), *x.T[..., None])


def dimensions(function):
    return function.__code__.co_argcount - 1


def sampled(function, count, seed, size=SIZE):
    x = qmc.LatinHypercube(dimensions(function), rng=seed).random(count)
    return FieldRuns(x, simulate(function, x, size))


def truth_of(function):
    """Indices by Saltelli's and Jansen's estimators, which the engine does not use for a field."""
    a, b = np.hsplit(qmc.Sobol(2 * dimensions(function), rng=0).random(TRUE_RUNS), 2)
    y, other = simulate(function, a), simulate(function, b)
    parts = []
    for j in range(a.shape[1]):
        change = simulate(function, np.where(np.arange(a.shape[1]) == j, b, a)) - y
        parts.append([np.mean((other - y.mean(0)) * change, 0), np.mean(change**2, 0) / 2])
    parts, variance = np.swapaxes(parts, 0, 1), y.var(axis=0)
    return {
        "mean": y.mean(axis=0),
        "std": y.std(axis=0),
        "quantiles": np.quantile(y, QUANTILES, axis=0),
        "pointwise": parts / np.where(variance > 1e-20, variance, np.nan),
        "overall": parts.sum(axis=-1) / variance.sum(),
        "limits": np.quantile(y.max(axis=1), 1 - np.array(RISKS)),
    }


def held(estimates, truths, slack):
    """The share of intervals that hold a truth which is known to within `slack`."""
    lower, upper = (np.array([getattr(e, end) for e in estimates]) for end in ("lower", "upper"))
    known = np.isfinite(lower + truths)
    return np.mean(((lower - slack <= truths) & (truths <= upper + slack))[known])


def study(function, truth, count, seed):
    runs, inputs = sampled(function, count, seed), Inputs([uniform(0, 1)] * dimensions(function))
    field, peak = fit_field(runs), fit_summary(runs, "maximum")
    found = describe_field(field, inputs, QUANTILES, seed=seed)
    shares = analyse_field(field, inputs, seed=seed)
    risks = [reliability.probabilities(peak, inputs, t, seed=seed).above for t in truth["limits"]]
    left_out = cross_validate(field, FitOptions(), runs=runs.take(field.runs.row_ids)).held_out
    claimed, test = measure(left_out), measure(hold_out(field, sampled(function, 500, 999)))
    slack = 1e-4 * np.sqrt(np.mean(truth["std"] ** 2))  # the truth's own sampling error
    figures = {
        "mean": held([found.mean], truth["mean"], slack),
        "std": held([found.std], truth["std"], slack),
        "quantiles": held(found.quantiles, truth["quantiles"], slack),
        "pointwise": held(shares.pointwise.values(), truth["pointwise"], 2e-4),
        "overall": held(shares.overall.values(), truth["overall"], 2e-4),
        "risks": held(risks, np.array(RISKS), 0.03 * np.array(RISKS)),
        "index err": np.abs(shares.overall["total"].value - truth["overall"][1]).max(),
        "risk err": np.median(np.abs([each.value for each in risks] / np.array(RISKS) - 1)),
        "loo/test": claimed.rmse / test.rmse,
        "loo cover": claimed.coverage_2sigma,
        "test cover": test.coverage_2sigma,
        "test nrmse": test.nrmse,
    }
    return figures, judge(field, left_out, independent=False).code


def accuracy(names, counts, seeds):
    table = []
    for name in names:
        truth = truth_of(PROBLEMS[name])
        for count, seed in product(counts, seeds):
            figures, verdict = study(PROBLEMS[name], truth, count, seed)
            if not table:
                print(" " * 15, *(f"{each:>10}" for each in figures))
            table.append(list(figures.values()))
            print(
                f"{name:11}{count:4}", *(f"{each:10.3f}" for each in table[-1]), verdict, flush=True
            )
    print(f"{'mean':15}", *(f"{each:10.3f}" for each in np.mean(table, axis=0)))


def timings(count, size):
    def timed(label, function, *arguments, **options):
        started, result = time.process_time(), function(*arguments, **options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{label:28}{time.process_time() - started:7.1f} s, {peak:.2f} GiB so far")
        return result

    runs, inputs = sampled(waves, count, 0, size), Inputs([uniform(0, 1)] * dimensions(waves))
    field = timed("fit", fit_field, runs)
    peak = timed("model of the maximum", fit_summary, runs, "maximum")
    timed("its statistics", statistics.describe, peak, inputs)
    timed("its probability", reliability.probabilities, peak, inputs, runs.y.max())
    timed("pointwise statistics", describe_field, field, inputs)
    timed("pointwise indices", analyse_field, field, inputs)
    own = runs.take(field.runs.row_ids)
    left_out = timed("leave-one-out", cross_validate, field, FitOptions(), runs=own).held_out
    timed("its verdict", judge, field, left_out, independent=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--runs", type=int, nargs="+", default=[25, 80])
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--time", type=int, nargs=2, metavar=("RUNS", "SIZE"))
    asked = parser.parse_args()
    if asked.time:
        timings(*asked.time)
    else:
        accuracy(asked.only, asked.runs, asked.seeds)
