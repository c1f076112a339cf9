import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.forecast import forecast
from gpserve_engine.diagnostics.learning_curve import Curve, learning_curve
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

MATERN = FitOptions("matern52", "constant", "none", "none", "none", restarts=0)
ROWS = np.array([20, 30, 45, 67, 100])


def sampled(count, seed):
    x = np.random.default_rng(seed).uniform(size=(count, 3))
    return Runs(x, np.sin(5 * x[:, 0]) * x[:, 1] + np.cos(4 * x[:, 2]))


def error_of(runs, test):
    return np.sqrt(np.mean((fit_model(runs, MATERN).mean(test.x) - test.y) ** 2))


def test_with_a_test_set_the_curve_ends_at_the_error_of_the_whole_fit():
    runs, test = sampled(40, 0), sampled(300, 1)
    curve = learning_curve(runs, MATERN, test)
    assert curve.rows[-1] == 40
    assert curve.errors[-1] == pytest.approx(error_of(runs, test))


def test_a_typical_forecast_without_a_test_set_comes_true():
    curves = [learning_curve(sampled(60, seed), MATERN) for seed in (0, 7, 8)]
    said = [forecast(curve, 60, 3, noise=0, target=None) for curve in curves]
    test = sampled(1000, 1)
    doubled = np.median([error_of(sampled(120, seed), test) for seed in range(2, 7)])
    assert all(each.more_runs_help for each in said)
    assert 0.5 < np.median([each.error_at_double for each in said]) / doubled < 2


def test_a_power_law_is_extended_exactly():
    said = forecast(Curve(ROWS, 100 / ROWS**2), 100, 3, noise=0, target=0.0011)
    assert (said.rate, said.error_now, said.error_at_double) == pytest.approx((2, 0.01, 0.0025))
    assert said.runs_needed.lower < said.runs_needed.value == 302 < said.runs_needed.upper
    assert "about 300 runs" in said.message


@pytest.mark.parametrize(
    ("errors", "noise", "target", "helps", "runs", "words"),
    [
        (1 / ROWS, 0, 1e-9, True, None, "more than 2,000 runs"),
        (1 / ROWS, 0, 0.5, True, 100, "met already"),
        (1 / ROWS, 0.0095, 0.001, False, None, "mostly noise"),
        (1 + 0.0 * ROWS, 0, 0.5, False, None, "hardly fallen"),
        (0.0 * ROWS, 0, None, False, None, "round-off"),
    ],
)
def test_no_number_of_runs_is_promised_without_grounds(errors, noise, target, helps, runs, words):
    said = forecast(Curve(ROWS, errors), 100, 3, noise, target)
    assert said.more_runs_help is helps
    assert (said.runs_needed and said.runs_needed.value) == runs
    assert words in said.message


@pytest.mark.parametrize("count", [3, 8])
def test_a_handful_of_runs_gives_no_forecast(count):
    said = forecast(learning_curve(sampled(count, 0), MATERN), count, 3, 0, None)
    assert said.more_runs_help is None
