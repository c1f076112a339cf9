"""Kinks, jumps and bounds, against one surface through the same runs and against the truth."""

from itertools import product

import numpy as np
import pytest

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import normal
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.refit import condition
from gpserve_engine.uq.reliability import probabilities
from gpserve_engine.uq.statistics import describe
from harness.studies import coverage, cube, error, fitted, holds, points, smooth, verdict

TEST = points(1_000)


def governing(a, b, c):
    return np.maximum(2 * a + np.sin(2 * c), 1 + 2 * b**2 + a * c / 2)


def weakest(a, b, c):
    return np.minimum((1 + a) ** 2 / (1 + b), 1.2 + c - a / 3)


def snap(a, b, c):
    return np.where(a + b**2 > 0.9, 3 + c, np.sin(a + c))


def overflow(a, b, c):
    return np.maximum(0, a * (1 + b) + 0.3 * c - 1.1)


@pytest.mark.parametrize(("function", "words"), [(governing, "largest"), (weakest, "smallest")])
def test_a_kink_is_fitted_branch_by_branch(function, words):
    x = points(90)
    model, one_surface = fitted(x, function), fitted(x, function, trend="constant")
    assert error(model, function, TEST) < error(one_surface, function, TEST) / 20
    assert coverage(model, function, TEST) > 0.9
    assert f"is the {words} of 2 smooth branches" in model.explanation[0]
    assert verdict(model).code == "good"


def test_a_jump_is_sharp_on_either_side_and_unsure_between():
    model = fitted(points(90), snap)
    away = TEST[np.abs(TEST[:, 0] + TEST[:, 1] ** 2 - 0.9) > 0.25]
    assert error(model, snap, away) < 0.01
    assert coverage(model, snap, TEST) > 0.95
    share = np.mean(snap(*points(200_000).T) > 2)
    assert holds(probabilities(model, cube(3), 2).above, share)


def test_a_smooth_output_stays_one_surface():
    assert not any("branches" in each for each in fitted(points(90), smooth).explanation)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pile_up_is_seen_without_a_declaration(sign):
    def output(a, b, c):
        return sign * overflow(a, b, c)

    model = fitted(points(80), output)
    predicted = model.predict(TEST)
    assert np.min(sign * np.array([predicted.mean, predicted.lower, predicted.upper])) >= 0
    assert error(model, output, TEST) < 0.005
    found = probabilities(model, cube(3), min(sign * 1e-300, 0))
    off = found.above if sign > 0 else found.below
    assert holds(off, np.mean(overflow(*points(2_000_000).T) > 0))
    assert off.upper - off.lower < 0.02


@pytest.mark.parametrize("power", [1.5, 2])
def test_the_power_with_which_an_output_sets_in_is_found(power):
    model = fitted(points(80), lambda *x: overflow(*x) ** power)
    assert error(model, lambda *x: overflow(*x) ** power, TEST) < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_few_runs_off_the_bound_give_an_honest_probability(seed):
    def output(a, b, c):
        return np.maximum(0, a + b + c - 2.2)

    above = probabilities(fitted(points(40, seed=seed), output), cube(3), 0).above
    assert holds(above, 0.8**3 / 6)
    assert above.value < 0.25


def test_runs_that_are_all_zero_allow_what_so_many_misses_do():
    model = fitted(points(32), np.zeros(32))
    above = probabilities(model, cube(3), 0.01).above
    assert (above.value, above.upper) == pytest.approx((0, 0.09), abs=0.002)
    assert not model.mean(TEST).any()


@pytest.mark.parametrize(
    ("levels", "output"),
    [
        (4, lambda a, b, c: a * (a - 0.3) * (1 + b + c)),
        (2, lambda a, b, c: a * b - 2 * c * (1 - c)),
    ],
)
def test_a_face_of_a_grid_is_not_taken_for_a_bound(levels, output):
    model = fitted(np.array(list(product(np.linspace(0, 1, levels), repeat=3))), output)
    assert model.bounds == (-np.inf, np.inf)


def test_a_refit_with_no_run_left_off_the_bound_is_refused():
    model = fitted(points(80), overflow)
    with pytest.raises(EngineError, match="fit again"):
        condition(model, model.runs.take(model.runs.y == 0))


def test_nothing_passes_a_declared_bound():
    def fraction(a, b, c):
        return 1 / (1 + np.exp(-14 * (a + 0.3 * b - 0.6)))

    model, wide = fitted(points(25), fraction, bounds=(0, 1)), 3 * TEST[:200] - 1
    predicted = model.predict(wide, 0.999)
    quantiles = describe(model, Inputs([normal(0.5, 1)] * 3), [0.001, 0.999]).quantiles.estimate
    values = [predicted.mean, predicted.lower, predicted.upper, *vars(quantiles).values()]
    values = np.hstack([*values, *model.paths(wide, 20, 0), *model.prior_paths(wide, 20, 0)])
    assert 0 <= values.min() < values.max() <= 1
    assert probabilities(model, cube(3), 1).above.upper == 0
    assert coverage(model, fraction, TEST) > 0.9


def test_a_run_past_a_declared_bound_is_named():
    x = points(30)
    with pytest.raises(EngineError, match=r"Row \d+ has .*past the output's bound of 25"):
        fitted(x, smooth, bounds=(0, 25))


def test_a_declared_log_rules_out_the_other_sign_far_from_the_runs():
    model = fitted(points(30), lambda a, b, c: np.exp(3 * a + b * c), output_transform="log")
    below = probabilities(model, Inputs([normal(0.5, 2)] * 3), 0).below
    assert below.upper == 0
