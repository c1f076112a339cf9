"""Fields beside principal components and scikit-learn: python benchmarks/fields.py [part...]

The parts are accuracy, fidelities and size. The constants of the fit were set on seeds 0 and 1 of
these simulators, and this draws its runs with another.
"""

import resource
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from field_simulators import SIMULATORS, plume
from scipy.stats import gmean, norm
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.fields.fit import fit_field

SEED = 2
TESTS = 150
RATIO_FLOOR = 0.1  # so that no one simulator carries a mean
PEER_COMPONENTS = 15


def design(inputs: int, *counts: int) -> list[Floats]:
    random = np.random.default_rng([SEED, counts[0], inputs])
    return [random.random((count, inputs)) for count in counts]


def scikit_learn(x: Floats, y: Floats, points: Floats, *, smooth: bool) -> tuple[Floats, Floats]:
    """A process for each principal component, with what those leave out added to the variance."""
    pca = PCA(min(PEER_COMPONENTS, len(x) - 1, y.shape[1])).fit(y)
    scores, scales = pca.transform(y), np.ones(x.shape[1])
    kernel = ConstantKernel() * (RBF(scales) if smooth else Matern(scales, nu=2.5))
    model = GaussianProcessRegressor(kernel + WhiteKernel(1e-3, (1e-10, 1)), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):
        each = [model.fit(x, score).predict(points, return_std=True) for score in scores.T]
    means, stds = np.transpose(each, (1, 2, 0))
    left_out = np.mean((y - pca.inverse_transform(scores)) ** 2, axis=0)
    return pca.inverse_transform(means), np.sqrt(stds**2 @ pca.components_**2 + left_out)


def measure(y: Floats, mean: Floats, std: Floats) -> tuple[float, float, float]:
    """The error and the CRPS over the field's std, and the coverage of two stds."""
    std, spread = np.maximum(std, 1e-100), np.sqrt(y.var(axis=0).mean())
    z = np.clip((y - mean) / std, -1e6, 1e6)
    crps = (y - mean) * (2 * norm.cdf(z) - 1) + std * (2 * norm.pdf(z) - np.pi**-0.5)
    return np.sqrt(np.mean((y - mean) ** 2)) / spread, crps.mean() / spread, np.mean(abs(z) <= 2)


def timed(work: Callable[..., Any], *arguments: object, **more: object) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **more), time.process_time() - start


def accuracy() -> None:
    print(
        "| Simulator | Runs | Error | Over peer | CRPS over peer | 2 std | 50% | Seconds | Peer's |"
    )
    print("|---" * 9 + "|")
    rows = []
    for simulator, (inputs, *counts) in SIMULATORS.items():
        for count in counts:
            x, points = design(inputs, count, TESTS)
            y, truth = simulator(x), simulator(points)
            field, seconds = timed(fit_field, FieldRuns(x, y))
            found = field.predict(points, level=0.5)
            error, crps, coverage = measure(truth, found.mean, found.std)
            half = np.mean((found.lower <= truth) & (truth <= found.upper))
            peers = [timed(scikit_learn, x, y, points, smooth=each) for each in (False, True)]
            theirs = np.array([[*measure(truth, *each), took] for each, took in peers])
            ratios = np.array([error, crps]) / theirs[:, :2].min(axis=0)
            rows.append([*ratios, coverage, half, seconds, theirs[theirs[:, 0].argmin(), 3]])
            cells = " | ".join(f"{each:.2f}" for each in rows[-1])
            print(f"| {simulator.__name__} | {count} | {error:.1e} | {cells} |", flush=True)
    table = np.array(rows)
    means = [*gmean(np.maximum(table[:, :2], RATIO_FLOOR)), *table[:, 2:4].mean(axis=0)]
    cells = " | ".join(f"{each:.3f}" for each in (*means, *gmean(table[:, 4:])))
    print(f"| all | | | {cells} |")
    print(f"The worst error is {table[:, 0].max():.2f} of the peer's.", end=" ")
    print(f"The least coverage is {table[:, 2].min():.1%}.")


def fidelities() -> None:
    """The cheap model has each input a little off, and a gain that drifts along the field."""
    print(
        "| Simulator | Dear runs | Error | Over the dear runs alone | 2 std | If cheap is useless |"
    )
    print("|---" * 6 + "|")
    for simulator, (inputs, _, many) in list(SIMULATORS.items())[::3]:
        for few in (4, 12):
            x, cheap_x, points, other = design(inputs, few, many, TESTS, many)
            y, truth, cheap = simulator(x), simulator(points), simulator(0.03 + 0.92 * cheap_x)
            cheap *= np.linspace(0.95, 1.05, y.shape[1])
            marks = []
            for lower in ([], [cheap], [simulator(other)]):
                runs = FieldRuns(x, y, cheaper=tuple(_cheap(cheap_x, each) for each in lower))
                found = fit_field(runs).predict(points)
                marks.append(measure(truth, found.mean, found.std))
            (alone, *_), (error, _, coverage), (misled, *_) = marks
            print(
                f"| {simulator.__name__} | {few} | {error:.1e} | {error / alone:.2f} "
                f"| {coverage:.2f} | {misled / alone:.2f} |",
                flush=True,
            )


def _cheap(x: Floats, y: Floats) -> FieldRuns:
    return FieldRuns(x, y, ids=1_000 + np.arange(len(x)))


def size() -> None:
    print("| 500 runs of | Error | 2 std | Fit, s | One prediction, ms | Peak memory, MB |")
    print("|---" * 6 + "|")
    places, terms = np.linspace(0, 1, 20_000), np.arange(1, 301)
    turns = np.random.default_rng(0).normal(size=(8, 300)) * terms**0.2 / 2
    large: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
        "a moving plume, 141 by 141": (4, lambda u: plume(u, 141)),
        "300 modes in 20,000 values": (
            8,
            lambda u: np.sin(u @ turns + terms) / terms @ np.sin(np.pi * terms[:, None] * places),
        ),
    }
    for name, (inputs, simulator) in large.items():
        x, points = design(inputs, 500, 50)
        field, seconds = timed(fit_field, FieldRuns(x, simulator(x)))
        found = field.predict(points)
        error, _, coverage = measure(simulator(points), found.mean, found.std)
        each = np.median([timed(field.predict, point[None])[1] for point in points])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(
            f"| {name} | {error:.1e} | {coverage:.2f} | {seconds:.0f} "
            f"| {1e3 * each:.1f} | {peak:.0f} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in (accuracy, fidelities, size):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
