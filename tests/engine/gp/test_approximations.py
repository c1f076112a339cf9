"""Kriging from neighbours, and inducing points, against the formulas that they stand for."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gpserve_engine.fitting.large.metric import Clusters, Metric
from gpserve_engine.gp import inducing
from gpserve_engine.gp.kernels import MATERN52, MATERN52_ANOVA, SQUARED_EXPONENTIAL
from gpserve_engine.gp.posterior import Posterior
from gpserve_engine.models.detail import Detail, DetailProcess
from harness.studies import points

X = 3 * points(300, 2)
Z = np.sin(3 * X[:, 0]) * X[:, 1]
PEER = Matern(nu=2.5)


def detail(x, z, white):
    return Detail(DetailProcess(MATERN52, np.eye(2), 1.0, white), x, z, np.zeros(len(z)))


def test_neighbours_give_the_exact_process_if_all_that_matter_are_untapered():
    far = np.vstack([X[:30], 1e3 + X[30:41]])
    found = detail(far, Z[:41], 0.01).at(X[100:120], 40)
    peer = GaussianProcessRegressor(PEER, alpha=0.01, optimizer=None).fit(X[:30], Z[:30])
    mean, std = peer.predict(X[100:120], return_std=True)
    assert found.mean == pytest.approx(mean, abs=1e-7)
    assert found.variance == pytest.approx(std**2, abs=1e-7)


def test_the_variance_is_that_of_the_error_under_the_taper():
    """The mean is linear in the values, so its weights give its error in closed form."""
    point, x = np.array([[1.4, 1.6]]), X[:40]
    weights = np.array([detail(x, each, 0.01).at(point, 12).mean[0] for each in np.eye(40)])
    error = (
        1 - 2 * weights @ PEER(x, point)[:, 0] + weights @ (PEER(x) + 0.01 * np.eye(40)) @ weights
    )
    assert np.count_nonzero(weights) == 12
    assert detail(x, Z[:40], 0.01).at(point, 12).variance[0] == pytest.approx(error, rel=1e-6)


def test_nothing_jumps_as_the_neighbours_change():
    rough = detail(X, np.random.default_rng(0).normal(size=300), 0.1)

    def largest_steps(count):
        found = rough.at(np.linspace([1, 1], [1.5, 1.3], count), 8)
        return np.abs(np.diff([found.mean, found.variance, found.misfit])).max(axis=1)

    assert np.all(largest_steps(20_000) < largest_steps(2_000) / 5)


def test_inducing_points_give_the_projected_process():
    noise, some = np.linspace(0.01, 0.1, 300), X[:25]
    prior = Posterior.unconditioned(MATERN52, "constant", some, noise[:25])
    fitted, precision = inducing.project(prior, X, 100 + Z, noise)

    def low_rank(a, b):
        return PEER(a, some) @ np.linalg.solve(PEER(some), PEER(some, b))

    solve, ones = np.linalg.inv(low_rank(X, X) + np.diag(noise)), np.ones(300)
    level, asked = ones @ solve @ Z / (ones @ solve @ ones), 3 * points(20, 2)
    expected = 100 + level + low_rank(asked, X) @ solve @ (Z - level)
    assert fitted.mean(asked) == pytest.approx(expected, abs=1e-7)
    assert precision.sum() == pytest.approx(np.sum(1 / noise))


def test_pivots_stop_once_every_row_is_explained():
    chosen, _ = inducing.pivots(MATERN52, X, 300, 1e-3)
    peer = GaussianProcessRegressor(PEER, optimizer=None).fit(X[chosen], Z[chosen])
    assert len(chosen) < 150
    assert (
        np.delete(peer.predict(X, return_std=True, return_cov=False)[1], chosen).max() ** 2 < 1e-3
    )


@pytest.mark.parametrize("kernel", [SQUARED_EXPONENTIAL, MATERN52_ANOVA], ids=lambda k: k.name)
@pytest.mark.parametrize("known", [0.0, 0.002])
def test_clusters_recover_the_process_that_made_them(kernel, known):
    random, axes = np.random.default_rng(0), np.array([[2.0, 0.3], [-1.5, 0.8]])
    x = 2 * random.random((20, 60, 2))
    covariances = [
        4 * (kernel.cross(u, u) + 1e-3 * np.eye(60)) + known * np.eye(60) for u in x @ axes
    ]
    z = np.array([random.multivariate_normal(np.zeros(60), each) for each in covariances])
    clusters = Clusters(x, z, np.full(z.shape, known), has_level=False)
    found = clusters.fit(clusters.fit(Metric(kernel, np.eye(2), 1.0, 1e-2)), mix=True)
    assert found.axes @ found.axes.T == pytest.approx(axes @ axes.T, rel=0.3)
    assert found.variance * found.white == pytest.approx(4e-3, rel=0.25)

    def log_density(u, values):
        matrix = found.variance * (kernel.cross(u, u) + found.white * np.eye(60))
        return multivariate_normal.logpdf(values, cov=matrix + known * np.eye(60))

    cost = -sum(map(log_density, x @ found.axes, z)) / z.size - np.log(2 * np.pi) / 2
    assert found.cost == pytest.approx(cost, abs=1e-6)
