"""Statistics, sensitivity and suggestions, each over many seeds and with the default fit.

    python benchmarks/uq.py [--seeds N] [STUDY ...]

tutorial     errors and times on the tutorial's 80 rows, over the seeds of the sampling
coverage     how often the 95% intervals hold the truth, from 15 random runs of the beam
others       the same for other functions and numbers of runs
learning     the beam's error after 10 random runs and 4 batches of 5, over that of 30 random runs
branin       how far the best of 35 runs is above Branin's minimum
four-branch  the error of that system's failure probability after 100 runs
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import ndtri
from scipy.stats import sobol_indices
from scipy.stats import uniform as unit_interval
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data import beam
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import lognormal, normal, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.goal import Goal, Objective
from gpserve_engine.design.improvement import towards
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import Design, space_filling
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.uq.estimates import Estimate
from gpserve_engine.uq.reliability import probabilities
from gpserve_engine.uq.sensitivity import analyse
from gpserve_engine.uq.statistics import describe

Simulator = Callable[[Floats], Floats]

BEAM = Inputs([normal(0, 1)] * 3)
BEAM_TRUTH = {
    "mean": 9.575292,
    "std": 2.597884,
    "probability": 1.97e-3,  # of a tip deflection above 20
    "first order": np.array([0.61258, 0.33624, 0.03514]),
    "total": np.array([0.62622, 0.35164, 0.03825]),
}


def tip_deflection(x: Floats) -> Floats:
    return beam.evaluate(x)["tip_deflection"]


def branin(x: Floats) -> Floats:
    a, b = x.T
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def four_branch(x: Floats) -> Floats:
    """A series system, which fails below 0 in four separate regions."""
    along, across = np.abs(x[:, 0] + x[:, 1]), np.abs(x[:, 0] - x[:, 1])
    return np.minimum(3 + 0.1 * across**2 - along / np.sqrt(2), 6 / np.sqrt(2) - across)


def ishigami(x: Floats) -> Floats:
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def friedman(x: Floats) -> Floats:
    a, b, c, d, e = x.T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def margin(x: Floats) -> Floats:
    """Strength less the stress in a rod."""
    strength, load, diameter = x.T
    return strength - 4 * load / (np.pi * diameter**2)


def region(inputs: Inputs, x: Floats) -> DesignRegion:
    return DesignRegion(inputs, succeeded=x, failed=x[:0], pending=x[:0], spent=x[:0])


def design(inputs: Inputs, count: int, kind: Design, seed: int) -> Floats:
    return space_filling(region(inputs, np.empty((0, len(inputs)))), count, kind, seed)


def reducing(aim: Callable[..., aims.Aim], seed: int) -> Callable[..., Floats]:
    return lambda model, where, size: pursue([model], where, size, aim(where, size, seed))


def grow(
    simulator: Simulator,
    inputs: Inputs,
    x: Floats,
    batches: Sequence[int],
    choose: Callable[[Emulator, DesignRegion, int], Floats],
) -> Emulator:
    """Add batches of these sizes to the runs at x, with a fit after each."""
    model = fit_model(Runs(x, simulator(x)))
    for size in batches:
        x = np.vstack([x, choose(model, region(inputs, x), size)])
        model = fit_model(Runs(x, simulator(x)))
    return model


def estimates(model: Emulator, inputs: Inputs, threshold: float, seed: int) -> dict[str, Estimate]:
    found, indices = describe(model, inputs, seed=seed), analyse(model, inputs, seed=seed)
    return {
        "mean": found.mean,
        "std": found.std,
        "probability": probabilities(model, inputs, threshold, seed=seed).above,
        "first order": indices.first_order,
        "total": indices.total,
    }


def holds(estimate: Estimate, truth: Floats, slack: float = 0.0) -> Flags:
    return (estimate.lower - slack <= truth) & (truth <= estimate.upper + slack)


def seconds(work: Callable[[], object]) -> float:
    """Of the processor's time; the least of three."""
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def tutorial(seeds: int = 20) -> None:
    x = beam.tutorial_points(42, 80)
    runs = Runs(x, tip_deflection(x))
    model = fit_model(runs)
    found = [estimates(model, BEAM, 20, seed) for seed in range(seeds)]
    for name, truth in BEAM_TRUTH.items():
        errors = [np.abs(each[name].value - truth).max() for each in found]
        kind, scale = ("absolute", 1) if np.ndim(truth) else ("relative", truth)
        held = np.mean([holds(each[name], truth) for each in found])
        print(
            f"  {name}: {kind} error {errors[0] / scale:.1e} at seed 0, "
            f"{max(errors) / scale:.1e} at worst; held {held:.0%}"
        )
    fit = seconds(partial(fit_model, runs))
    print(f"  a fit: {fit:.2f} s")
    for name, work in {
        "statistics": partial(describe, model, BEAM),
        "a probability": partial(probabilities, model, BEAM, 20),
        "sensitivity": partial(analyse, model, BEAM),
        "5 points by ivar": partial(reducing(aims.everywhere, 0), model, region(BEAM, x), 5),
    }.items():
        print(f"  {name}: {seconds(work) / fit:.1f} fits")


def coverage(seeds: int = 50) -> None:
    designs = (beam.tutorial_points(seed, 15) for seed in range(seeds))
    models = (fit_model(Runs(x, tip_deflection(x))) for x in designs)
    found = [estimates(model, BEAM, 20, seed) for seed, model in enumerate(models)]
    for name, truth in BEAM_TRUTH.items():
        held = np.mean([holds(each[name], truth) for each in found], axis=0)
        width = np.median([each[name].upper - each[name].lower for each in found], axis=0)
        print(f"  {name}: held {held}, median width {width}")


def sampled_truth(simulator: Simulator, inputs: Inputs) -> tuple[float, dict[str, Floats]]:
    """A threshold that 1% of runs pass, and the truth by sampling the function with SciPy."""
    random = np.random.default_rng(0)
    y = simulator(inputs.from_scores(sobol_scores(2**20, len(inputs), random)))
    indices = sobol_indices(
        func=lambda uniforms: simulator(inputs.from_scores(ndtri(uniforms.T))),
        n=2**18,
        dists=[unit_interval()] * len(inputs),
        rng=random,
    )
    truth = [y.mean(), y.std(), 0.01, indices.first_order, indices.total_order]
    return float(np.quantile(y, 0.99)), dict(zip(BEAM_TRUTH, truth, strict=True))


def others(seeds: int = 20) -> None:
    rod = Inputs([lognormal(300, 30), normal(7.5e4, 1e4), uniform(18, 22)])
    for simulator, inputs, sizes in (
        (ishigami, Inputs([uniform(-np.pi, np.pi)] * 4), (30, 100)),
        (friedman, Inputs([uniform(0, 1)] * 5), (20, 50)),
        (branin, Inputs([uniform(-5, 10), uniform(0, 15)]), (12, 30)),
        (margin, rod, (10, 20)),
    ):
        threshold, truths = sampled_truth(simulator, inputs)
        for size in sizes:
            designs = (design(inputs, size, "random", seed) for seed in range(seeds))
            models = (fit_model(Runs(x, simulator(x))) for x in designs)
            found = [estimates(each, inputs, threshold, seed) for seed, each in enumerate(models)]
            held = {
                # The sampled indices are themselves good to about 1e-4.
                name: np.mean([holds(each[name], truth, 1e-4 * np.ndim(truth)) for each in found])
                for name, truth in truths.items()
            }
            shares = ", ".join(f"{name} {share:.0%}" for name, share in held.items())
            print(f"  {simulator.__name__}, {size} runs: {shares}")


def learning(seeds: int = 10) -> None:
    test = beam.tutorial_points(123, 5_000)

    def error(strategy: Callable[..., aims.Aim] | None, seed: int) -> float:
        x = design(BEAM, 30, "random", seed)
        start, batches = (x[:10], [5] * 4) if strategy else (x, [])
        model = grow(tip_deflection, BEAM, start, batches, reducing(strategy, seed))
        truth = tip_deflection(test)
        return np.linalg.norm(model.mean(test) - truth) / np.linalg.norm(truth)

    random = np.array([error(None, seed) for seed in range(seeds)])
    print(f"  random: median relative L2 error {np.median(random):.2e}")
    for name, strategy in {"ivar": aims.everywhere, "cholesky": aims.at_pivots}.items():
        errors = np.array([error(strategy, seed) for seed in range(seeds)])
        median, ratio = np.median(errors), np.median(errors / random)
        print(
            f"  {name}: {median:.2e}; ratio of medians {median / np.median(random):.2f}, "
            f"median ratio {ratio:.2f}"
        )


def branin_minimum(seeds: int = 10) -> None:
    inputs = Inputs([uniform(-5, 10), uniform(0, 15)])
    for batch in (1, 5):
        gaps = []
        for seed in range(seeds):

            def choose(model: Emulator, where: DesignRegion, size: int, seed: int = seed) -> Floats:
                return towards(Goal(inputs, [Objective(model, -1)]), where, size, seed)

            start = design(inputs, 10, "sobol", seed)
            model = grow(branin, inputs, start, [batch] * (25 // batch), choose)
            gaps.append(model.runs.y.min() - 5 / (4 * np.pi))
        print(f"  batches of {batch}: median {np.median(gaps):.1e}, worst {max(gaps):.1e}")


def four_branch_probability(seeds: int = 10) -> None:
    inputs, found = Inputs([normal(0, 1)] * 2), []
    truth = np.mean(four_branch(sobol_scores(2**22, 2, np.random.default_rng(0))) <= 0)
    for seed in range(seeds):

        def choose(model: Emulator, where: DesignRegion, size: int, seed: int = seed) -> Floats:
            return pursue([model], where, size, aims.along_threshold(model, where, size, 0.0, seed))

        model = grow(four_branch, inputs, design(inputs, 20, "sobol", seed), [5] * 16, choose)
        found.append(probabilities(model, inputs, 0.0, seed=seed).below)
    errors = np.abs([each.value / truth - 1 for each in found])
    print(
        f"  truth {truth:.3e}; error: median {np.median(errors):.1%}, worst {errors.max():.1%}; "
        f"held {np.mean([holds(each, truth) for each in found]):.0%}"
    )


STUDIES = {
    "tutorial": tutorial,
    "coverage": coverage,
    "others": others,
    "learning": learning,
    "branin": branin_minimum,
    "four-branch": four_branch_probability,
}


def main(description: str | None, studies: dict[str, Callable[..., None]]) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="by default, all")
    parser.add_argument("--seeds", type=int, help="by default, each study's own number")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(studies):
        parser.error(f"there is no study {min(unknown)!r}")
    np.set_printoptions(precision=3, suppress=True)
    with threadpool_limits(1):
        for name in arguments.studies or studies:
            print(name, flush=True)
            studies[name](*[arguments.seeds] if arguments.seeds else [])


if __name__ == "__main__":
    main(__doc__, STUDIES)
