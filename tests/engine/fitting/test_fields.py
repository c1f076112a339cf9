"""The default fit of a field: what it chooses, how well it predicts, and what it refuses."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.lattice import Lattice
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.fit import check_field, condition_field, fit_field
from gpserve_engine.fitting.fields.pooling import PooledProblem
from gpserve_engine.fitting.fields.refit import field_on_runs
from gpserve_engine.fitting.fields.screening import screen_field
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.kernels import MATERN52
from gpserve_engine.models.alignment import Warp
from gpserve_engine.models.state import from_state, to_state
from harness.fields import (
    EAST,
    FIELDS,
    NORTH,
    QUERIES,
    S,
    X,
    coverage,
    error,
    example,
    fitted_field,
)
from harness.studies import points, warned

PLAIN, PULSE = FIELDS["plain"], FIELDS["pulse"]
QUICK = {"kernel": "matern52", "input_transform": "none", "restarts": 0}


def noise(count, seed):
    return np.random.default_rng(seed).normal(size=(count, len(S)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("kind", "gain"), [("plain", 1), ("log", 10), ("pulse", 30), ("blob", 10)])
def test_it_beats_scikit_learn_and_its_intervals_hold(kind, gain):
    field, function = example(kind), FIELDS[kind]
    peer = GaussianProcessRegressor(1.0 * Matern(np.ones(3), (0.1, 100), nu=2.5), normalize_y=True)
    truth = function(QUERIES)
    theirs = np.mean((peer.fit(X, function(X)).predict(QUERIES) - truth) ** 2)
    assert gain * error(field, function) < np.sqrt(theirs / truth.var(axis=0).mean())
    assert coverage(field, function) > 0.9
    assert (field.encoding.alignment is not None) == (kind in ("pulse", "blob"))


def test_a_textbook_fit_is_scikit_learns_with_the_same_kernel():
    options = QUICK | {"length_scales": (1.0, 2.0, 1.5), "trend": "zero", "noise": "none"}
    field, y = fitted_field(X, PULSE, options | {"calibrate": False}), PULSE(X)
    peer = GaussianProcessRegressor(Matern([1.0, 2.0, 1.5], "fixed", nu=2.5), alpha=1e-11)
    expected = y.mean(axis=0) + peer.fit(X, y - y.mean(axis=0)).predict(QUERIES)
    assert_allclose(field.mean(QUERIES), expected, atol=1e-4)


def test_the_pooled_likelihood_is_the_sum_of_its_scores_and_has_that_gradient():
    columns, options = PLAIN(X)[:, [10, 40, 70]], FitOptions(output_transform="none")
    form, rows = Form(MATERN52, "constant", noisy=True, warped=True), np.arange(len(X))
    problem = PooledProblem(Runs(X, columns[:, 0]), options, columns[:, 1:], np.array([1.0, 0.5]))
    pooled, start = problem.likelihood(form, rows, []), problem.start(MATERN52)
    start.input_warps = [0.3, -0.5, 0.8]
    alone = [Problem(Runs(X, each), options).likelihood(form, rows, []) for each in columns.T]

    def total(vector):
        return np.dot([1, 1, 0.5], [each.at(vector).value for each in alone])

    moved = start.array + 0.1 * (np.arange(len(start.array)) < 6)
    change = pooled.at(moved).value - pooled.at(start.array).value
    assert change == pytest.approx(total(moved) - total(start.array))
    gradient = pooled.at(start.array).expand().gradient
    assert_allclose(gradient[:8], approx_fprime(start.array, total, 1e-6)[:8], atol=1e-3)


def test_a_map_is_found_from_shuffled_coordinates_or_from_its_values():
    y, order = FIELDS["blob"](X), np.random.default_rng(0).permutation(len(EAST))
    assert Lattice.of(y, None).shape == (22, 18)
    assert Lattice.of(PULSE(X), None).shape == (len(S),)
    assert Lattice.of(y, np.column_stack([EAST, NORTH + EAST / 7])).shape == (len(EAST),)
    field = fitted_field(X, y[:, order], QUICK, coordinates=np.column_stack([EAST, NORTH])[order])
    assert error(field, lambda x: FIELDS["blob"](x)[:, order]) < 0.02


def test_the_order_of_the_runs_repeats_and_failures_change_nothing():
    rows = np.append(np.random.default_rng(0).permutation(len(X)), [3, 7, 0])
    y = PLAIN(X)[rows]
    y[-1] = np.nan
    field = fitted_field(X[rows], y)
    assert_array_equal(field.predict(QUERIES).upper, example("plain").predict(QUERIES).upper)
    assert (field.failed_runs, len(field.runs)) == (1, len(X))


@pytest.mark.parametrize(("scale", "offset"), [(1e-80, 0), (-1e90, 0), (1, 1e7)])
def test_units_do_not_matter(scale, offset):
    field = fitted_field(X, offset + scale * PLAIN(X), QUICK)
    assert error(field, lambda x: offset + scale * PLAIN(x)) < 0.03
    assert coverage(field, offset + scale * PLAIN(QUERIES)) > 0.9


@pytest.mark.parametrize("declared", [{}, {"y_std": np.full((30, len(S)), 0.05)}])
def test_noise_is_in_the_std_and_not_in_the_paths(declared):
    field = fitted_field(points(30), PLAIN(points(30)) + 0.05 * noise(30, 0), QUICK, **declared)
    assert 0.93 < coverage(field, PLAIN(QUERIES) + 0.05 * noise(len(QUERIES), 1)) < 0.985
    assert field.noise_std(QUERIES).mean() == pytest.approx(0.05, rel=0.25)
    assert np.diff(field.paths(QUERIES[:1], 20, 0), 2).std() < 0.05
    assert "fitted as noise" in " ".join(field.explanation)


def test_a_constant_field_and_one_that_follows_no_input_say_so():
    field = fitted_field(X, np.tile(np.sin(S), (len(X), 1)))
    assert_allclose(field.mean(QUERIES[:1])[0], np.sin(S), atol=1e-12)
    assert list(warned(field)) == ["constant_output"]
    assert "no_skill" in warned(fitted_field(X, noise(len(X), 0).cumsum(axis=1), QUICK))


@pytest.mark.parametrize(
    "spoil", [lambda y: 0 * y, lambda y: 1e3 * y, lambda y: y + 1e30 * (S == 0)]
)
def test_a_wrong_run_is_set_aside(spoil):
    y = PLAIN(X)
    y[9] = spoil(y[9])
    field = fitted_field(X, y, QUICK, ids=100 + np.arange(len(X)))
    assert field.set_aside == (109,)
    assert "Row 109" in warned(field)["set_aside"]
    assert error(field, PLAIN) < 0.03


def test_a_run_of_zeros_among_moving_pulses_is_set_aside_unless_it_has_no_load():
    y = PULSE(X)
    y[9] = 0
    assert screen_field(FieldRuns(X, y), spared=()).set_aside == (9,)
    assert screen_field(FieldRuns(X, y), spared=[9]).set_aside == ()
    load = np.abs(X[:, 2:] - X[9, 2])
    assert screen_field(FieldRuns(X, load**2 * PLAIN(X)), spared=()).set_aside == ()


def test_bounds_hold_whether_declared_or_shown():
    def clipped(x):
        return np.maximum(PLAIN(x) - 5.8, 0)

    field = fitted_field(X, clipped, QUICK, bounds=(-np.inf, 1.3))
    assert field.bounds == (0, 1.3)
    for values in (*vars(field.predict(3 * QUERIES)).values(), field.paths(QUERIES, 5, 0)):
        assert values.min() >= 0
    assert field.predict(3 * QUERIES).upper.max() == 1.3


def test_a_limited_design_and_a_level_with_no_run_are_flagged_and_wide():
    types = (CONTINUOUS, CONTINUOUS, InputType(levels=("steel", "brass", "oak")))
    x = np.column_stack([X[:, :2], np.arange(len(X)) % 2])
    field = fitted_field(x, PLAIN, QUICK, input_types=types)
    known, unrun = (np.array([[0.5, 0.5, level]]) for level in (1.0, 2.0))
    assert_allclose(field.mean(known), PLAIN(known), atol=0.02)
    assert (field.extrapolated(known), field.extrapolated(unrun)) == (False, True)
    assert field.predict(unrun).std.mean() > 0.2
    assert "unrun_levels" in warned(field)
    assert "limited_design" in warned(fitted_field(X[:, [0, 0, 1]], PLAIN, QUICK))


def test_cheap_runs_help_three_dear_ones_and_useless_ones_do_no_harm():
    cheap = FieldRuns(X, 0.9 * PLAIN(X) + 0.1 * S, ids=100 + np.arange(len(X)))
    field = fitted_field(points(3), PLAIN, QUICK, cheaper=(cheap,))
    assert error(field, PLAIN) < error(fitted_field(points(3), PLAIN, QUICK), PLAIN) / 4
    assert coverage(field, PLAIN) > 0.9
    assert_allclose(from_state(to_state(field)).mean(QUERIES), field.mean(QUERIES))
    useless = (replace(cheap, y=noise(len(X), 0)),)
    alone, misled = (fitted_field(points(12), PULSE, QUICK, cheaper=each) for each in ((), useless))
    assert error(misled, PULSE) < 1.2 * error(alone, PULSE)


@pytest.mark.parametrize("kind", FIELDS)
def test_conditioning_on_the_same_runs_changes_nothing(kind):
    field = example(kind)
    again = condition_field(from_state(to_state(field)), FieldRuns(X, FIELDS[kind](X)))
    assert_allclose(again.mean(QUERIES), field.mean(QUERIES), atol=1e-5)


def test_conditioning_learns_shapes_that_the_earlier_modes_lack():
    def waves(x):
        return np.sin(8 * S * (1 + x[:, :1])) + x[:, 1:2] * np.cos(20 * S * x[:, 2:])

    options = QUICK | {"length_scales": (0.5, 2.0, 0.3), "noise": "none"}
    earlier, x = fitted_field(X[:5], waves, options), np.vstack([X[:5], points(80)])
    field = condition_field(earlier, FieldRuns(x, waves(x)))
    assert len(field.modes) > 2 * len(earlier.modes)
    assert error(field, waves) < error(earlier, waves) / 2


def test_conditioning_widens_the_std_for_a_shape_that_only_new_runs_show():
    def event(x):
        return PLAIN(x) + 3 * np.maximum(x[:, :1] - 0.55, 0) * np.sin(25 * S)

    x = np.vstack([X * [0.5, 1, 1], points(15, seed=2)])
    earlier, runs = fitted_field(x[: len(X)], event), FieldRuns(x, event(x))
    assert coverage(condition_field(earlier, runs), event) > 0.8
    # Validation must not learn from the runs that it is about to score.
    blind = field_on_runs(earlier, runs.usable())
    assert (blind.std_factor, len(blind.modes)) == (earlier.std_factor, len(earlier.modes))
    assert coverage(blind, event) < 0.7


def test_a_shifted_variance_does_not_fall_to_nothing_beside_a_spike():
    template = np.zeros((1, len(S))), np.where(np.arange(len(S)) == 40, 1, 1e-3)[None]
    shift, warp = (np.array([[S[1] / 2]]), np.zeros((1, 1))), Warp(0, shifts=True, stretches=False)
    _, variance = warp.moments(template, shift, len(S), np.zeros(1))
    assert (variance.min(), variance.max()) == pytest.approx((1e-3, 0.5005))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"x": X[:2], "y": PLAIN(X[:2])}, {}, "at least 3"),
        ({"y": np.full((len(X), 5), np.nan)}, {}, "All 24 of its runs failed"),
        ({"y": PLAIN(X) * np.where(X[:, :1] == X[4, 0], 1e200, 1)}, {}, "Row 4 holds a number"),
        ({"y": PLAIN(X) - 5}, {"output_transform": "log"}, "must stay on one side"),
        ({}, {"variance": 2.0}, "variance cannot be given for a field"),
    ],
)
def test_what_cannot_be_fitted_is_refused_at_once(changes, options, message):
    with pytest.raises(EngineError, match=message):
        check_field(replace(FieldRuns(X, PLAIN(X)), **changes), FitOptions(**options))


def test_a_run_past_a_declared_bound_is_refused():
    with pytest.raises(EngineError, match="past the output's bound"):
        fit_field(FieldRuns(X, PLAIN(X), bounds=(5.0, np.inf)))
