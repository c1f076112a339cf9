"""Posteriors against closed forms and grids."""

from functools import cache

import numpy as np
import pytest
from inference import CASES, trial
from scipy import stats

from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import normal, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.posterior import at_posterior
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.uq.inference.covariance import Covariance, Error
from gpserve_engine.uq.inference.findings import findings
from gpserve_engine.uq.inference.likelihood import Likelihood
from gpserve_engine.uq.inference.posterior import central, infer
from gpserve_engine.uq.inference.problem import Problem
from gpserve_engine.uq.inference.quadratic import Quadratic
from gpserve_engine.uq.inference.series import Measured

NORMAL, SQUARE = Inputs([normal(0, 1)] * 2), Inputs([uniform(-1, 1)] * 2)
FUNCTIONS = {
    "sum": (NORMAL, 20, lambda a, b: a + b),
    "tilt": (NORMAL, 20, lambda a, b: 2 * a - b),
    "a2": (SQUARE, 30, lambda a, b: a * a),
    "b2": (SQUARE, 30, lambda a, b: b * b),
    "wave": (SQUARE, 10, lambda a, b: 2 * b + np.sin(3 * a + 2 * b)),
}


@cache
def model(name):
    inputs, count, function = FUNCTIONS[name]
    x = inputs.from_scores(sobol_scores(count, 2, np.random.default_rng(0)))
    return fit_model(Runs(x, function(*x.T)))


def problem(y, std, a=(np.nan,), discrepancy=None):
    """`y` has a value of each output at each setting of a."""
    outputs = [
        Measured(name, model(name), np.c_[values].astype(float), np.full((len(a), 1), std))
        for name, values in y.items()
    ]
    inputs = FUNCTIONS[next(iter(y))][0]
    return Problem(inputs, np.c_[np.array(a), np.full(len(a), np.nan)], outputs, discrepancy)


def warned(posterior):
    names = "ab"[-posterior.samples.shape[1] :]
    return {each.code: each.message for each in findings(posterior, names)}


def test_the_low_rank_density_is_the_dense_one():
    random, counts = np.random.default_rng(0), [3, 1, 5]
    noise = random.uniform(0.5, 2, 9)
    errors = [Error(random.normal(size=(k, 9)), share * noise) for k, share in ((2, 0.3), (4, 2))]
    residuals, factors = random.normal(size=(2, 9)), random.uniform(0.2, 3, (3, 2, 3))

    squares, logs = Covariance(np.array([0, 3, 4]), noise, errors, noise).weigh(residuals, factors)

    parts = [np.diag(noise), *(each.modes.T @ each.modes + np.diag(each.rest) for each in errors)]
    scales = np.repeat(factors, counts, axis=2)
    dense = np.einsum("kmi,kij,kmj->mij", scales, parts, scales)
    assert squares == pytest.approx(
        np.einsum("mi,mij,mj->m", residuals, np.linalg.inv(dense), residuals)
    )
    assert logs + np.log(noise).sum() == pytest.approx(np.linalg.slogdet(dense)[1])


@pytest.mark.parametrize(("discrepancy", "widest"), [(False, 1.06), (None, 1.2)])
def test_a_linear_model_gives_the_closed_form(discrepancy, widest):
    posterior = infer(problem({"sum": [1], "tilt": [0.5]}, 0.2, discrepancy=discrepancy), 0)

    design = np.array([[1, 1], [2, -1]]) / 0.2
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    mean, std = covariance @ design.T @ [5, 2.5], np.sqrt(covariance.diagonal())
    found = central(posterior.samples)
    assert np.abs((found.value - mean) / std).max() < 0.08
    widths = (found.upper - found.lower) / (3.92 * std)
    assert 0.94 < widths.min() <= widths.max() < widest
    assert warned(posterior) == {}


def test_the_surrogates_error_counts_with_its_correlation_between_experiments():
    a, y, grid = [0.1, 0.12, 0.15], np.array([1.2, 1.23, 1.27]), [0.2, 0.21]
    asked = problem({"wave": y}, 0.02, a, discrepancy=False)
    trials = np.c_[stats.norm.ppf((np.array(grid) + 1) / 2), np.zeros((2, 2))]
    likelihood = Likelihood.around(asked, trials[:1])

    squares, _ = likelihood(trials).weigh()

    for b, found in zip(grid, squares, strict=True):
        x = np.c_[a, np.full(3, b)]
        residuals, error = y - model("wave").mean(x), model("wave").covariance(x)
        assert error.diagonal().min() > 0.04**2
        dense = residuals @ np.linalg.solve(error + 0.02**2 * np.eye(3), residuals)
        assert found == pytest.approx(dense, rel=0.02)
    assert "surrogate_error" in warned(infer(asked, 0))


def test_estimated_noise_gives_the_posterior_of_a_grid():
    a = np.linspace(-1, 1, 7)
    y = a + 0.5 + 0.1 * np.random.default_rng(1).normal(size=7)

    posterior = infer(problem({"sum": y}, np.nan, a, discrepancy=False), 0)

    b, z = np.linspace(0, 1, 1001)[:, None], np.linspace(-4, 4, 201)
    noise = 0.05 * model("sum").runs.typical_spread * np.exp(1.5 * z)
    logs = sum(stats.norm.logpdf(each, b, noise) for each in y - a) - (b**2 + z**2) / 2
    shares = np.exp(logs).sum(axis=1).cumsum()
    exact = np.interp([0.5, 0.025, 0.975], shares / shares[-1], b[:, 0])
    assert np.ravel(list(vars(central(posterior.samples)).values())) == pytest.approx(
        exact, abs=0.01
    )
    assert warned(posterior) == {}


def test_four_narrow_modes_get_their_shares():
    posterior = infer(problem({"a2": [0.36], "b2": [0.2]}, 1e-3), 1)

    centres = {tuple(np.median(posterior.samples[k], axis=0).round(2)) for k in posterior.modes}
    assert centres == {(a, b) for a in (-0.6, 0.6) for b in (-0.45, 0.45)}
    shares = [len(each) / len(posterior.samples) for each in posterior.modes]
    assert shares == pytest.approx([0.25] * 4, abs=0.03)
    assert warned(posterior).keys() == {"several_modes"}


def test_a_sketch_of_a_costly_surrogate_leaves_the_posterior_exact(monkeypatch):
    monkeypatch.setattr(Problem, "operations", 4_000_000)
    fit, uses = Quadratic.fit, []

    def tilted(x, values):
        """Alone, it would move the posterior by about its std."""
        uses.append(len(x))
        return fit(x, values + np.array([0.15, 0, 0, 0]))

    monkeypatch.setattr(Quadratic, "fit", tilted)

    test_a_linear_model_gives_the_closed_form(False, 1.06)

    assert uses


def test_it_says_what_cannot_be_identified():
    alone = warned(infer(problem({"a2": [0.36]}, 0.01), 0))
    together = warned(infer(problem({"sum": [1]}, np.nan), 0))

    assert "cannot identify 'b':" in alone["not_identified"]
    assert "'a' and 'b' only in combination" in together["not_identified"]
    assert "noise_unknown" in together


@pytest.mark.parametrize(("std", "discrepancy"), [(0.01, None), (0.01, False), (np.nan, None)])
def test_a_value_out_of_reach_is_unexplained(std, discrepancy):
    assert "unexplained" in warned(infer(problem({"a2": [3]}, std, discrepancy=discrepancy), 0))


def test_a_wrong_slope_widens_the_interval_and_does_not_pass_for_noise():
    a = np.linspace(0, 1, 12)
    y = 1.3 * a + 0.5 + 0.01 * np.random.default_rng(0).normal(size=12)

    default = infer(problem({"sum": y}, 0.01, a), 0)
    strict = infer(problem({"sum": y}, np.nan, a, discrepancy=False), 0)

    assert central(default.samples).lower < 0.5 < central(strict.samples).lower
    assert "unexplained" in warned(default).keys() & warned(strict).keys()


def test_a_misfit_does_not_pass_for_the_surrogates_error():
    a = np.linspace(-0.9, 0.9, 6)
    found = model("wave").predict(np.c_[a, np.full(6, 0.2)])
    y = found.mean + 3 * found.std * (-1) ** np.arange(6)

    message = warned(infer(problem({"wave": y}, 0.001, a, discrepancy=False), 0))["unexplained"]

    assert "its own std" in message


def test_runs_stay_near_the_posterior_of_an_almost_exact_surrogate():
    asked, exact = problem({"sum": [1]}, 0.02, [0.5], discrepancy=False), model("sum")
    region = DesignRegion(NORMAL, exact.runs.x, *np.empty((3, 0, 2)))

    x = pursue([exact], region, 3, at_posterior(asked, region, 3, 0))

    assert x == pytest.approx(np.full((3, 2), 0.5), abs=0.3)


def test_too_many_experiments_are_refused():
    with pytest.raises(EngineError, match="2,001 measured outputs"):
        infer(problem({"sum": np.ones(2001)}, 0.1, np.zeros(2001)), 0)


def test_one_truth_of_the_benchmark():
    held, widths, _, codes = trial(CASES["good"], 1)

    assert held.all()
    assert 0.9 < widths.min() <= widths.max() < 1.2
    assert codes <= {"not_identified"}
