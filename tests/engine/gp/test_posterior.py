"""With its hyperparameters fixed, the model against scikit-learn, closed forms and refits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import lognorm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.gp.kernels import KERNELS

SCALES = (0.4, 0.7, 1.1)
FIXED = FitOptions(
    kernel="matern52",
    trend="zero",
    output_transform="none",
    input_transform="none",
    noise="none",
    variance=2.0,
    length_scales=SCALES,
    nugget=1e-4,
    calibrate=False,
)


def along(column):
    """scikit-learn's Matern 5/2 of one input alone."""
    return Matern(np.where(np.arange(3) == column, SCALES, 1e30), nu=2.5)


def floored(column):
    return ConstantKernel(0.8) + ConstantKernel(0.2) * along(column)


THEIRS = {
    "squared_exponential": RBF(SCALES),
    "matern52": Matern(SCALES, nu=2.5),
    "matern32": Matern(SCALES, nu=1.5),
    "matern52_product": along(0) * along(1) * along(2),
    "matern52_anova": floored(0) * floored(1) * floored(2),
}


def sample(count=30):
    x = np.random.default_rng(count).uniform(size=(count, 3))
    return Runs(x, np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + 2)


def oracle(kernel, runs, alpha=1e-4):
    return GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None).fit(runs.x, runs.y)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("count", [30, 320])  # the larger crosses every block size
def test_mean_std_covariance_and_likelihood_agree_with_scikit_learn(kernel, count):
    runs, x = sample(count), sample(600).x * 1.2
    model = fit_model(runs, replace(FIXED, kernel=kernel))
    theirs = oracle(ConstantKernel(2.0) * THEIRS[kernel], runs)
    mean, covariance = theirs.predict(x, return_cov=True)
    predicted = model.predict(x)
    np.testing.assert_allclose(predicted.mean, mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose(model.mean(x), mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose(predicted.std, np.sqrt(np.diag(covariance)), rtol=0, atol=1e-8)
    np.testing.assert_allclose(model.covariance(x), covariance, rtol=0, atol=1e-8)
    likelihood = -model.components[0].neg_log_likelihood
    assert likelihood == pytest.approx(theirs.log_marginal_likelihood_value_, rel=1e-8)


def test_the_fitted_optimum_is_scikit_learns():
    runs = sample()
    ours = fit_model(runs, replace(FIXED, variance=None, length_scales=None)).components[0]
    kernel = ConstantKernel() * Matern(np.ones(3), nu=2.5)
    theirs = GaussianProcessRegressor(kernel, alpha=1e-4).fit(runs.x, runs.y)
    assert -ours.neg_log_likelihood == pytest.approx(
        theirs.log_marginal_likelihood_value_, abs=1e-5
    )
    scales = theirs.kernel_.k2.length_scale
    assert ours.hyperparameters.length_scales == pytest.approx(scales, rel=1e-3)


def test_a_linear_trend_is_the_limit_of_a_vague_linear_kernel():
    runs, x = sample(), sample(7).x * 3
    predicted = fit_model(runs, replace(FIXED, trend="linear")).predict(x)
    kernel = ConstantKernel(2.0) * THEIRS["matern52"] + ConstantKernel(1e6) * DotProduct()
    mean, std = oracle(kernel, runs).predict(x, return_std=True)
    assert predicted.mean == pytest.approx(mean, rel=1e-4)
    assert predicted.std == pytest.approx(std, rel=1e-4)


def test_the_trends_uncertainty_is_counted():
    runs = Runs(100.0 * np.arange(5)[:, None], np.array([1.0, 3, 2, 5, 4]))
    options = replace(FIXED, kernel="squared_exponential", trend="constant", variance=1.0)
    model = fit_model(runs, replace(options, length_scales=(1.0,), nugget=None))
    half_correlated, far = np.sqrt(2 * np.log(2)), 5000
    assert model.predict(np.array([[half_correlated], [far]])).std ** 2 == pytest.approx([0.8, 1.2])


def test_noise_is_in_the_std_and_the_nugget_is_not():
    runs, x = sample(), sample(7).x
    model = fit_model(runs, replace(FIXED, noise=0.1))
    _, std = oracle(ConstantKernel(2.0) * THEIRS["matern52"], runs, 0.0101).predict(x, True)
    assert model.predict(x, include_noise=False).std == pytest.approx(std, rel=1e-8)
    assert model.predict(x).std == pytest.approx(np.hypot(std, 0.1), rel=1e-8)


@pytest.mark.parametrize("sign", [1, -1])
def test_under_a_log_the_prediction_is_log_normal(sign):
    runs, x = sample(), sample(7).x * 1.2
    logs = replace(runs, y=np.log(runs.y))
    model = fit_model(replace(runs, y=sign * runs.y), replace(FIXED, output_transform="log"))
    mean, covariance = oracle(ConstantKernel(2.0) * THEIRS["matern52"], logs).predict(
        x, False, True
    )
    expected = lognorm(np.sqrt(np.diag(covariance)), scale=np.exp(mean))
    predicted = model.predict(x, level=0.9)
    assert sign * predicted.mean == pytest.approx(expected.mean(), rel=1e-8)
    assert predicted.std == pytest.approx(expected.std(), rel=1e-7)
    interval = sign * np.array([predicted.lower, predicted.upper])[::sign]
    np.testing.assert_allclose(interval, expected.interval(0.9), rtol=1e-8)
    products = np.outer(expected.mean(), expected.mean())
    np.testing.assert_allclose(model.covariance(x), products * np.expm1(covariance), atol=1e-6)


def test_a_blend_has_the_moments_of_its_own_sample_paths():
    runs, x = sample(12), sample(5).x
    options = [FIXED, replace(FIXED, output_transform="log", variance=0.3, trend="constant")]
    first, second = (fit_model(runs, each) for each in options)
    parts = replace(first.components[0], weight=0.7), replace(second.components[0], weight=0.3)
    blend = replace(first, components=parts)
    paths = blend.paths(x, 200_000, seed=0)
    assert blend.predict(x).mean == pytest.approx(paths.mean(axis=0), abs=0.01)
    assert blend.predict(x).std == pytest.approx(paths.std(axis=0), rel=0.02)
    np.testing.assert_allclose(blend.covariance(x), np.cov(paths.T), atol=0.015)


def test_leave_one_out_equals_real_refits_with_repeats_held_out_together():
    x = sample(13).x[[*range(13), 2, 7]]
    y = x @ [1, 2, 3] + np.random.default_rng(0).normal(0, 0.1, 15)
    model = fit_model(Runs(x, y), replace(FIXED, trend="linear", noise=0.1))
    runs, held_out = model.runs, model.leave_one_out()
    for row, point in enumerate(runs.x):
        refit = condition(model, runs.take((runs.x != point).any(axis=1))).predict(point[None])
        assert held_out.mean[row] == pytest.approx(refit.mean[0], rel=1e-8)
        assert held_out.std[row] == pytest.approx(refit.std[0], rel=1e-8)
