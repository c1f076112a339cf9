"""Fits to runs that come with gradients: right ones, inexact ones and wrong ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gpserve_engine.data import beam
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model, most_bytes
from gpserve_engine.fitting.gradients import choosing
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.state import from_state, to_state
from harness.studies import coverage, differentiated, error, points, smooth, warned

RUNS, X = differentiated(points(14), smooth), points(300)
ROWS = np.c_[: len(RUNS)]


@cache
def plain():
    return fit_model(replace(RUNS, gradients=None))


@cache
def exact():
    return fit_model(RUNS)


def times(factors):
    return fit_model(replace(RUNS, gradients=RUNS.gradients * factors))


def gain(model):
    return error(plain(), smooth, X) / error(model, smooth, X)


def test_exact_gradients_are_met_and_pay():
    model = exact()
    assert gain(model) > 20
    assert coverage(model, smooth, X) > 0.9
    assert model.gradient(RUNS.x) == pytest.approx(RUNS.gradients, abs=1e-3)
    assert not model.warnings
    assert "uses the gradients of 14 runs" in model.explanation[0]
    assert plain().nbytes < model.nbytes <= most_bytes(14, 3, 42)


def test_ten_runs_of_the_beam_with_twelve_inputs():
    def tip(*columns):
        return beam.evaluate(np.transpose(columns))["tip_deflection"]

    x, test = beam.tutorial_points(1, 10, 12), beam.tutorial_points(2, 300, 12)
    model = fit_model(Runs(x, tip(*x.T), gradients=beam.gradients(x)["tip_deflection"]))
    assert error(model, tip, test) < 0.02
    assert coverage(model, tip, test) > 0.88


def test_units_order_and_repeats_do_not_matter():
    units = np.array([1e-30, 1, 1e20])
    runs = replace(RUNS, x=RUNS.x * units, y=1e40 * RUNS.y, gradients=1e40 * RUNS.gradients / units)
    again = replace(runs, gradients=None).joined(replace(runs, ids=np.arange(14, 28)))
    found = fit_model(again.take(np.random.default_rng(0).permutation(28))).mean(X * units) / 1e40
    assert found == pytest.approx(exact().mean(X), abs=0.02)


@pytest.mark.parametrize(
    ("factors", "least_gain", "said"),
    [
        (np.where(ROWS % 2, np.nan, 1), 3, "gradients of 7 runs"),
        ([1, np.nan, np.nan], 1.5, "gradients of 14 runs"),
        (np.random.default_rng(0).normal(1, 0.05, (14, 3)), 1.2, "fitted as noise"),
        ([0.8, 1, 1.15], 10, "consistently off"),
    ],
)
def test_partial_and_inexact_gradients_help_too(factors, least_gain, said):
    model = times(factors)
    assert gain(model) > least_gain
    assert coverage(model, smooth, X) > 0.85
    assert not model.warnings
    assert said in " ".join(model.explanation)


@pytest.mark.parametrize(
    ("factors", "named", "least_gain"),
    [
        (-1, "along a, b and c have the wrong sign", 1),
        (1e-3, "along a, b and c are about 0.00", 1),
        (0, "along a, b and c are 0", 1),
        ([1, -1, 1], "along b have the wrong sign", 3),
        ([1, 1e3, 1], "along b are about 1000 times", 3),
        ([1, 0, 1], "along b are 0", 3),
        (np.where(np.isin(ROWS, [3, 8]), -1, 1), "rows 3 and 8 are", 10),
        (ROWS % 2, "rows 0, 2, 4, 6, 8, 10 and 12 are", 3),
        (np.where(ROWS == 5, 1e300, 1), "row 5 is", 10),
    ],
)
def test_wrong_gradients_are_named_and_the_rest_used(factors, named, least_gain):
    model = times(factors)
    assert named in warned(model)["contradicted_gradients"]
    assert gain(model) >= least_gain


def test_gradients_of_nothing_do_no_harm():
    model = fit_model(replace(RUNS, gradients=np.random.default_rng(0).normal(0, 8, (14, 3))))
    assert "contradicted_gradients" in warned(model)
    assert gain(model) > 0.8


def test_a_constant_output_has_no_slope():
    flat = replace(RUNS, y=np.full(14, 3.0))
    assert "output is constant" in warned(fit_model(flat))["contradicted_gradients"]
    assert list(warned(fit_model(replace(flat, gradients=0 * RUNS.x)))) == ["constant_output"]


def test_zeros_rule_out_many_inputs_at_once():
    def few(a, b, c, *others):
        return np.sin(3 * a) * b + c**2

    model = fit_model(differentiated(points(12, 10), few))
    assert error(model, few, points(200, 10)) < 0.01
    assert not model.warnings


def test_one_inputs_derivatives_do_not_vouch_for_nine_others():
    def weight(*columns):
        return np.prod((1 + np.transpose(columns)) ** np.linspace(0.9, -0.4, 10), axis=1)

    runs = differentiated(points(14, 10), weight)
    runs.gradients[:, 1:] = np.nan
    model = from_state(to_state(fit_model(runs)))
    assert "values alone is blended in" in model.explanation[-1]
    assert coverage(model, weight, points(300, 10)) > 0.88


def test_a_wrong_run_takes_its_gradient_with_it():
    runs = differentiated(points(30), smooth)
    runs.y[[4, 9]], runs.gradients[[4, 9]] = (-999, np.nan), 55.0
    model = fit_model(runs)
    assert (model.set_aside, list(warned(model))) == ((4,), ["set_aside"])
    assert error(model, smooth, X) < 1e-3


def test_choices_combine_with_gradients():
    def torque(load, angle, kind):
        shape = np.array([1, -1, 0.5, 0.8])[np.rint(kind).astype(int)]
        return np.sin(2 * load) * (2 + shape) + shape * np.cos(np.radians(angle) + load)

    def design(count):
        return np.column_stack([points(count, 2) * [1, 720], np.arange(count) % 4])

    types = (CONTINUOUS, InputType(period=360.0), InputType(levels=tuple("wxyz")))
    runs = replace(differentiated(design(24), torque), input_types=types)
    with_them, without = fit_model(runs), fit_model(replace(runs, gradients=None))
    assert error(with_them, torque, design(200)) < error(without, torque, design(200)) / 5
    assert with_them.gradient(runs.x)[:, 1] == pytest.approx(runs.gradients[:, 1], abs=1e-3)
    assert not with_them.warnings


@pytest.mark.parametrize(
    ("function", "rows", "form"),
    [
        (lambda a, b, c: np.maximum(2 * a + np.sin(5 * c), 1 + 2 * b**2), 70, "largest of 2"),
        (lambda a, b, c: np.maximum(np.sin(3 * a) + b * c - 0.8, 0) ** 2, 30, "cut off"),
    ],
)
def test_branches_and_bounds_take_their_own_gradients(function, rows, form):
    runs = differentiated(points(rows), function)
    model, without = fit_model(runs), fit_model(replace(runs, gradients=None))
    assert form in " ".join(model.explanation)
    errors = [np.quantile(np.abs(each.mean(X) - function(*X.T)), 0.9) for each in (model, without)]
    assert errors[0] < errors[1] / 10
    assert not model.warnings


def test_noise_in_the_values_is_not_laid_on_the_gradients():
    runs = differentiated(points(40), smooth)
    noisy = replace(runs, y=runs.y + runs.x[:, 0] * np.random.default_rng(0).normal(size=40))
    model = fit_model(noisy, FitOptions(noise="varying"))
    assert error(model, smooth, X) < 0.04
    low, high = model.predict(np.array([[0.05, 0.5, 0.5], [0.95, 0.5, 0.5]])).std
    assert high > 2 * low


def test_two_levels_with_slopes_show_curvature():
    def bowl(a, b, c):
        return (a - 0.4) ** 2 + b * c + b**3

    runs = differentiated(np.indices((2, 2, 2), float).reshape(3, -1).T, bowl)
    model, without = fit_model(runs), fit_model(replace(runs, gradients=None))
    assert error(model, bowl, X) < error(without, bowl, X) / 5
    assert np.mean(model.predict(X).std) < np.mean(without.predict(X).std) / 3
    assert coverage(model, bowl, X) > 0.9


def test_past_the_limit_gradients_are_thinned(monkeypatch):
    monkeypatch.setattr(choosing, "MOST_ROWS", 36)
    model = fit_model(RUNS)
    assert model.runs.observations == 35
    assert "7 of the 14 runs" in warned(model)["unused_gradients"]


def test_a_refit_takes_sound_new_gradients_and_no_others():
    new = replace(differentiated(points(6), smooth), ids=np.arange(100, 106))
    updated = condition(exact(), RUNS.joined(new))
    assert (updated.runs.observations, updated.warnings) == (80, ())
    assert gain(updated) > gain(exact())

    new.gradients[2] *= -1
    updated = condition(exact(), RUNS.joined(new))
    assert "row 102 is" in warned(updated)["contradicted_gradients"]
    assert gain(updated) > gain(exact())
    assert "without from_fit" in warned(condition(plain(), RUNS))["unused_gradients"]


@pytest.mark.parametrize("factors", [[1, -1, 1], np.where(ROWS == 3, -1, 1)])
def test_a_refit_keeps_out_what_was_distrusted(factors):
    runs = replace(RUNS, gradients=RUNS.gradients * factors)
    model = fit_model(runs)
    updated = condition(model, runs)
    assert updated.mean(X) == pytest.approx(model.mean(X))
    assert updated.warnings == model.warnings != ()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("gradients", None),
        ("gradients", np.full((14, 3), np.inf)),
        ("gradients", np.where(ROWS == 0, np.nan, RUNS.gradients)),
        ("gradient_noise", np.array([1, -1, 1])),
        ("gradient_noise", None),
        ("gradient_bias", np.zeros(3)),
    ],
)
def test_damage_to_stored_gradients_is_reported(name, damage):
    state = to_state(exact())
    (state if name in state else state["components"][0])[name] = damage
    with pytest.raises(EngineError, match="damaged"):
        from_state(state)
