"""`gpserve.fit` beside scikit-learn's GaussianProcessRegressor: python benchmarks/local.py

scikit-learn has a Matern 5/2 kernel with a length scale for each input, and one start.
"""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
from functions import sample
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import seconds

import gpserve

SCRIPT = "import numpy as np; x = np.random.default_rng(0).random((40, 3)); y = np.sin(x).sum(1); "
OURS = "import gpserve; gpserve.fit(x, y).predict(x)"
THEIRS = (
    "from sklearn.gaussian_process import GaussianProcessRegressor as G; "
    "G().fit(x, y).predict(x, return_std=True)"
)


def report(work: str, ours: float, theirs: float) -> None:
    print(f"{work}: {ours:.3g}, {ours / theirs:.2f} times scikit-learn's {theirs:.3g}", flush=True)


def first_fit() -> None:
    commands = ([sys.executable, "-W", "ignore", "-c", SCRIPT + each] for each in (OURS, THEIRS))
    timings = (seconds(partial(subprocess.check_call, each), 3) for each in commands)
    report("a script that fits 40 rows, s", *timings)


def fit_and_predict(rows: int) -> None:
    (x, y), (points, truth) = sample("Borehole", rows, 0), sample("Borehole", 10_000, 1)
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5)
    peer = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    model = gpserve.fit(x, y)
    fits = partial(gpserve.fit, x, y), partial(peer.fit, x, y)
    report(f"fit {rows} rows, s", *(seconds(each, 2) for each in fits))
    errors = (model.predict(points).mean[:, 0] - truth, peer.predict(points) - truth)
    report("  RMSE", *(np.sqrt(np.mean(each**2)) for each in errors))
    scaler, process = peer
    for count, repeats in ((1, 200), (10_000, 3)):
        ours = partial(model.predict, points[:count])
        theirs = partial(process.predict, scaler.transform(points[:count]), return_std=True)
        timings = (1e3 * seconds(each, repeats) for each in (ours, theirs))
        report(f"  mean and std at {count:,}, ms", *timings)


def many_outputs() -> None:
    x, y = sample("Borehole", 150, 0)
    fit = partial(
        gpserve.fit, x, np.column_stack([y * x[:, 0] ** k for k in np.linspace(0, 1, 16)])
    )
    with threadpool_limits(1):
        alone = seconds(fit, 1)
    print(f"16 outputs of 150 rows: {seconds(fit, 1):.3g} s, and {alone:.3g} s on one core")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn's, on its optimiser
    first_fit()
    for count in (80, 400):
        fit_and_predict(count)
    many_outputs()
