"""Every gradient against central differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.kernels import KERNELS

TRENDS = ["zero", "constant", "linear"]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    kernel=st.sampled_from(list(KERNELS)),
    trend=st.sampled_from(TRENDS),
    rows=st.sampled_from([8, 25, 170]),
    inputs=st.integers(1, 4),
    known_noise=st.booleans(),
)
def test_the_likelihoods_gradient(seed, kernel, trend, rows, inputs, known_noise):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, inputs))
    runs = Runs(x, np.sin(x).sum(axis=1), random.uniform(0, 0.2, rows) if known_noise else None)
    problem = Problem(runs, FitOptions())
    likelihood = problem.likelihood(Form(KERNELS[kernel], trend, noisy=True), np.arange(rows), [])
    at = problem.start(KERNELS[kernel]).array + random.normal(0, 0.7, 2 * inputs + 3)
    steps = 1e-5 * np.eye(len(at))
    rises = [likelihood.at(at + step).value - likelihood.at(at - step).value for step in steps]
    gradient = likelihood.at(at).expand().gradient
    np.testing.assert_allclose(gradient, np.array(rises) / 2e-5, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kernel", [*KERNELS, "auto"])
@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("transform", ["none", "log", "auto"])
def test_the_served_means_gradient_in_awkward_units(kernel, trend, transform):
    random, ranges = np.random.default_rng(3), np.array([1e-3, 1e4])
    unit = random.uniform(0.02, 1, size=(20, 2))
    y = 1e5 * np.exp(0.5 * np.sin(7 * unit[:, 0]) * np.cos(3 * unit[:, 1]))
    options = FitOptions(kernel, trend, transform, transform, restarts=0)
    model = fit_model(Runs(unit * ranges, y), options)
    x = random.uniform(0.05, 1.3, size=(6, 2)) * ranges
    rises = [model.mean(x + step) - model.mean(x - step) for step in np.diag(1e-5 * ranges)]
    expected = np.transpose(rises) / 2e-5
    np.testing.assert_allclose(model.gradient(x) * ranges, expected, rtol=1e-4, atol=5)
    np.testing.assert_allclose(model.mean(x), model.predict(x).mean, rtol=1e-9)
