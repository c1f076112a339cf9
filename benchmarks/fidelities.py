"""Fits of cheap and dear runs, beside scikit-learn's: python benchmarks/fidelities.py [SEED]

The constants in `fitting/fidelities` were set on seeds 0 and 1. Others draw new distortions of
the simulators, new sizes and new designs.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import peers
from accuracy import measure
from scipy.stats import gmean
from simulators import KINDS, Simulator, published
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.fidelities import Levels, pursue_levels
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.fitting.fit import fit_model

Function = Callable[[Floats], Floats]  # of points in the unit cube

DEAR_RUNS = (3, 4, 6, 8, 12, 18, 30)
CHEAP_RUNS = (30, 60, 120)
CASES_A_LINK = 8
CHEAP_COST = 0.05  # of a dear run's
SIMULATORS = [
    *KINDS["smooth"].values(),
    *map(published, ("Piston", "OTLCircuit", "WingWeight")),
    KINDS["peak"]["creep"],
    KINDS["peak"]["hot spot"],
    KINDS["kink"]["two modes"],
    Simulator([(0, 1)], lambda a: (6 * a - 2) ** 2 * np.sin(12 * a - 4)),
    Simulator([(0, 1)], lambda a: np.exp(-2 * a) * np.cos(17 * a)),
]


# Solvers, whose resolution is their fidelity. Each takes it, and points in the unit cube.


def pendulum(steps: int, x: Floats) -> Floats:
    """The angle after 3 s, by the symplectic Euler method."""
    angle, speed, h = 0.3 + 1.5 * x[:, 0], np.zeros(len(x)), 3 / steps
    for _ in range(steps):
        speed -= h * ((1 + 3 * x[:, 1]) * np.sin(angle) + 0.6 * x[:, 2] * speed)
        angle = angle + h * speed
    return angle


def trajectory(steps: int, x: Floats) -> Floats:
    """The distance that a ball with drag covers in 2 s, by Euler's method."""
    angle, h = 0.2 + x[:, 1], 2 / steps
    velocity, distance = (15 + 20 * x[:, 0]) * np.array([np.cos(angle), np.sin(angle)]), 0.0
    for _ in range(steps):
        distance += h * velocity[0]
        through_air = velocity - [10 * x[:, 3] - 5, 0 * angle]
        drag = (0.005 + 0.03 * x[:, 2]) * np.hypot(*through_air) * through_air
        velocity = velocity - h * (drag + np.c_[[0, 9.8]])
    return distance


def seepage(cells: int, x: Floats) -> Floats:
    """The flow through layers of random permeability, by finite volumes."""
    middles, orders = (np.arange(cells) + 0.5) / cells, np.arange(1, x.shape[1] + 1)
    logs = (4 * x - 2) / orders @ np.sin(np.outer(orders, 2.7 * middles) + 1)
    return 1 / np.exp(-logs).mean(axis=1)


def batch_reactor(steps: int, x: Floats) -> Floats:
    """The yield of B in A -> B -> C, by the implicit Euler method."""
    first, second = np.exp(2 * x[:, 0]), np.exp(1.5 * x[:, 0] - 2 * x[:, 1])
    a, b, h = 1 + x[:, 3], 0.0, (0.5 + x[:, 2]) / steps
    for _ in range(steps):
        a = a / (1 + h * first * a)
        b = (b + h * first * a * a) / (1 + h * second)
    return b


SOLVERS = [(pendulum, 3, 12), (trajectory, 4, 4), (seepage, 7, 4), (batch_reactor, 4, 3)]


def distorted(link: str, f: Function, d: int, random: np.random.Generator) -> list[Function]:
    """The simulator at each level, cheapest first. One of them is f."""
    values, size = f(random.random((500, d))), 10 ** random.uniform(-1.5, -0.3)
    mean, std = values.mean(), values.std()

    def wave(rate: float) -> Function:
        """A random function with a std of about 1, in which some inputs matter more."""
        rates = random.normal(size=(d, 6)) * random.exponential(size=(d, 1)) * rate / d**0.5
        phases = random.uniform(0, 7, 6)
        return lambda x: np.cos(x @ rates + phases).sum(axis=1) / 3**0.5

    slow, other, fast = wave(1.5), wave(3), wave(40)
    gain, shift, frozen = 1 + size * random.normal(), random.normal(size=d), random.integers(d)
    pairs: dict[str, list[Function]] = {
        "linear": [lambda x: gain * f(x) + size * std * slow(x), f],
        "additive": [f, lambda x: f(x) + size * std * other(x)],
        "multiplicative": [lambda x: f(x) * np.exp(size * min(std / abs(mean), 1) * slow(x)), f],
        "power": [f, lambda x: f(x) * np.abs(f(x) / np.abs(values).mean()) ** (0.1 + size)],
        "saturating": [f, lambda x: std * (np.tanh((f(x) - mean) / std) + size / 4 * slow(x))],
        "folded": [f, lambda x: np.cos(1.3 * (f(x) - mean) / std + gain) * (1 + size * slow(x))],
        "squared": [f, lambda x: ((f(x) - mean) / std + shift[0] / 2) ** 2 * (1 + size * slow(x))],
        "shifted inputs": [lambda x: f(x + size * x * (1 - x) * np.tanh(shift)), f],
        "missing input": [lambda x: f(np.where((np.arange(d) == frozen) & (d > 2), 0.5, x)), f],
        "rough cheap": [lambda x: f(x) + size * std * (slow(x) + fast(x) / 3), f],
        "rough both": [
            lambda x: f(x) + std * fast(x) / 15,
            lambda x: gain * f(x) + std * (fast(x) / 15 + size / 3 * slow(x)),
        ],
        "noisy cheap": [
            lambda x: f(x) + size * std * (slow(x) + random.normal(size=len(x)) / 3),
            f,
        ],
        "noisy dear": [f, lambda x: f(x) + size * std * (slow(x) + random.normal(size=len(x)) / 4)],
        "other units": [lambda x: 300 * shift[0] * (f(x) / std + size * slow(x)) + 50, f],
        "useless": [other, f],
    }
    return pairs[link]


LINKS = ["solver", "three solvers", "linear", "additive", "multiplicative", "power", "saturating"]
LINKS += ["folded", "shifted inputs", "missing input", "rough cheap", "rough both", "noisy cheap"]
LINKS += ["noisy dear", "other units", "useless", "squared"]


@dataclass(frozen=True)
class Case:
    link: str
    runs: Runs
    test: Runs


def cases(seed: int) -> Iterator[Case]:
    for index, link in enumerate(LINKS):
        for repeat in range(CASES_A_LINK * (1 + (link == "solver"))):
            yield _case(link, repeat, np.random.default_rng([seed, index, repeat]))


def _case(link: str, repeat: int, random: np.random.Generator) -> Case:
    if "solver" in link:
        solver, d, coarse = SOLVERS[repeat % len(SOLVERS)]
        coarse *= int(random.integers(1, 4))
        steps = (coarse, 2 * coarse, 200) if "three" in link else (coarse, 200)
        levels = [lambda x, each=each: solver(each, x) for each in steps]
        lower, width = 0.0, 1.0
    else:
        simulator = SIMULATORS[random.integers(len(SIMULATORS))]
        lower, width = np.min(simulator.box, axis=1), np.ptp(simulator.box, axis=1)
        d = len(lower)
        levels = distorted(link, lambda x: simulator.formula(*(lower + width * x).T), d, random)
    few = int(random.choice(DEAR_RUNS))
    many = max(int(random.choice(CHEAP_RUNS)), 3 * few)
    x, is_nested = random.random((many, d)), random.random() < 0.5
    found = []
    for f, count in zip(levels, np.geomspace(many, few, len(levels)).round(), strict=True):
        x = x[: int(count)] if is_nested else random.random((int(count), d))
        found.append(Runs(lower + width * x, f(x)))
    x = random.random((300, d))
    runs = replace(found[-1], cheaper=tuple(found[:-1]))
    return Case(link, runs, Runs(lower + width * x, levels[-1](x)))


def gpserve(runs: Runs) -> peers.Predictor:
    model = fit_model(runs)
    return lambda x: (model.mean(x), model.predict(x).std)


def arrangements(runs: Runs) -> list[peers.Predictor]:
    """scikit-learn on the dear runs; on their gap to a scaled cheap model; with it as an input."""
    cheap = peers.scikit_learn(runs.cheaper[0].x, runs.cheaper[0].y, noisy=True)
    paired = cheap(runs.x)[0]
    scale = np.polyfit(paired, runs.y, 1)[0]
    gap = peers.scikit_learn(runs.x, runs.y - scale * paired)
    wider = peers.scikit_learn(np.column_stack([runs.x, paired]), runs.y)

    def plus_gap(x: Floats) -> tuple[Floats, Floats]:
        (mean, std), (rest, rest_std) = cheap(x), gap(x)
        return scale * mean + rest, np.hypot(scale * std, rest_std)

    return [
        peers.scikit_learn(runs.x, runs.y),
        plus_gap,
        lambda x: wider(np.column_stack([x, cheap(x)[0]])),
    ]


def compare(case: Case) -> list[float]:
    started, (x, y) = time.process_time(), (case.test.x, case.test.y)
    ours = gpserve(case.runs)
    seconds = time.process_time() - started
    error, crps, coverage = measure(ours, x, y)
    alone = measure(gpserve(replace(case.runs, cheaper=())), x, y)[0]
    best = np.min([measure(each, x, y) for each in arrangements(case.runs)], axis=0)
    return [error / best[0], crps / best[1], error / alone, coverage, seconds]


def study(
    solver: Callable[..., Floats], d: int, coarse: int, offered: list[float], seed: int
) -> float:
    """The error once suggestions have spent the cost of 12 more dear runs."""
    random, steps, none = np.random.default_rng(seed), (coarse, 200), np.empty((0, d))
    x, inputs = [random.random((count, d)) for count in (3 * d, 4)], Inputs([uniform(0, 1)] * d)
    spent = 0.0
    while True:
        cheap, dear = (Runs(each, solver(k, each)) for k, each in zip(steps, x, strict=True))
        model = fit_model(replace(dear, cheaper=(cheap,)))
        if spent >= 12:
            y = solver(200, asked := random.random((500, d)))
            return float(np.sqrt(np.mean((model.mean(asked) - y) ** 2)) / y.std())
        regions = tuple(DesignRegion(inputs, each, none, none, none) for each in x)
        levels = Levels(regions, np.array(offered))
        chosen = pursue_levels([model], levels, 8, aims.everywhere(levels.region(1), 8, seed))
        costs = np.cumsum(np.where(chosen.levels, 1, CHEAP_COST))
        count = np.searchsorted(costs, min(2, 12 - spent)) + 1  # then fit again
        spent += costs[:count][-1]
        x = [np.vstack([x[k], chosen.x[:count][chosen.levels[:count] == k]]) for k in (0, 1)]


def compare_suggestions(seed: int) -> None:
    print("\n| Solver | Error, with levels chosen | With dear runs only |\n|---|---|---|")
    for solver in SOLVERS:
        chosen, dear = (
            gmean([study(*solver, [cost, 1], seed + k) for k in range(3)])
            for cost in (CHEAP_COST, np.inf)
        )
        print(f"| {solver[0].__name__} | {chosen:.2g} | {dear:.2g} |", flush=True)


def compare_fits(seed: int) -> None:
    print(
        "| Cases | Error | CRPS | Over dear runs alone | Worst | Coverage | Under 88% | Seconds |"
    )
    print("|---" * 8 + "|")
    drawn = list(cases(seed))
    results = np.array([compare(each) for each in drawn])
    groups = {link: [each.link == link for each in drawn] for link in LINKS}
    groups |= {f"{n} dear runs": [len(each.runs) == n for each in drawn] for n in DEAR_RUNS}
    for name, rows in (groups | {"all": slice(None)}).items():
        errors, scores, gains, coverage, seconds = results[rows].T
        print(
            f"| {name} | {gmean(errors):.2f} | {gmean(scores):.2f} | {gmean(gains):.2f} "
            f"| {gains.max():.2f} | {coverage.mean():.1%} | {np.mean(coverage < 0.88):.0%} "
            f"| {seconds.mean():.2f} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for table in (compare_fits, compare_suggestions):
            table(int(sys.argv[1]) if len(sys.argv) > 1 else 2)
