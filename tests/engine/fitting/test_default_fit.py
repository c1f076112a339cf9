"""The default fit against scikit-learn's, and its intervals with few rows."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model

FUNCTIONS = {
    "power law": lambda x: (1 + x[:, 0]) ** 3 * np.sqrt(0.2 + x[:, 1]) / (1 + 3 * x[:, 2]),
    "sum of effects": lambda x: np.sin(6 * x[:, 0]) + abs(x[:, 1] - 0.4) ** 1.5 + x[:, 2] ** 2,
    "corner peak": lambda x: (1 + x @ [2, 1, 0.5]) ** -4.0,
    "oscillation": lambda x: np.cos(1 + x @ [3, 2, 1]),
    "saturation": lambda x: np.tanh(3 * x[:, 0] - 2 * x[:, 1]) * (1 + x[:, 2]),
}
TEST = np.random.default_rng(99).uniform(size=(400, 3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_default_has_under_half_of_scikit_learns_error():
    x, ratios = np.random.default_rng(0).uniform(size=(50, 3)), []
    for function in FUNCTIONS.values():
        kernel = ConstantKernel() * Matern(np.ones(3), nu=2.5)
        theirs = (
            GaussianProcessRegressor(kernel, normalize_y=True).fit(x, function(x)).predict(TEST)
        )
        ours = fit_model(Runs(x, function(x))).mean(TEST)
        ratios.append(
            np.linalg.norm(ours - function(TEST)) / np.linalg.norm(theirs - function(TEST))
        )
    assert np.exp(np.mean(np.log(ratios))) < 0.45


@pytest.mark.parametrize("rows", [10, 20, 40])
def test_intervals_cover_with_few_rows(rows):
    coverages = []
    for seed in range(4):
        x = np.random.default_rng([seed, rows]).uniform(size=(rows, 3))
        for function in FUNCTIONS.values():
            predicted, truth = fit_model(Runs(x, function(x))).predict(TEST), function(TEST)
            coverages.append(np.mean((predicted.lower < truth) & (truth < predicted.upper)))
    assert 0.92 < np.mean(coverages) < 0.995


@pytest.mark.parametrize("seed", range(8))
def test_a_polynomial_is_not_lost_to_transforms_that_only_a_matern_needs(seed):
    random = np.random.default_rng(seed)
    x = np.column_stack([random.uniform(1, 10, 320), random.normal(2, 1, 320)])
    y = x[:, 0] ** 2 + x[:, 1] ** 3
    assert np.std(fit_model(Runs(x[:20], y[:20])).mean(x) - y) < 5e-3 * np.std(y)
