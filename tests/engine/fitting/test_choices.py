"""Categorical, integer and periodic inputs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.marginals import around, discrete, normal, rounded, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.matching import match, tolerances
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.fitting.refit import condition
from gpserve_engine.gp.kernels import MATERN52, MATERN52_ANOVA
from gpserve_engine.models.state import from_state, to_state
from gpserve_engine.uq.sensitivity import analyse
from gpserve_engine.uq.statistics import describe
from harness.studies import (
    coverage,
    error,
    expected_improvement,
    holds,
    integrated_variance,
    near_threshold,
    pivoted_cholesky,
    points,
    verdict,
    warned,
)

GAINS = np.array([0.9, -1.2, 0.3, -0.5, 1.4, 0.0])
TYPES = (InputType(levels=tuple("uvwxyz")), InputType(is_integer=True), InputType(period=360))
INPUTS = Inputs([discrete(range(6)), rounded(uniform(1, 4), "ribs"), uniform(0, 360)], types=TYPES)


def response(level, ribs, angle):
    return GAINS[level.astype(int)] * np.sin(np.radians(angle)) + ribs**2 / 8


def design(count, seed=0, levels=6):
    unit = points(count, seed=seed)
    return np.column_stack([np.arange(count) % levels, 1 + unit[:, 1] // 0.25, 360 * unit[:, 2]])


def runs_at(x):
    return Runs(x, response(*x.T), input_names=("alloy", "ribs", "angle"), input_types=TYPES)


@cache
def fitted(levels=6):
    return fit_model(runs_at(design(60, levels=levels)))


def test_a_chosen_kernel_is_the_textbook_process_on_indicators_and_a_circle():
    x, new = design(30), design(12, seed=1)
    given = {"length_scales": (1.5, 2.0, 80.0), "variance": 1.0, "nugget": 1e-8, "noise": "none"}
    model = fit_model(runs_at(x), FitOptions("matern52", "zero", "none", calibrate=False, **given))

    def columns(x):
        turn = np.radians(x[:, 2:])
        circle = np.hstack([np.sin(turn), np.cos(turn)]) * 180 / np.pi / 80
        return np.hstack([np.eye(6)[x[:, 0].astype(int)] / 1.5, x[:, 1:2] / 2, circle])

    peer = GaussianProcessRegressor(Matern(1.0, nu=2.5), alpha=1e-8, optimizer=None)
    mean, std = peer.fit(columns(x), response(*x.T)).predict(columns(new), return_std=True)
    np.testing.assert_allclose(model.predict(new).mean, mean, atol=1e-7)
    np.testing.assert_allclose(model.predict(new).std, std, atol=1e-6)


@pytest.mark.parametrize("kernel", [MATERN52, MATERN52_ANOVA], ids=lambda each: each.name)
@pytest.mark.parametrize("trend", ["constant", "linear"])
def test_the_gradient_of_the_likelihood_matches_differences(kernel, trend):
    problem = Problem(runs_at(design(30)), FitOptions())
    likelihood = problem.likelihood(Form(kernel, trend, True, latent_axes=2), np.arange(30), [])
    at = problem.start(kernel)
    at.coordinates = np.random.default_rng(0).normal(size=12) / 2
    moved = at.filled(False)
    moved.coordinates = moved.log_scales = True
    steps = 1e-6 * np.eye(len(at.array))[moved.array]
    expected = [
        likelihood.at(at.array + h).value - likelihood.at(at.array - h).value for h in steps
    ]
    found = likelihood.at(at.array).expand().gradient[moved.array]
    np.testing.assert_allclose(found, np.divide(expected, 2e-6), atol=1e-4)


def test_opposed_levels_learn_from_each_other():
    model, x = fitted(), design(600, seed=1)
    assert error(model, response, x) < 0.01
    assert coverage(model, response, x) > 0.9
    assert verdict(model).code == "good"
    assert not model.warnings
    assert not model.extrapolated(x).any()


def test_the_order_of_the_levels_does_not_matter():
    order, x = np.array([3, 0, 5, 1, 4, 2]), design(60, seed=1)

    def renamed(x):
        return np.column_stack([order[x[:, 0].astype(int)], x[:, 1:]])

    model = fitted()
    other = fit_model(replace(model.runs, x=renamed(model.runs.x)))
    assert np.abs(other.mean(renamed(x)) - model.mean(x)).max() < 0.01 * model.runs.spread


def test_whole_turns_change_nothing():
    model, x = fitted(), design(20, seed=1)
    turned = x + np.outer(np.arange(20) - 10, [0, 0, 360])
    for name, values in vars(model.predict(x)).items():
        np.testing.assert_allclose(getattr(model.predict(turned), name), values, atol=1e-5)
    assert not model.extrapolated(turned).any()


def test_an_arc_with_no_run_is_flagged_across_the_seam():
    x = design(48)
    x[:, 2] = (x[:, 2] / 3 - 60) % 360
    model, queries = (
        fit_model(runs_at(x)),
        np.array([[0, 2, a] for a in (0, 359, -20, 180, -180.0)]),
    )
    assert model.extrapolated(queries).tolist() == [False, False, False, True, True]
    assert coverage(model, response, design(300, seed=1)) > 0.9


def test_a_level_with_no_run_is_wide_and_flagged():
    model, x = fitted(levels=4), design(120, seed=1)
    unrun, std = x[:, 0] > 3, model.predict(x).std
    assert (model.extrapolated(x) == unrun).all()
    assert std[unrun].min() > 10 * np.median(std[~unrun])
    assert coverage(model, response, x[unrun]) > 0.9
    assert "alloy at 'y' and 'z'" in warned(model)["unrun_levels"]
    assert verdict(model).code == "limited_design"


def test_a_level_can_get_its_first_runs_without_a_refit():
    model = from_state(to_state(condition(fitted(levels=4), runs_at(design(120, levels=5)))))
    x = design(120, seed=1)
    assert (model.extrapolated(x) == (x[:, 0] == 5)).all()
    assert error(model, response, x[x[:, 0] == 4]) < 0.1


def test_gradients_match_differences_along_the_angle():
    model, x, step = fitted(), design(20, seed=1), np.array([0, 0, 0.1])
    expected = (model.mean(x + step) - model.mean(x - step)) / 0.2
    np.testing.assert_allclose(model.gradient(x)[:, 2], expected, atol=1e-4)
    assert not model.gradient(x)[:, 0].any()


def test_a_log_of_a_choice_is_refused():
    with pytest.raises(EngineError, match="alloy is categorical or periodic"):
        fit_model(runs_at(design(20)), FitOptions(input_transform=("log", "log", "none")))


def test_statistics_and_indices_match_their_closed_forms():
    by_ribs = np.arange(1, 5) ** 2 / 8
    parts = np.array([0, by_ribs.var(), GAINS.mean() ** 2 / 2])
    interaction = GAINS.var() / 2
    variance, found = parts.sum() + interaction, analyse(fitted(), INPUTS)
    assert found.first_order.value == pytest.approx(parts / variance, abs=0.02)
    assert found.total.value == pytest.approx(
        (parts + interaction * np.array([1, 0, 1])) / variance, abs=0.02
    )
    assert found.main_effects[0].at.tolist() == list(range(6))
    assert found.main_effects[1].estimate.value == pytest.approx(by_ribs, abs=0.02)
    assert holds(describe(fitted(), INPUTS).mean, by_ribs.mean())


def test_integers_are_equally_likely_or_rounded():
    scores = np.random.default_rng(0).normal(size=40_000)
    values, counts = np.unique(
        rounded(uniform(1.5, 4), "n").from_scores(scores), return_counts=True
    )
    assert values.tolist() == [2, 3, 4]
    assert counts / len(scores) == pytest.approx(1 / 3, abs=0.01)
    assert np.mean(rounded(normal(3, 1), "n").from_scores(scores) == 3) == pytest.approx(
        0.383, abs=0.01
    )


@pytest.mark.parametrize(
    ("values", "span"),
    [([], [0, 360]), ([0, 120, 240], [0, 360]), ([350, 5, 20], [350, 380]), ([-20, 30], [-20, 30])],
)
def test_an_angle_with_no_distribution_keeps_to_the_arc_of_its_runs(values, span):
    assert around(360, np.array(values, dtype=float)).span.tolist() == span


def test_suggestions_can_be_run_and_go_to_levels_with_no_run():
    model = fitted(levels=4)
    none = model.runs.x[:0]
    region = DesignRegion(INPUTS, model.runs.x, none, none, none)
    learning = integrated_variance([model], region, 6, 0)
    chosen = np.vstack(
        [
            learning,
            pivoted_cholesky([model], region, 3, 0),
            expected_improvement(model, region, 2, 1, 0),
            space_filling(region, 12, "latin_hypercube", 0),
        ]
    )
    assert set(chosen[:, 0]) == set(range(6))
    assert set(chosen[:, 1]) == {1, 2, 3, 4}
    assert set(learning[:, 0]) == {4, 5}


def test_a_finite_space_is_suggested_once_over():
    none = np.empty((0, 2))
    region = DesignRegion(Inputs(INPUTS.marginals[:2]), none, none, none, none)
    assert len(np.unique(space_filling(region, 24, "sobol", 0), axis=0)) == 24
    with pytest.raises(EngineError, match="no room"):
        space_filling(region, 25, "sobol", 0)


def test_a_threshold_can_use_up_a_finite_space():
    x = np.random.default_rng(0).permutation([[k, n] for k in range(6) for n in (1.0, 2, 3, 4)])
    model = fit_model(Runs(x[6:], response(*x[6:].T, 90), input_types=TYPES[:2]))
    region = DesignRegion(Inputs(INPUTS.marginals[:2]), x[6:], x[:0], x[:0], x[:0])
    assert sorted(near_threshold(model, region, 6, 1.0, 0).tolist()) == sorted(x[:6].tolist())


def test_a_level_that_fails_is_not_held_against_those_declared_after_it():
    x = design(32, levels=4)
    region = DesignRegion(INPUTS, x[x[:, 0] != 3], x[x[:, 0] == 3], x[:0], x[:0])
    assert set(space_filling(region, 30, "sobol", 0)[:, 0]) == {0, 1, 2, 4, 5}


def test_suggestions_know_a_run_that_is_given_in_another_turn():
    x = design(60)
    fails, turned = np.abs(x[:, 2] - 265) < 65, x - [0, 0, 360] * (x[:, 2:] > 180)
    region = DesignRegion(INPUTS, turned[~fails], turned[fails], x[:0], x[:0])
    assert not region.is_new(x, 1).any()
    assert np.abs(space_filling(region, 30, "sobol", 0)[:, 2] - 265).min() > 50


def test_a_report_must_have_the_level_and_the_integer_but_may_be_a_turn_away():
    point, periods = np.array([[2, 3, 359.996]]), np.array([0, 0, 360.0])

    def reports(*run):
        return bool(match(point, tolerances(INPUTS, point), np.array([run]), np.zeros(1), periods))

    assert all(reports(2, 3, angle) for angle in (360.0, 0.0, -0.004, 719.996))
    assert not any([reports(3, 3, 360.0), reports(2, 4, 360.0), reports(2, 3, 90.0)])


def test_choices_alone_can_be_fitted():
    x = np.array([[a, b] for a in range(6) for b in range(6) if (a + b) % 3], dtype=float)
    y = np.exp(GAINS[x[:, 0].astype(int)] / 2) * (2 + GAINS[x[:, 1].astype(int)])
    model = fit_model(Runs(x, y, input_types=(TYPES[0], TYPES[0])))
    assert model.mean(np.array([[1.0, 2.0]])) == pytest.approx(np.exp(-0.6) * 2.3, rel=0.02)


def test_a_kink_is_found_across_levels():
    def kinked(level, a, b):
        return np.maximum(a + GAINS[level.astype(int)] / 4, 0.3 + b**2)

    def sample(count, seed):
        return np.column_stack([np.arange(count) % 3, points(count, 2, seed)])

    x, types = sample(90, 0), (InputType(levels=tuple("abc")), CONTINUOUS, CONTINUOUS)
    model = fit_model(Runs(x, kinked(*x.T), input_types=types))
    assert error(model, kinked, sample(300, 1)) < 0.02
    assert coverage(model, kinked, sample(300, 1)) > 0.9


def test_runs_of_one_level_are_not_left_out_together():
    x = design(42)[:, [0, 2]]
    y = response(x[:, 0], np.ones(42), x[:, 1])
    assert verdict(fit_model(Runs(x, y, input_types=TYPES[::2]))).code == "good"


def by_level(levels, y, seed=0):
    x = np.column_stack([levels, points(len(levels), 2, seed)])
    return Runs(x, y(*x.T), input_types=(TYPES[0], CONTINUOUS, CONTINUOUS))


@pytest.mark.parametrize("offsets", [GAINS, np.zeros(6)], ids=["unlike", "alike"])
def test_the_only_run_of_a_level_is_kept_but_does_not_vouch_for_its_shape(offsets):
    def y(level, a, b):
        return np.sin(3 * a) + b**2 + offsets[level.astype(int)] + (level == 3) * (0.5 + a / 3)

    runs, x = by_level(np.append(3, np.arange(39) % 3), y), by_level(np.full(100, 3), y, 1).x
    model = from_state(to_state(fit_model(runs)))
    assert not model.set_aside
    assert coverage(model, y, x) > 0.85
    assert model.extrapolated(x).all()
    assert model.predict(runs.x[:1]).std < 1e-3


def test_the_only_run_of_a_level_is_validated_as_a_new_level():
    def y(level, a, b):
        return np.exp(GAINS[level.astype(int)] / 2) * (1 + a) ** 3 / (1 + b)

    runs = by_level(np.append(5, np.arange(29) % 5), y)
    found = cross_validate(fit_model(runs), FitOptions())
    assert np.abs(found.held_out.errors).max() < runs.spread
    assert found.held_out.predicted.std.max() < 3 * runs.spread


def test_an_input_that_follows_from_the_level_is_not_told_apart_from_it():
    def y(level, density, b):
        return GAINS[level.astype(int)] + np.sin(3 * density) + b**2

    runs = by_level(np.arange(48) % 6, y)
    free = by_level(np.arange(200) % 6, y, 1).x
    runs.x[:, 1] = np.array([0.1, 0.9, 0.35, 0.0, 1.0, 0.6])[runs.x[:, 0].astype(int)]
    model = fit_model(replace(runs, y=y(*runs.x.T)))
    assert coverage(model, y, free) > 0.9
    assert "one value of input 2" in warned(model)["limited_design"]
    assert not model.extrapolated(np.column_stack([runs.x[:, :2], np.full(48, 0.5)])).any()


@pytest.mark.parametrize("angles", [(0, 180, 360), (45, 135), (30, 390)])
def test_round_off_in_a_sine_is_not_taken_for_an_effect(angles):
    x = np.column_stack([np.resize(angles, 24), points(24, 1)])
    y = np.cos(np.radians(x[:, 0])) + np.exp(x[:, 1])
    model = fit_model(Runs(x, y, input_types=(TYPES[2], CONTINUOUS)))
    predicted = model.predict(points(50, 2) * [360, 1])
    assert np.abs([predicted.mean - y.mean(), predicted.std]).max() < 10 * np.ptp(y)


def test_runs_a_turn_apart_are_held_out_together_and_do_not_conflict():
    x = np.linspace(0, 360, 7)[:, None]
    runs = Runs(x, np.sin(np.radians(x[:, 0]) + 1) ** 3, input_types=TYPES[2:])
    model = fit_model(runs, FitOptions(noise="none"))
    assert np.abs(model.leave_one_out().mean - model.runs.y)[[0, -1]].min() > 0.01
    assert "repeated_inputs" not in warned(model)
