"""Default fits to very many runs.

    python benchmarks/large.py [peer] [sizes] [million] [--threads N]

peer     accuracy and time beside GPBoost, on the same threads
sizes    error and coverage to either side of each size at which the method changes
million  a million rows through the service, then every operation on that fit (--rows N)
"""

import argparse
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from gpserve.jobs.processes import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before NumPy, to set up OpenBLAS as a worker has it

import numpy as np
import psutil
from functions import sample
from load import serving
from scipy.stats import norm
from simulators import KINDS
from threadpoolctl import threadpool_limits

from gpserve import Client
from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model

TESTS = 4_000
# A function, its rows, and its noise over its std.
PEER_PROBLEMS = [
    ("Piston", 30_000, 0.0),
    ("OTLCircuit", 100_000, 0.1),
    ("DampedOscillator", 50_000, 0.0),
]
SIZES = (1_000, 1_001, 2_000, 2_001, 4_000, 4_001, 10_000, 30_000)
FIGURES = [
    "sample-paths",
    "likelihood",
    "predictions",
    "cross-sections",
    "uncertainty-map",
    "suggestions",
]


def problem(name: str, rows: int, noise: float) -> tuple[Floats, Floats, Floats, Floats]:
    x, y = sample(name, rows + TESTS, seed=0)
    y = y + noise * y.std() * np.random.default_rng(0).normal(size=len(y))
    return x[TESTS:], y[TESTS:], x[:TESTS], y[:TESTS]


def ours(x: Floats, y: Floats, points: Floats, threads: int) -> tuple[Floats, Floats]:
    predicted = fit_model(Runs(x, y)).predict(points)
    return predicted.mean, predicted.std


def gpboost(x: Floats, y: Floats, points: Floats, threads: int) -> tuple[Floats, Floats]:
    """Vecchia's approximation, fitted on 5,000 rows; 140 neighbours among all of them predict."""
    from gpboost import GPModel

    x, points = [(each - x.mean(axis=0)) / x.std(axis=0) for each in (x, points)]
    z = (y - y.mean()) / y.std()
    model = partial(
        GPModel,
        cov_function="matern_ard",
        cov_fct_shape=2.5,
        gp_approx="vecchia",
        num_parallel_threads=threads,
    )
    tuned = model(gp_coords=x[:5_000])
    tuned.fit(y=z[:5_000])
    whole = model(gp_coords=x)
    whole.set_prediction_data(num_neighbors_pred=140)
    parameters = np.ravel(tuned.get_cov_pars(format_pandas=False))
    found = whole.predict(y=z, gp_coords_pred=points, cov_pars=parameters, predict_var=True)
    return y.mean() + y.std() * found["mu"], y.std() * np.sqrt(found["var"])


def marks(truth: Floats, mean: Floats, std: Floats) -> tuple[float, float, float]:
    """The error and the CRPS over the output's std, and the coverage of two stds."""
    z = (truth - mean) / std
    crps = np.mean(std * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5))
    return np.sqrt(np.mean((z * std) ** 2)) / truth.std(), crps / truth.std(), np.mean(abs(z) < 2)


def peer(arguments: argparse.Namespace) -> None:
    for name, rows, noise in PEER_PROBLEMS:
        x, y, points, truth = problem(name, rows, noise)
        for method in (ours, gpboost):
            start = time.perf_counter()
            error, score, coverage = marks(truth, *method(x, y, points, arguments.threads))
            print(
                f"{name:17}{rows:8,} {method.__name__:8} error {error:.3g}, CRPS {score:.3g}, "
                f"coverage {coverage:.1%}, {time.perf_counter() - start:.0f} s",
                flush=True,
            )


def sizes(arguments: argparse.Namespace) -> None:
    """Each size takes the first rows of one design."""
    kink, random = KINDS["kink"]["three spots"], np.random.default_rng(0)
    kinked = kink.run(random.random((SIZES[-1] + TESTS, len(kink.box))), random)
    problems = {
        "Piston": problem("Piston", SIZES[-1], 0.0),
        "RobotArm": problem("RobotArm", SIZES[-1], 0.0),
        "noisy OTLCircuit": problem("OTLCircuit", SIZES[-1], 0.1),
        "three spots": (kinked.x[TESTS:], kinked.y[TESTS:], kinked.x[:TESTS], kinked.y[:TESTS]),
    }
    for name, (x, y, points, truth) in problems.items():
        for rows in SIZES:
            start = time.perf_counter()
            error, _, coverage = marks(truth, *ours(x[:rows], y[:rows], points, arguments.threads))
            took = time.perf_counter() - start
            print(f"{name:17}{rows:7,} {error:9.3g} {coverage:6.1%} {took:5.1f} s", flush=True)


@contextmanager
def watching_memory(server: psutil.Process) -> Iterator[list[int]]:
    """Samples of the memory of a server and its children, with shared pages counted once."""
    samples, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                family = [server, *server.children(recursive=True)]
                samples.append(sum(each.memory_full_info().pss for each in family))

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


def million(arguments: argparse.Namespace) -> None:
    x, y, points, truth = problem("RobotArm", arguments.rows, 0.0)
    with (
        serving("gpserve", "serve") as server,
        Client(server.url) as client,
        watching_memory(server.process) as memory,
    ):

        def timed(what: str, call: Callable[..., object], *values: object, **options: object):
            start, first = time.perf_counter(), len(memory) - 1
            found = call("arm", *values, **options)
            took, peak = time.perf_counter() - start, max(memory[first:]) / 1e9
            print(f"{what:26}{took:8.2f} s{peak:5.1f} GB", flush=True)
            return found

        client.create("arm", [f"x{j}" for j in range(x.shape[1])], ["y"])
        timed("upload", client.add, x, y)
        timed("fit", client.fit)
        timed("first prediction", client.predict, points[:1])
        latencies = []
        for point in points[:200]:
            start = time.perf_counter()
            client.predict("arm", point[None])
            latencies.append(time.perf_counter() - start)
        print(f"one point: {1e3 * np.median(latencies):.1f} ms at the median")
        found = timed(f"{TESTS:,} points", client.predict, points)["y"]
        print(
            "error {:.3g}, CRPS {:.3g}, coverage {:.1%}".format(
                *marks(truth, found.mean, found.std)
            )
        )
        timed("validation", client.validation)
        timed("statistics", client.statistics)
        timed("with a probability", client.statistics, threshold=float(np.quantile(y, 0.999)))
        timed("sensitivity", client.sensitivity)
        for strategy in ("ivar", "minimise"):
            timed(f"5 suggestions, {strategy}", client.suggest, 5, strategy=strategy)
        for figure in FIGURES:
            timed(figure, client.figure, figure)
        timed("learning curve", client.learning_curve)
        timed("export", client.export_archive, server.folder / "arm.zip")
        timed("import", lambda _: client.import_archive(server.folder / "arm.zip", name="copy"))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (peer, sizes, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--threads", type=int, default=2, help="for us and for the peer alike")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with threadpool_limits(arguments.threads):
        for part in arguments.parts:
            parts[part](arguments)
