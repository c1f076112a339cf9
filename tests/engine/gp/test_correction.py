"""The correction between fidelities, against scikit-learn and against refits."""

from dataclasses import fields, replace

import numpy as np
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from gpserve_engine.gp.correction import Correction, Sites, Terms, log_likelihood
from harness.studies import points

RANDOM = np.random.default_rng(0)
RUNS, ASKED = (Sites(points(n, 2), RANDOM.normal(size=n), RANDOM.random(n) / 9) for n in (9, 5))
Z, KNOWN = RANDOM.normal(size=9), np.full(9, 0.01)
WIDTHS = {each.name: 1 for each in fields(Terms)} | {"linear": 2, "rates": 2}
TERMS = Terms(**{name: RANDOM.uniform(0.2, 2, (2, width)) for name, width in WIDTHS.items()})
TERMS = replace(TERMS, is_smooth=np.array([[0.0], [1.0]]))


def test_it_is_the_process_that_scikit_learn_gives():
    nil, terms = np.zeros((1, 1)), TERMS.take([0])
    terms = replace(
        terms,
        varying=nil,
        square=nil,
        varying_square=nil,
        gain=nil,
        linear=terms.slope * np.ones(2),
    )
    t = {name: values[0] for name, values in vars(terms).items()}
    kernel = (
        t["slope"][0] * DotProduct((t["offset"][0] / t["slope"][0]) ** 0.5)
        + t["additive"][0] * Matern([*t["rates"] ** -0.5, 1e9], nu=2.5)
        + t["nonlinear"][0]
        * Matern(np.append(t["damping"] * t["rates"], t["cheap_rate"]) ** -0.5, nu=2.5)
        + t["scatter"][0] * Matern([1, 1, 1e9], nu=2.5)
    )
    peer = GaussianProcessRegressor(kernel, alpha=KNOWN + t["noise"], optimizer=None)
    peer.fit(np.column_stack(RUNS[:2]), Z)
    mean, covariance = peer.predict(np.column_stack(ASKED[:2]), return_cov=True)

    correction = Correction(terms, RUNS, Z, KNOWN)
    assert_allclose(correction.moments(ASKED), [[mean], [covariance.diagonal()]], rtol=1e-7)
    assert_allclose(correction.covariance(ASKED, ASKED)[0], covariance, rtol=1e-7)
    matrix = np.pad(terms.between(RUNS, RUNS), [(0, 0), (0, 1), (0, 1)])
    found = log_likelihood(matrix, terms.noise + KNOWN, Z[None])
    assert_allclose(found, peer.log_marginal_likelihood_value_)


def test_a_smooth_sample_takes_the_squared_exponential():
    only = {name: 0 * values for name, values in vars(TERMS).items()}
    terms = Terms(**only | {k: getattr(TERMS, k) for k in ("varying", "rates", "is_smooth")})
    expected = RBF(TERMS.rates[1] ** -0.5)(RUNS.coordinates) * np.outer(RUNS.cheap, RUNS.cheap)
    assert_allclose(terms.between(RUNS, RUNS)[1], TERMS.varying[1] * expected)


def test_holding_runs_out_is_conditioning_on_the_others():
    whole, asked, group = Correction(TERMS, RUNS, Z, KNOWN), np.array([1, 3]), np.array([0, 4, 5])
    rest = np.setdiff1d(np.arange(9), group)
    without = Correction(TERMS, RUNS.take(rest), Z[rest], KNOWN[rest])
    *moments, log_density = whole.held_out(ASKED, [(asked, group)])[..., asked]
    assert_allclose(moments, without.moments(ASKED.take(asked)))
    assert_allclose(log_density[:, 0], whole.log_likelihood - without.log_likelihood)
