"""The engine's speed as ratios to peers in the same run: python benchmarks/speed.py [PART ...]

Parts: likelihood, small, medium and predict by default; wide takes minutes.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpserve.jobs.processes import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before NumPy, to set up OpenBLAS as a worker has it

import numpy as np
import peers
from functions import sample
from scipy.linalg import lapack
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from threadpoolctl import threadpool_limits
from timing import seconds

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.kernels import MATERN52

SMALL = ["Franke1", "Ishigami", "OTLCircuit", "Piston", "Borehole", "RobotArm", "WingWeight"]


def report(work: str, ours: float, theirs: float, peer: str) -> None:
    print(f"{work}: {ours:.3g} s, {ours / theirs:.2f} times {peer} ({theirs:.3g} s)", flush=True)


def likelihood() -> None:
    problem = Problem(Runs(*sample("Borehole", 2000, 0)), FitOptions())
    objective = problem.likelihood(Form(MATERN52, "constant", noisy=True), np.arange(2000), [])
    points = problem.inputs.rising
    matrix = MATERN52.cross(points, points) + 1e-3 * np.eye(2000)

    def invert(copy: np.ndarray) -> None:
        lower, _ = lapack.dpotrf(copy.T, lower=True, overwrite_a=True, clean=False)
        lapack.dpotri(lower, lower=True, overwrite_c=True)

    floor = min(seconds(partial(invert, matrix.copy()), 1) for _ in range(9))
    ours = seconds(lambda: objective.at(problem.start(MATERN52).array).expand(), 9)
    report("likelihood, gradient and Hessian, 2,000 rows", ours, floor, "dpotrf + dpotri")


def small() -> None:
    ratios = []
    for name in SMALL:
        data = sample(name, 100, 0)
        ours, theirs = (
            seconds(partial(fit, *data), 3) for fit in (peers.gpserve, peers.scikit_learn)
        )
        report(f"default fit, {name}, 100 rows", ours, theirs, "scikit-learn")
        ratios.append(ours / theirs)
    print(f"geometric mean of these ratios: {gmean(ratios):.2f}")


def timed_borehole(fit: Callable[..., peers.Predictor], rows: int) -> tuple[float, float, float]:
    """Seconds to fit, the error over the output's std, and the coverage of two stds."""
    data, (x, y), start = (
        sample("Borehole", rows, 0),
        sample("Borehole", 500, 1),
        time.perf_counter(),
    )
    predict = fit(*data)
    took = time.perf_counter() - start
    mean, std = predict(x)
    return took, np.sqrt(np.mean((mean - y) ** 2)) / y.std(), np.mean(abs(mean - y) < 2 * std)


def medium() -> None:
    fits = (peers.gpserve, peers.libkriging)
    ours, theirs = (min(timed_borehole(fit, 1000) for _ in range(3)) for fit in fits)
    report("default fit, borehole, 1,000 rows", ours[0], theirs[0], "libKriging")
    print(
        f"its error: {ours[1]:.2g}, {ours[1] / theirs[1]:.2g} times libKriging's ({theirs[1]:.2g})"
    )


def predict() -> None:
    options = FitOptions("matern52", "zero", "none", "none", "none", variance=1.0, nugget=1e-6)
    for rows, inputs in [(80, 3), (1000, 8)]:
        random = np.random.default_rng(0)
        x, points = random.uniform(size=(rows, inputs)), random.uniform(size=(20_000, inputs))
        y = np.sin(x.sum(axis=1))
        model = fit_model(Runs(x, y), replace(options, length_scales=(1.0,) * inputs))
        kernel = ConstantKernel() * Matern(np.ones(inputs), nu=2.5)
        peer = GaussianProcessRegressor(kernel, alpha=1e-6, optimizer=None).fit(x, y)
        repeats = 4000 // rows
        ours = seconds(partial(model.predict, points), repeats)
        theirs = seconds(partial(peer.predict, points, return_std=True), repeats)
        report(f"mean and std at 20,000 points, {rows:,} rows", ours, theirs, "scikit-learn")


def wide() -> None:
    """The shape of a climate ensemble: many inputs, few of which matter to any one output."""
    random = np.random.default_rng(0)
    x, start = random.uniform(size=(900, 33)), time.perf_counter()
    for _ in range(21):
        first, second = ((x - 0.5) @ (random.normal(size=(33, 2)) ** 3 / 8)).T
        fit_model(Runs(x, np.exp(first) + np.sin(2 * second) + 0.02 * random.normal(size=900)))
    print(f"default fit, 900 rows, 33 inputs, 21 outputs: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (likelihood, small, medium, predict, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:4])
    parser.add_argument("--threads", type=int, default=1, help="for us and for the peers alike")
    arguments = parser.parse_args()
    with threadpool_limits(arguments.threads):
        for part in arguments.parts:
            parts[part]()
