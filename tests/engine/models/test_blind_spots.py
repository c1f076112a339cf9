"""What a design cannot show is wide and flagged, and what it can stays sharp."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

from gpserve_engine.data import beam
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import normal, uniform
from gpserve_engine.data.mixtures import find_mixtures
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.relations import design_blind_spots, find_relations, nearest
from gpserve_engine.uq.sensitivity import analyse
from gpserve_engine.uq.statistics import describe
from harness.studies import (
    coverage,
    cube,
    error,
    expected_improvement,
    fitted,
    holds,
    integrated_variance,
    pivoted_cholesky,
    points,
    smooth,
    verdict,
    warned,
)


def one_at_a_time(steps, inputs=3):
    values = np.linspace(0, 1, steps)[:, None]
    return np.vstack([np.where(np.arange(inputs) == j, values, 0.5) for j in range(inputs)])


def region(inputs, x):
    return DesignRegion(inputs, x, x[:0], x[:0], x[:0])


def coupled(a, b, c):
    return 5 + a + 2 * b + np.sin(2 * c) + 4 * (a - 0.5) * (b - 0.5)


@pytest.mark.parametrize("steps", [3, 5, 13])
def test_one_input_at_a_time_cannot_show_an_interaction(steps):
    model, inside = fitted(one_at_a_time(steps), coupled), points(300)
    assert coverage(model, coupled, inside) > 0.95
    assert model.extrapolated(inside).mean() > 0.99
    assert "No run varies two inputs together among a, b and c" in warned(model)["limited_design"]


def test_along_its_axes_such_a_study_is_as_sharp_as_ever():
    model, along = fitted(one_at_a_time(13), coupled), one_at_a_time(40)
    assert not model.extrapolated(along).any()
    assert model.predict(along).std.max() < 1e-3
    found = verdict(model)
    assert found.code == "limited_design"
    assert "vary several at once" in found.message


def test_statistics_inherit_the_doubt_and_suggestions_mend_it():
    x = one_at_a_time(13)
    model, y = fitted(x, coupled), coupled(*points(100_000).T)
    found = describe(model, cube(3), [0.99])
    assert holds(found.std, y.std())
    assert holds(found.quantiles.estimate, np.quantile(y, 0.99))
    x = np.vstack([x, integrated_variance([model], region(cube(3), x), 15, 0)])
    mended = fitted(x, coupled)
    assert "limited_design" not in warned(mended)
    assert error(mended, coupled, points(300)) < 0.01
    assert "limited_design" not in warned(condition(model, Runs(x, coupled(*x.T))))


def test_two_levels_cannot_show_curvature():
    corners = np.array(list(product([-1.0, 1.0], repeat=6)))
    model, inside = fitted(corners, (corners**2).sum(axis=1)), 2 * points(300, 6) - 1
    assert coverage(model, (inside**2).sum(axis=1), inside) > 0.95
    assert model.predict(corners).std.max() < 1e-6
    assert not model.extrapolated(corners).any()
    found = verdict(model)
    assert found.code == "limited_design"
    assert "two levels cannot show curvature" in found.message


@pytest.mark.parametrize("levels", [5, 7, 11])
def test_a_grid_is_honest_between_its_levels(levels):
    def output(a, b):
        return (30 + 5 * a * np.sin(5 * a)) * (4 + np.exp(-5 * b))

    model = fitted(np.array(list(product(np.linspace(0, 1, levels), repeat=2))), output)
    assert coverage(model, output, points(500, 2)) > 0.88
    assert not model.extrapolated(points(500, 2)).any()


def test_a_grid_does_not_reward_a_log_that_is_wild_between_its_levels():
    def output(a, b):
        return np.sin(3 * a) * np.exp(b)

    model = fitted(np.array(list(product(np.linspace(0, 1, 6), repeat=2))), output)
    assert error(model, output, points(500, 2)) < 0.01


def test_a_few_materials_hold_at_their_own_values():
    def stiffness(a, b, c):
        return np.array([3.0, 1.0, 4.0, 1.5])[c.astype(int)] * (1 + a) + np.sin(2 * b)

    x, test = (np.column_stack([points(n, 2), np.arange(n) % 4]) for n in (60, 200))
    model = fitted(x, stiffness)
    assert error(model, stiffness, test) < 0.01
    assert model.extrapolated(np.array([[0.5, 0.5, 1], [0.5, 0.5, 1.5]])).tolist() == [False, True]
    found = verdict(model)
    assert found.code == "limited_design"
    assert all(word in found.message for word in ("values of c", "categorical", "integer"))


@pytest.mark.parametrize("tie", [lambda a: a, np.sqrt, lambda a: np.sin(2 * a)])
def test_inputs_that_are_tied_cannot_be_told_apart(tie):
    def output(a, b):
        return 10 + 3 * a**2 - 2 * np.sin(2 * b)

    a, line = points(35, 1)[:, 0], np.linspace(0.15, 0.85, 100)
    model, line = fitted(np.column_stack([a, tie(a)]), output), np.column_stack([line, tie(line)])
    np.testing.assert_array_equal(
        model.predict(line).std, model.without_blind_spots.predict(line).std
    )
    assert model.predict(line).std.max() < 1e-3
    assert coverage(model, output, points(400, 2)) > 0.93
    assert model.extrapolated(points(400, 2)).mean() > 0.95
    assert "(a and b), so their effects cannot be told apart" in verdict(model).message
    total = analyse(model, cube(2)).total
    assert np.all(total.upper - total.lower > 0.5)


def test_a_product_of_inputs_among_the_inputs_is_found():
    x = 1 + 3 * points(40, 4)
    x[:, 3] = x[:, 0] * x[:, 1] / x[:, 2] ** 0.5
    assert "a, b, c and d" in warned(fitted(x, x.sum(axis=1) + np.sin(x[:, 0])))["limited_design"]


@pytest.mark.parametrize("acquire", [integrated_variance, pivoted_cholesky])
def test_suggestions_leave_a_relation_unless_asked_to_keep_it(acquire):
    x = points(30)
    x[:, 1] = x[:, 0] ** 2
    model = fitted(x, smooth)
    kept = replace(cube(3), relation=partial(nearest, find_relations(model.runs)))
    left, stayed = (acquire([model], region(each, x), 4, 0) for each in (cube(3), kept))
    assert np.abs(left[:, 1] - left[:, 0] ** 2).min() > 0.05
    assert stayed[:, 1] == pytest.approx(stayed[:, 0] ** 2, abs=1e-6)


@pytest.mark.parametrize("digits", [15, 2])
def test_a_mixture_is_judged_sampled_and_suggested_where_its_runs_lie(digits):
    def strength(a, b, c, d):
        return 3 * a + 2 * b + c + 8 * a * b - 4 * c * d

    random = np.random.default_rng(0)
    x, others = (random.dirichlet(np.ones(4), count) for count in (40, 100_000))
    x = x.round(digits)
    others = others[((x.min(axis=0) < others) & (others < x.max(axis=0))).all(axis=1)]
    model = fitted(x, strength)
    found = verdict(model)
    assert found.code == "good"
    assert "a, b, c and d sum to 1" in found.message
    assert model.extrapolated(np.array([[0.25] * 4, [0.35] * 4])).tolist() == [False, True]
    inputs = Inputs([uniform(each.min(), each.max()) for each in x.T], find_mixtures(x))
    assert describe(model, inputs).mean.value == pytest.approx(strength(*others.T).mean(), rel=0.03)
    for chosen in (
        integrated_variance([model], region(inputs, x), 5, 0),
        expected_improvement(model, region(inputs, x), 2, 1, 0),
    ):
        assert chosen.sum(axis=1) == pytest.approx(1, abs=1e-9)


def test_the_steps_of_a_sweep_are_held_out_together():
    def swing(time, frequency, damping):
        return np.exp(-damping * time) * np.cos((4 + 12 * frequency) * time)

    def sweeps(count):
        return np.array([[t, *each] for each in points(count, 2) for t in np.linspace(0, 2, 28)])

    model = fitted(sweeps(10), swing)
    held = cross_validate(model, FitOptions()).held_out
    reported, true = held.errors.std() / held.y.std(), error(model, swing, sweeps(50))
    assert true / 2 < reported < 3 * true
    assert coverage(model, swing, sweeps(50)) > 0.88


def test_an_exact_fit_proves_nothing_beyond_the_hull():
    x, test = beam.tutorial_points(42, 80), beam.tutorial_points(123, 2_000)
    model = fitted(x, beam.evaluate(x)["max_curvature"])
    predicted, flagged = model.predict(test), model.extrapolated(test)
    misses = np.abs(predicted.mean - beam.evaluate(test)["max_curvature"])
    assert np.sum(misses > 1e-6) > 10
    assert flagged[misses > 1e-9].all()
    assert np.max(misses / predicted.std) < 4
    assert predicted.std[~flagged].max() < 1e-9


@pytest.mark.parametrize("law", ["uniform", "normal", "lognormal"])
def test_scattered_runs_are_seldom_taken_for_a_limited_design(law):
    found = []
    for seed, rows, inputs in product(range(12), (6, 12, 25, 60, 200), (2, 5, 10)):
        x = getattr(np.random.default_rng([seed, rows]), law)(size=(rows, inputs))
        runs = Runs(x, x.sum(axis=1))
        found.append(bool(design_blind_spots(runs)))
    assert np.mean(found) < 0.03


def test_the_models_own_doubt_is_not_reported_as_an_effect():
    x = 1 + points(50)
    model = fitted(x, lambda a, b, c: a * b**2)
    total = analyse(model, Inputs([uniform(1, 2), uniform(1, 2), normal(500, 100)])).total
    assert total.value[2] < 0.05
    assert total.value[1] > total.value[0] > 0.1


@pytest.mark.parametrize("seed", range(10))
def test_a_wave_that_is_too_fast_for_its_runs_has_no_skill(seed):
    assert "no_skill" in warned(fitted(points(12, 1, seed), lambda a: np.sin(60 * a)))
