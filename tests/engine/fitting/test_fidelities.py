"""Cheap runs help to predict dear ones, do no harm, and are not taken for dear ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import norm

from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.learning_curve import learning_curve
from gpserve_engine.diagnostics.validation import rms
from gpserve_engine.diagnostics.verdict import judge
from gpserve_engine.fitting import fit
from gpserve_engine.fitting.fidelities import tempering
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.gp.transforms import ShiftedLog, make_transform
from gpserve_engine.models.emulator import Prediction
from gpserve_engine.models.fidelities.link import Form, Scale
from gpserve_engine.models.state import from_state, to_state
from harness.studies import coarse, coverage, error, ladder, medium, points, smooth, warned

X = points(400, seed=9)


def wavy(a, b, c):
    return 3 + np.sin(7 * a + 2 * b) * np.cos(3 * c) + b


def useless(a, b, c):
    return np.sin(5 * a * b) - np.cos(4 * c)


def alone(runs):
    return fit_model(replace(runs, cheaper=()))


@cache
def usual():
    return fit_model(ladder((medium, 50), (smooth, 8)))


def test_tempering_finds_a_known_posterior_and_its_evidence():
    seen, std = np.array([1.5, -0.5, 0.0]), np.array([0.05, 0.5, 5.0])
    found = tempering.sample(
        lambda at: norm.logpdf(seen, at, std).sum(axis=1), 3, 2000, 10, np.random.default_rng(0)
    )
    assert found.values.mean(axis=0) == pytest.approx(seen / (1 + std**2), abs=0.07)
    assert found.values.std(axis=0) == pytest.approx(std / np.hypot(1, std), rel=0.1)
    assert found.log_evidence == pytest.approx(
        norm.logpdf(seen, 0, np.hypot(1, std)).sum(), abs=0.2
    )


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("dear", "runs"),
    [
        (lambda a, b, c: 1.1 * wavy(a, b, c) + 0.2, 3),
        (lambda a, b, c: 5e8 - 1e7 * (wavy(a, b, c) + 0.3 * c), 7),
        (lambda a, b, c: wavy(a, b, c) ** 2.5 * np.exp(a), 8),
        (lambda a, b, c: np.sin(1.5 * wavy(a, b, c)), 14),
    ],
    ids=["linear", "other units", "multiplicative", "nonlinear"],
)
def test_cheap_runs_cut_the_error(dear, runs, nested):
    runs = ladder((wavy, 90), (dear, runs), nested=nested)
    model = fit_model(runs)
    assert error(model, dear, X) < min(error(alone(runs), dear, X) / 5, 0.15)
    assert coverage(model, dear, X) > 0.88


def test_three_dear_runs_do_not_vouch_for_an_unseen_correction():
    def dear(a, b, c):
        return smooth(a, b, c) + np.sin(4 * b + 3 * c)

    model = fit_model(ladder((smooth, 50), (dear, 3)))
    assert coverage(model, dear, X) > 0.88
    assert model.extrapolated(0.1 + 0.8 * X).sum() == 0
    assert model.extrapolated(X + 1).all()
    assert not model.warnings


def test_the_error_of_a_poor_cheap_model_is_counted_but_not_at_a_dear_run():
    def dear(a, b, c):
        return 1.05 * wavy(a, b, c)

    model = fit_model(ladder((wavy, 25), (dear, 6)))
    assert error(model, dear, X) > 0.1
    assert coverage(model, dear, X) > 0.88
    at_runs = model.predict(model.runs.x)
    assert at_runs.mean == pytest.approx(model.runs.y, abs=1e-3)
    assert at_runs.std.max() < 0.02 * np.median(model.predict(X).std)


def test_doubt_on_a_log_scale_does_not_inflate_the_mean():
    def cheap(a, b, c):
        return 2.02 + np.sin(5 * a) + np.cos(4 * b + c)

    def dear(a, b, c):
        return 1 + cheap(a, b, c) ** 3 / 4 + c / 2

    assert error(fit_model(ladder((cheap, 14), (dear, 6))), dear, X) < 0.7


def test_a_log_is_drawn_back_to_the_likely_range_only_if_it_is_in_doubt():
    model = usual().unbounded
    scale = Scale(make_transform(ShiftedLog(0.0), np.array([1.0, 10]), is_output=True), 0.0, 1.0)
    link = replace(model.links[0], form=Form(scale, scale, 0.0))
    sites, guess = link.correction.sites.take(np.arange(2)), np.log([30.0, 30.0])
    sure, wild = link.summary(sites, guess, np.array([1e-6, 9.0]), 0.0).mean
    assert sure == pytest.approx(30, rel=1e-3)
    assert 10 < wild < 15


def test_a_cheap_prediction_that_overshoots_zero_stays_near_its_runs_on_a_log_scale():
    y = np.array([0.5, 20, 250])
    scale = Scale(make_transform(ShiftedLog(0.0), y, is_output=True), 0.0, 1.0)
    cheap = Prediction.normal(np.array([-80.0, 20]), np.ones(2), 0.0)
    overshot, usual = Form(scale, scale, 1.0).sites(X[:2], cheap).cheap
    assert np.log(y[0]) - 2 < overshot < np.log(y[0])
    assert usual == pytest.approx(np.log(20))


def test_a_useless_level_does_no_harm_wherever_it_stands():
    runs = ladder((useless, 50), (smooth, 16))
    model = fit_model(runs)
    np.testing.assert_array_equal(model.mean(X), alone(runs).mean(X))
    assert "'level 0' do not help" in model.explanation[0]
    between = fit_model(ladder((medium, 50), (useless, 25), (smooth, 8)))
    assert error(between, smooth, X) < error(alone(between.runs), smooth, X) / 4


def test_a_middle_level_helps():
    runs = ladder((coarse, 60), (medium, 20), (smooth, 5))
    without = fit_model(replace(runs, cheaper=runs.cheaper[:1]))
    assert error(fit_model(runs), smooth, X) < error(without, smooth, X) / 1.5


def test_levels_with_too_few_runs_are_skipped_and_still_stored():
    runs = ladder((coarse, 0), (medium, 50), (medium, 3), (smooth, 8))
    runs.cheaper[2].y[0] = np.nan
    model = from_state(to_state(fit_model(runs)))
    messages = [each.message for each in model.warnings if each.code == "skipped_fidelity"]
    assert ["'level 0'" in messages[0], "'level 2'" in messages[1]] == [True, True]
    assert ([len(each) for each in model.runs.cheaper], model.failed_runs) == ([0, 50, 2], 1)
    assert error(model, smooth, X) < 0.05


def test_the_order_and_the_units_of_runs_do_not_matter():
    runs = ladder((medium, 50), (smooth, 8))
    cheap, dear = (each.take(np.arange(len(each))[::-1]) for each in (*runs.cheaper, runs))
    shuffled = fit_model(replace(dear, cheaper=(cheap,)))
    np.testing.assert_array_equal(shuffled.mean(X), usual().mean(X))
    cheap, dear = (replace(each, x=1e-30 * each.x, y=1e60 * each.y) for each in (cheap, dear))
    scaled = fit_model(replace(dear, cheaper=(cheap,))).predict(1e-30 * X)
    assert rms((scaled.mean / 1e60 - usual().mean(X)) / usual().predict(X).std) < 0.5


def test_an_input_that_the_cheap_simulator_lacks_is_learned_from_the_dear_runs():
    def dear(a, b, c):
        return wavy(a, b, 0.5) + 0.5 * c

    runs = ladder((lambda a, b, c: wavy(a, b, 0.5), 50), (dear, 8))
    runs.cheaper[0].x[:, 2] = 0.0
    model = fit_model(runs)
    assert error(model, dear, X) < 0.1
    assert "constant_input" not in warned(model)


def test_levels_and_angles_are_corrected_as_such():
    def cheap(a, angle, level):
        return np.sin(4 * a) + np.cos(2 * np.pi * angle)

    def dear(a, angle, level):
        return cheap(a, angle, level) + 0.3 * (level == 1) + 0.1 * np.sin(2 * np.pi * angle)

    types = (CONTINUOUS, InputType(period=1.0), InputType(levels=("p", "q", "r")))
    many, few, asked = (np.c_[points(n, 2), np.arange(n) % 3] for n in (50, 12, 200))
    lower = Runs(many, cheap(*many.T), input_types=types)
    model = fit_model(Runs(few, dear(*few.T), input_types=types, cheaper=(lower,)))
    assert error(model, dear, asked) < 0.03
    assert model.mean(asked + np.array([0, 3, 0])) == pytest.approx(model.mean(asked), abs=1e-5)


def test_levels_that_share_a_correction_do_not_vouch_for_one_with_no_dear_run():
    def cheap(a, b, level):
        return np.sin(4 * a) + b + level

    def dear(a, b, level):
        return 1.1 * cheap(a, b, level) + 0.1 * b + 0.2 * (level == 3)

    types = (CONTINUOUS, CONTINUOUS, InputType(levels=tuple("pqrs")))
    many, few, asked = (
        np.c_[points(n, 2), np.arange(n) % k] for n, k in [(50, 4), (12, 3), (80, 4)]
    )
    lower = Runs(many, cheap(*many.T), input_types=types)
    model = fit_model(Runs(few, dear(*few.T), input_types=types, cheaper=(lower,)))
    assert coverage(model, dear, asked[3::4]) > 0.9
    assert model.predict(asked[::4]).std.mean() < 0.02
    assert "no run has input 3 at 's'" in " ".join(model.explanation)


def test_bounds_hold_for_the_dear_output_though_the_cheap_one_passes_them():
    def dear(a, b, c):
        return np.maximum(smooth(a, b, c), 23)

    predicted = fit_model(ladder((medium, 50), (dear, 10), bounds=(23, np.inf))).predict(X)
    assert predicted.lower.min() == 23
    assert rms(predicted.mean - dear(*X.T)) < 0.5


def test_a_wrong_run_is_set_aside_at_either_level():
    runs = ladder((medium, 50), (smooth, 12))
    runs.y[3], runs.cheaper[0].y[7] = -999, 1e30
    model = fit_model(runs)
    assert model.set_aside == (7, 10_003)
    assert error(model, smooth, X) < 0.03


@pytest.mark.parametrize("noise", ["fit", 0.2])
def test_noise_in_the_dear_runs_is_not_interpolated(noise):
    runs = ladder((medium, 50), (smooth, 30))
    runs = replace(runs, y=runs.y + np.random.default_rng(0).normal(0, 0.2, 30))
    model = fit_model(runs, FitOptions(noise=noise))
    assert model.noise_std(X, smooth(*X.T)).mean() == pytest.approx(0.2, rel=0.35)
    assert rms(model.mean(runs.x) - smooth(*runs.x.T)) < 0.15


def test_new_runs_of_either_level_are_taken_in():
    def dear(a, b, c):
        return wavy(a, b, c) + 0.2 * a * b

    runs = ladder((wavy, 120), (dear, 12))
    few_cheap = replace(runs, cheaper=(runs.cheaper[0].take(np.arange(50)),))
    first = fit_model(few_cheap.take(np.arange(6)))
    more_dear, more_of_both = condition(first, few_cheap), condition(first, runs)
    assert more_dear.mean(runs.x) == pytest.approx(runs.y, abs=1e-3)
    assert error(more_of_both, dear, X) < error(more_dear, dear, X) / 2
    assert len(from_state(to_state(more_of_both)).runs.cheaper[0]) == 120


def test_validation_holds_out_the_cheap_twin_and_fits_no_cheap_level_again(monkeypatch):
    def dear(a, b, c):
        return 1.1 * wavy(a, b, c)

    model, sizes, fit_blend = (
        fit_model(ladder((wavy, 45), (dear, 10), nested=True)),
        [],
        fit.fit_blend,
    )
    monkeypatch.setattr(fit, "fit_blend", lambda r, *a: sizes.append(len(r)) or fit_blend(r, *a))
    found, truth = cross_validate(model, FitOptions()), rms(model.mean(X) - dear(*X.T))
    curve = learning_curve(model.runs, FitOptions(), model=model, most_rows=4)

    assert (found.refits, len(found.held_out.y), max(sizes)) == (10, 10, 9)
    assert truth / 4 < rms(found.held_out.errors) < 4 * truth
    assert truth / 4 < curve.errors[0] < 4 * truth
    verdict = judge(model, found.held_out, independent=False)
    assert (verdict.code, "'level 1' are judged" in verdict.message) == ("too_few_runs", True)
