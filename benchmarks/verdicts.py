"""Do leave-one-out and its verdict hold on independent test data?

    python benchmarks/verdicts.py [--seeds 1]

Each function of UQTestFuns below is fitted at several sizes, with the default options and with a
textbook squared exponential, which is often over-confident. Leave-one-out sees only the training
runs. It is then compared with 2,000 fresh ones.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
import uqtestfuns

from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import Metrics, hold_out, measure
from gpserve_engine.diagnostics.verdict import SEVERITY, judge
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

# (function, its dimension if that is a choice, noise as a share of the output's spread)
PROBLEMS = [
    ("Borehole", None, 0),
    ("Borehole", None, 0.1),
    ("DampedCosine", None, 0),
    ("DampedOscillator", None, 0),
    ("DetteCurved", None, 0),
    ("Flood", None, 0),
    ("FourBranch", None, 0),
    ("Franke1", None, 0),
    ("Franke1", None, 0.5),
    ("Friedman10D", None, 0),
    ("GenzCornerPeak", 4, 0),
    ("GenzDiscontinuous", 3, 0),
    ("GramacySine", None, 0),
    ("Ishigami", None, 0),
    ("McLainS5", None, 0),
    ("OTLCircuit", None, 0),
    ("Piston", None, 0.02),
    ("RobotArm", None, 0),
    ("SobolG", 5, 0),
    ("Sulfur", None, 0),
    ("Welch20D", None, 0),
    ("WingWeight", None, 0),
]
SIZES = (10, 20, 30, 60, 200)
OPTIONS = {
    "default": FitOptions(),
    "textbook": FitOptions(
        "squared_exponential", "constant", "none", "none", "none", calibrate=False
    ),
}
TEST_ROWS = 2_000
# A fit has let its user down if the test runs show either of these.
POOR_COVERAGE, POOR_NRMSE = 0.85, 0.4


@dataclass(frozen=True)
class Case:
    label: str
    noise: float
    refitted: Metrics
    closed_form: Metrics
    test: Metrics
    verdict: str
    closed_form_verdict: str

    @property
    def is_poor(self):
        beyond_noise = np.sqrt(max(self.test.nrmse**2 - self.noise**2 / (1 + self.noise**2), 0))
        return self.test.coverage_2sigma < POOR_COVERAGE or beyond_noise > POOR_NRMSE


def draw(problem, count, seed):
    """`count` training runs and the test runs, from the function's own input distribution."""
    name, dimension, noise = problem
    function = uqtestfuns.create(name, *filter(None, [dimension]))
    marginals = function.prob_input.marginals

    def runs(rows, stream):
        random = np.random.default_rng(stream)
        x = np.column_stack([each.icdf(random.uniform(size=rows)) for each in marginals])
        return x, function(x), random.standard_normal(rows)

    train, test = runs(count, [seed, count]), runs(TEST_ROWS, 0)
    return [Runs(x, y + noise * test[1].std() * normal) for x, y, normal in (train, test)]


def study(options, seeds):
    for problem, count, seed in product(PROBLEMS, SIZES, seeds):
        train, test = draw(problem, count, seed)
        model = fit_model(train, options)
        found = cross_validate(model, options)
        yield Case(
            label=f"{problem[0]}, {count} runs, seed {seed}",
            noise=problem[2],
            refitted=measure(found.held_out),
            closed_form=measure(found.closed_form),
            test=measure(hold_out(model, test)),
            verdict=judge(model, found.held_out, independent=False).code,
            closed_form_verdict=judge(model, found.closed_form, independent=False).code,
        )


def coverage(metrics):
    """Runs that all gave one value have no coverage, and show no miss."""
    return 1.0 if metrics.coverage_2sigma is None else metrics.coverage_2sigma


def report(cases):
    print("\nLeave-one-out against the test runs: median error ratio; mean coverage")
    print(f"{'runs':>6}{'refitted':>10}{'closed':>8}{'refitted':>12}{'closed':>8}{'test':>8}")
    for count in SIZES:
        alike = [case for case in cases if case.refitted.count == count]
        kinds = ("refitted", "closed_form", "test")
        ratio = [np.median([getattr(c, k).rmse / c.test.rmse for c in alike]) for k in kinds]
        covered = [np.mean([coverage(getattr(c, k)) for c in alike]) for k in kinds]
        print(
            f"{count:6}{ratio[0]:10.2f}{ratio[1]:8.2f}"
            f"{covered[0]:12.1%}{covered[1]:8.1%}{covered[2]:8.1%}"
        )

    print(f"\n{'verdict':16}{'fits':>6}{'poor':>6}{'median test nrmse':>20}{'coverage':>10}")
    for code in SEVERITY:
        if given := [case for case in cases if case.verdict == code]:
            nrmse = np.median([case.test.nrmse for case in given])
            covered = np.median([case.test.coverage_2sigma for case in given])
            poor = sum(case.is_poor for case in given)
            print(f"{code:16}{len(given):6}{poor:6}{nrmse:20.3g}{covered:10.1%}")
    plain = Counter(case.is_poor for case in cases if case.closed_form_verdict == "good")
    print(f"The closed form would call {plain.total()} good, of which {plain[True]} are poor.")
    for case in cases:
        if case.verdict == "good" and case.is_poor:
            nrmse, covered = case.test.nrmse, case.test.coverage_2sigma
            print(f"  wrongly good: {case.label}: test nrmse {nrmse:.2g}, coverage {covered:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1)
    seeds = range(parser.parse_args().seeds)
    for name, options in OPTIONS.items():
        print(f"\n== {name} options ==")
        report(list(study(options, seeds)))
