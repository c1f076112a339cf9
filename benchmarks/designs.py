"""How often a "good" verdict is wrong, over designs, kinds of output and sizes.

    python benchmarks/designs.py [--seed N]

Every simulator is run on every design, at each size in turn. The truth is 1,000 fresh runs from
all over its box, since that is where a user will ask.
"""

import argparse
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from simulators import DESIGNS, KINDS, Simulator
from threadpoolctl import threadpool_limits
from verdicts import POOR_COVERAGE, POOR_NRMSE

from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import HeldOut, hold_out, measure
from gpserve_engine.diagnostics.verdict import ACCURATE_NRMSE, TOLERATED_COVERAGE, judge
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.limits import design_limits

SIZES = (40, 70, 120)


@dataclass(frozen=True)
class Case:
    design: str
    kind: str
    label: str
    verdict: str
    error: float  # over the output's std, beyond any noise
    coverage: float  # of two stds
    half: float  # of the 50% interval

    @property
    def is_poor(self) -> bool:
        return self.coverage < POOR_COVERAGE or self.error > POOR_NRMSE

    @property
    def deserves_good(self) -> bool:
        return self.coverage >= TOLERATED_COVERAGE and self.error <= ACCURATE_NRMSE


def study(simulator: Simulator, design: str, rows: int, random: np.random.Generator) -> tuple:
    inputs = len(simulator.box)
    model = fit_model(simulator.train(DESIGNS[design](rows, inputs, random), random))
    if design_limits(model):  # no refit could make it good
        held = HeldOut(model.runs.row_ids, model.runs.y, model.leave_one_out())
    else:
        held = cross_validate(model, FitOptions()).held_out
    test = simulator.run(random.random((1_000, inputs)), random)
    truth, central = simulator.formula(*test.x.T), model.predict(test.x, 0.5)
    return (
        judge(model, held, independent=False).code,
        np.sqrt(np.mean((central.mean - truth) ** 2)) / test.y.std(),
        measure(hold_out(model, test)).coverage_2sigma,
        np.mean((central.lower <= test.y) & (test.y <= central.upper)),
    )


def report(name: str, cases: list[Case]) -> None:
    good = [each for each in cases if each.verdict == "good"]
    deserving = [each for each in cases if each.deserves_good]
    withheld = sum(each.verdict != "good" for each in deserving)
    coverages = np.array([each.coverage for each in cases])
    print(
        f"| {name} | {len(cases)} | {sum(each.is_poor for each in good)} of {len(good)} "
        f"| {withheld} of {len(deserving)} | {coverages.mean():.0%} "
        f"| {np.sum(coverages < POOR_COVERAGE)} | {np.mean([each.half for each in cases]):.0%} |"
    )


def main(seed: int) -> list[Case]:
    simulators = [(kind, *each) for kind, group in KINDS.items() for each in group.items()]
    cases = []
    for j, design in enumerate(DESIGNS):
        for k, (kind, name, simulator) in enumerate(simulators):
            rows = SIZES[(j + k + seed) % len(SIZES)]
            found = study(simulator, design, rows, np.random.default_rng([seed, j, k]))
            cases.append(Case(design, kind, f"{name}, {design}, {rows} runs", *found))
    print("| | Fits | Wrongly good | Good withheld | Coverage | Under 85% | 50% interval |")
    print("|---" * 7 + "|")
    for name, group in groupby(cases, lambda each: each.design):
        report(name, list(group))
    for kind in KINDS:
        report(kind, [each for each in cases if each.kind == kind])
    report("all", cases)
    for each in cases:
        if each.verdict == "good" and each.is_poor:
            print(
                f"wrongly good: {each.label}: error {each.error:.2g}, {each.coverage:.0%} covered"
            )
    return cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    with threadpool_limits(1):
        main(parser.parse_args().seed)
