"""Wrong runs are set aside and named. Real extremes are not."""

import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.refit import condition
from harness.studies import error, fitted, points, smooth, verdict, warned

TEST = points(400)
SPOILT = {
    "1e30": {7: lambda y: 1e30},
    "-999": {7: lambda y: -999},
    "zeros": dict.fromkeys([3, 20, 41, 55], lambda y: 0),
    "30% high": {7: lambda y: 1.3 * y},
    "a bit of everything": {5: lambda y: -999, 6: lambda y: 1e30, 30: lambda y: 0.7 * y},
    "many zeros": dict.fromkeys(range(0, 60, 3), lambda y: 0),
    "a quarter crashed": dict.fromkeys(range(0, 60, 4), lambda y: -999),
}


def spoilt(x, faults):
    y = smooth(*x.T)
    y[list(faults)] = [fault(y[row]) for row, fault in faults.items()]
    return y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("faults", SPOILT.values(), ids=SPOILT)
def test_wrong_runs_are_set_aside_and_cost_nothing_else(faults, seed):
    x = points(60, seed=seed)
    model, clean = fitted(x, spoilt(x, faults)), fitted(np.delete(x, list(faults), 0), smooth)
    assert model.set_aside == tuple(faults)
    assert error(model, smooth, TEST) == pytest.approx(error(clean, smooth, TEST))


def test_they_are_named_in_a_warning_and_in_the_verdict():
    x = points(60)
    model = fitted(x, spoilt(x, SPOILT["zeros"]))
    found = verdict(model)
    assert found.code == "good"
    assert "Rows 3, 20, 41 and 55" in found.message
    assert warned(model).keys() == {"set_aside"}
    assert fitted(x, spoilt(x, SPOILT["zeros"]), outliers="keep").set_aside == ()


def test_near_a_run_that_could_be_real_the_interval_reaches_its_value():
    x = points(60)
    y = spoilt(x, SPOILT["30% high"])
    model, near = fitted(x, y), x[7:8] + 0.01
    assert model.predict(near).upper > y[7]
    assert model.extrapolated(near).all()
    assert np.median(model.predict(TEST).std) < 0.01


def test_of_two_runs_at_one_point_the_wrong_one_is_set_aside():
    x = points(60)[[*range(60), 9]]
    model = fitted(x, spoilt(x, {60: lambda y: 1.1 * y}))
    assert model.set_aside == (60,)
    assert error(model, smooth, TEST) < 1e-3


def test_a_penalty_in_one_corner_leaves_the_rest_clean():
    x = points(80)
    penalised = x[:, 0] + x[:, 1] > 1.55
    model = fitted(x, np.where(penalised, 1e6, smooth(*x.T)))
    away = TEST[TEST[:, 0] + TEST[:, 1] < 1.2]
    assert error(model, smooth, away) < 1e-3
    assert model.predict(away).std.max() < 0.05
    assert model.extrapolated(x[penalised]).all()


def test_a_wrong_run_among_noisy_ones_is_found():
    x = points(100)
    y = spoilt(x, {11: lambda y: 2 * y}) + np.random.default_rng(0).normal(0, 0.3, 100)
    assert fitted(x, y).set_aside == (11,)


def test_a_wrong_run_that_comes_after_the_fit_is_set_aside_too():
    x = points(70)
    later = condition(fitted(x[:60], smooth), Runs(x, spoilt(x, {65: lambda y: -999})))
    assert later.set_aside == (65,)
    assert error(later, smooth, TEST) < 1e-3


def test_a_run_that_was_set_aside_returns_when_later_ones_bear_it_out():
    def output(a, b, c):
        return smooth(a, b, c) + 12 * np.exp(
            -300 * ((a - 0.5) ** 2 + (b - 0.5) ** 2 + (c - 0.5) ** 2)
        )

    x = points(60)[np.linalg.norm(points(60) - 0.5, axis=1) > 0.25]
    x = np.vstack([x, 0.5 + 0.04 * (points(4) - 0.5)])
    model = fitted(x[:-3], output)
    assert model.set_aside == (len(x) - 4,)
    assert condition(model, Runs(x, output(*x.T))).set_aside == ()


def test_the_doubt_round_a_run_goes_when_that_is_withdrawn():
    x = points(60)
    model = fitted(x, spoilt(x, SPOILT["30% high"]))
    later = condition(model, Runs(x, smooth(*x.T)).take(np.arange(60) != 7))
    assert later.predict(x[7:8]).std < 0.05


REAL = {
    "resonance": lambda a, b, c: 1 / np.hypot(1 - (0.5 + a) ** 2, 0.04 * (1 + b)),
    "six decades": lambda a, b, c: 10 ** (4 * a + 2 * b * c),
    "heavy tail": lambda a, b, c: (1 + c) / (0.02 + a * b),
    "rare event": lambda a, b, c: np.maximum(a + b + c - 2.3, 0),
    "valve": lambda a, b, c: np.where(a > 0.7, 50 * (1 + b), 1e-3 * (1 + a + b)),
    "diode": lambda a, b, c: 1e-12 * np.exp(40 * a) * (1 + b),
    "round-off on a bound": lambda a, b, c: np.maximum(a + b - 1.3, 1e-15 * np.sin(1e5 * c)),
    "corner branch": lambda a, b, c: np.maximum(a + b**2 + c, 6 * (a + b - 1.25)),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("function", REAL.values(), ids=REAL)
def test_real_extremes_are_kept(function, seed):
    assert fitted(points(60, seed=seed), function).set_aside == ()


def bump_at(row):
    x = points(60)
    nearest = np.argsort(np.linalg.norm(x - x[row], axis=1))[:3]
    distances = np.linalg.norm(x - x[nearest].mean(axis=0), axis=1)
    y = smooth(*x.T) + 15 * np.exp(-1.5 * (distances / distances[nearest].max()) ** 2)
    return fitted(x, y), x[nearest], y[nearest]


@pytest.mark.parametrize("row", range(4))
def test_a_narrow_bump_that_three_runs_see_is_kept(row):
    assert bump_at(row)[0].set_aside == ()


TAKEN_FOR_NOISE = pytest.mark.xfail(strict=True, reason="the fit takes this bump for noise")


@pytest.mark.parametrize("row", [0, 1, pytest.param(2, marks=TAKEN_FOR_NOISE), 3])
def test_the_mean_follows_a_narrow_bump(row):
    model, x, y = bump_at(row)
    assert np.sum(model.mean(x) - smooth(*x.T)) > np.sum(y - smooth(*x.T)) / 2
