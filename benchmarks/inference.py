"""Does the posterior from the beam's noisy curve hold the truth, and is it as narrow as it may be?

    python benchmarks/inference.py [--seeds 100] [--only good biased]

Each seed draws a truth from the prior and measures its 41 deflections. The exact posterior is that
of the simulator itself, with the noise known and no discrepancy, by importance sampling.
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats
from scipy.optimize import least_squares
from scipy.special import softmax

from gpserve_engine.data import beam
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.marginals import normal
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.uq.inference.findings import findings
from gpserve_engine.uq.inference.posterior import central, infer
from gpserve_engine.uq.inference.problem import Problem
from gpserve_engine.uq.inference.series import Measured

TERMS = 3
PRIOR = Inputs([normal(0, 1)] * TERMS)


@dataclass(frozen=True)
class Case:
    runs: int = 80
    noise: float = 0.05  # the tip deflects by about 9
    is_stated: bool = True
    bias: float = 0.0  # the height of a bump that the simulator lacks
    discrepancy: bool | None = None


CASES = {
    "good": Case(),
    "precise": Case(noise=0.005),
    "unstated": Case(is_stated=False),
    "poor": Case(runs=12, noise=0.005),
    "biased": Case(bias=0.3),
    "biased_no_discrepancy": Case(bias=0.3, discrepancy=False),
}


@cache
def surrogate(runs):
    x = beam.tutorial_points(42, runs, TERMS)
    return fit_field(FieldRuns(x, beam.deflection(x), coordinates=beam.POSITIONS[:, None]))


def exact_widths(y, noise, random):
    def residuals(x):
        return np.hstack([(beam.deflection(x) - y) / noise, x])

    best = least_squares(lambda x: residuals(x[None])[0], np.zeros(TERMS))
    proposal = stats.multivariate_t(best.x, 1.5 * np.linalg.inv(best.jac.T @ best.jac), df=8)
    x = proposal.rvs(20_000, random)
    weights = softmax(-np.square(residuals(x)).sum(axis=1) / 2 - proposal.logpdf(x))
    ends = np.quantile(x, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")
    return ends[1] - ends[0]


def trial(case, seed):
    """Whether each interval holds the truth, its width over the exact one, seconds, warnings."""
    random = np.random.default_rng([7, seed])
    truth = random.standard_normal(TERMS)
    y = beam.deflection(truth[None]) + case.noise * random.standard_normal(len(beam.POSITIONS))
    bump = np.exp(-(((beam.POSITIONS - random.uniform(20, 80)) / 20) ** 2))
    y_std = np.full_like(y, case.noise if case.is_stated else np.nan)
    biased = y + random.choice([-1, 1]) * case.bias * bump
    measured = Measured("deflection", surrogate(case.runs), biased, y_std, beam.POSITIONS[:, None])

    start = time.perf_counter()
    problem = Problem(PRIOR, np.full((1, TERMS), np.nan), [measured], case.discrepancy)
    posterior = infer(problem, seed)
    codes = {each.code for each in findings(posterior, ["xi1", "xi2", "xi3"])}
    seconds = time.perf_counter() - start

    found = central(posterior.samples)
    widths = (found.upper - found.lower) / exact_widths(y, case.noise, random)
    return (found.lower <= truth) & (truth <= found.upper), widths, seconds, codes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100, help="how many truths")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    print("| Case | Held | By input | Width: median, mean | Seconds: median, most | Warnings |")
    print("|---|---|---|---|---|---|")
    for name in options.only:
        found = [trial(CASES[name], seed) for seed in range(options.seeds)]
        held, widths, seconds, codes = zip(*found, strict=True)
        warned = Counter(code for each in codes for code in each)
        print(
            f"| {name} | {np.mean(held):.1%} | {', '.join(f'{k:.0%}' for k in np.mean(held, 0))} "
            f"| {np.median(widths):.2f}, {np.mean(widths):.2f} "
            f"| {np.median(seconds):.2f}, {max(seconds):.2f} "
            f"| {', '.join(f'{code} {count}' for code, count in warned.most_common())} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
