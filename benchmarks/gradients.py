"""What gradients gain, and whether wrong ones are found: python benchmarks/gradients.py [PART]

The parts are accuracy, faults and size. These problems set the constants of gradient-enhanced fits.
"""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.stats import gmean, norm
from simulators import KINDS, UNIT, Simulator, published
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.models.emulator import Emulator

Random = np.random.Generator
Fault = Callable[[Floats, int, Random], Floats]  # of the gradients, and the input that matters most


def ridges(*columns: Floats) -> Floats:
    """Smooth, but along directions that mix all the inputs."""
    weights = np.random.default_rng(0).normal(size=(3, len(columns))) / len(columns) ** 0.5
    a, b, c = weights @ (2 * np.array(columns) - 1)
    return np.sin(2 * a) + np.log1p(np.exp(3 * b)) + a * c


def chain(*columns: Floats) -> Floats:
    """The energy of masses joined by stiffening springs."""
    gaps = np.diff(columns, axis=0)
    return np.sum(gaps**2 + 2 * gaps**4, axis=0) + np.sum(columns, axis=0) / 4


def rippled(a: Floats, b: Floats, c: Floats) -> Floats:
    """A mesh that changes with the inputs leaves ripples, which the gradients magnify."""
    return np.exp(a * b) + np.sin(3 * c) + 0.003 * np.sin(150 * (a + 2 * b - c))


SIMULATORS = {name: each for kind in KINDS.values() for name, each in kind.items()} | {
    "ridges 8": Simulator(UNIT * 8, ridges),
    "ridges 14": Simulator(UNIT * 14, ridges),
    "chain": Simulator(UNIT * 7, chain),
    "rippled": Simulator(UNIT * 3, rippled),
    **{name: published(name) for name in ("WingWeight", "OTLCircuit", "Piston", "Ishigami")},
    **{name: published(name) for name in ("RobotArm", "Franke1")},
}
RUNS = {
    **{"fin": 8, "reactor": 12, "waves": 15, "DetteCurved": 20, "UndampedOscillator": 12},
    **{"Flood": 12, "Cheng2D": 10, "Friedman6D": 20, "Dette8D": 20, "WingWeight": 14},
    **{"OTLCircuit": 10, "Piston": 20, "Ishigami": 35, "RobotArm": 30, "Franke1": 16},
    **{"ridges 8": 25, "ridges 14": 25, "chain": 25, "rippled": 30, "DampedOscillator": 25},
    **{"filter": 20, "front": 30, "creep": 12, "two modes": 18, "mismatch": 40, "snap": 40},
    **{"overflow": 30, "even": 20},
}


def of_input(factor: float) -> Fault:
    return lambda g, j, random: g * np.where(np.arange(g.shape[1]) == j, factor, 1)


def of_two_runs(factor: float) -> Fault:
    return lambda g, j, random: g * np.where(np.arange(len(g)) < 2, factor, 1)[:, None]


HARMLESS: dict[str, Fault] = {
    "exact": lambda g, j, random: g,
    "10% off": lambda g, j, random: g * (1 + 0.1 * random.normal(size=g.shape)),
    "biased": lambda g, j, random: g * random.uniform(0.8, 1.1, g.shape[1]),
    "a third of the runs": lambda g, j, random: np.where(np.c_[: len(g)] % 3, np.nan, g),
    "one input": lambda g, j, random: np.where(np.arange(g.shape[1]) == j, g, np.nan),
    "all inputs but one": of_input(np.nan),
}
FAULTS: dict[str, Fault] = {
    "sign of all": lambda g, j, random: -g,
    "unit of all": lambda g, j, random: 1e-3 * g,
    "sign of one": of_input(-1),
    "one in degrees": of_input(np.pi / 180),
    "one 1,000 times": of_input(1e3),
    "one left at 0": of_input(0),
    "each its own unit": lambda g, j, random: g * 10 ** random.uniform(-3, 3, g.shape[1]),
    "sign of two runs": of_two_runs(-1),
    "two runs 1,000 times": of_two_runs(1e3),
    "rows shuffled": lambda g, j, random: random.permutation(g),
}


def sample(simulator: Simulator, rows: int, random: Random) -> tuple[Runs, Runs]:
    """Runs with gradients by central differences, and runs to test on."""
    runs, test = (
        simulator.run(random.random((k, len(simulator.box))), random) for k in (rows, 500)
    )
    steps = np.diag(1e-6 * np.ptp(simulator.box, axis=1))
    rises = [simulator.formula(*(runs.x + h).T) - simulator.formula(*(runs.x - h).T) for h in steps]
    return replace(runs, gradients=np.transpose(rises) / (2 * steps.diagonal())), test


def spoilt(runs: Runs, fault: Fault, random: Random) -> Runs:
    steepest = np.argmax(np.abs(runs.known_gradients).mean(axis=0) * np.ptp(runs.x, axis=0))
    return replace(runs, gradients=fault(runs.known_gradients, int(steepest), random))


def measure(model: Emulator, test: Runs) -> list[float]:
    """The error and the CRPS over the output's std, and what two stds and the 50% interval hold."""
    found = model.predict(test.x, level=0.5)
    std = np.maximum(found.std, 1e-100)
    z = np.clip((test.y - found.mean) / std, -1e6, 1e6)
    crps = (test.y - found.mean) * (2 * norm.cdf(z) - 1) + std * (2 * norm.pdf(z) - np.pi**-0.5)
    error, is_inside = np.sqrt(np.mean((test.y - found.mean) ** 2)), np.abs(z) <= 2
    half = np.mean((found.lower <= test.y) & (test.y <= found.upper))
    return [*np.maximum([error, crps.mean()] / test.y.std(), 1e-6), is_inside.mean(), half]


def compare(faults: dict[str, Fault], names: list[str]) -> None:
    """Errors are over those of a fit to the values alone."""
    print("| Gradients | Error | CRPS | Worst | Coverage | Under 88% | 50% interval | Warned | s |")
    print("|---" * 9 + "|")
    problems = [sample(SIMULATORS[k], RUNS[k], np.random.default_rng(0)) for k in names]
    plain = np.array([measure(fit_model(replace(a, gradients=None)), b) for a, b in problems])
    for label, fault in faults.items():
        results = []
        for runs, test in problems:
            start = time.process_time()
            model = fit_model(spoilt(runs, fault, np.random.default_rng(1)))
            warned = any(each.code == "contradicted_gradients" for each in model.warnings)
            results.append([*measure(model, test), warned, time.process_time() - start])
        error, crps, coverage, half, warnings, seconds = np.transpose(results)
        error, crps = error / plain[:, 0], crps / plain[:, 1]
        print(
            f"| {label} | {gmean(error):.2f} | {gmean(crps):.2f} "
            f"| {error.max():.1f} ({names[error.argmax()]}) | {coverage.mean():.1%} "
            f"| {np.mean(coverage < 0.88):.0%} | {half.mean():.0%} | {warnings.mean():.0%} "
            f"| {gmean(seconds):.1f} |",
            flush=True,
        )


def size() -> None:
    runs, test = sample(Simulator(UNIT * 16, ridges), 200, np.random.default_rng(0))
    start = time.process_time()
    model = fit_model(runs)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    error, _, coverage, _ = measure(model, test)
    print(f"200 runs of 16 inputs: {seconds:.0f} s, {peak / 2**20:.1f} GB, ", end="")
    print(f"an error of {error:.2g} of the output's std, and a coverage of {coverage:.1%}")


PARTS: dict[str, Callable[[], None]] = {
    "accuracy": lambda: compare(HARMLESS, list(RUNS)),
    "faults": lambda: compare(FAULTS, list(RUNS)[::2]),
    "size": size,
}

if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
