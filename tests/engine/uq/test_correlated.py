"""Shapley effects and design points against closed forms, and the verdict under correlation."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy.special import ndtr

from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.marginals import Fixed, discrete, lognormal, normal, rounded, uniform
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.verdict import judge
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.uq.design_points import NoDesignPointError, design_points
from gpserve_engine.uq.field_sensitivity import analyse_field
from gpserve_engine.uq.reliability import probabilities
from gpserve_engine.uq.sensitivity import analyse
from harness.studies import fitted, holds, points

STANDARD = normal(0, 1)
INPUTS = Inputs([STANDARD] * 4, copula=Copula.of(4, [(0, 1, 0.8), (1, 2, -0.3)]))
R, SLOPES = INPUTS.copula.correlation, np.array([2.0, 0, 1, 1])
PLANE = Inputs([STANDARD] * 2)


def box(count, inputs):
    return 9 * points(count, inputs) - 4.5


def linear_shapley(slopes):
    """By the definition: over all subsets, from the variance that each explains."""

    def explained(known):
        covariances = (R @ slopes)[known]
        return covariances @ np.linalg.solve(R[np.ix_(known, known)], covariances)

    def effect(j):
        subsets = (list(u) for k in range(4) for u in combinations(set(range(4)) - {j}, k))
        return sum((explained([*u, j]) - explained(u)) / comb(3, len(u)) / 4 for u in subsets)

    return np.array([effect(j) for j in range(4)])


def found_at(model, inputs, threshold):
    return design_points(model, inputs, threshold, probabilities(model, inputs, threshold))


@pytest.fixture(scope="module")
def linear():
    x = box(40, 4)
    return fitted(x, x @ SLOPES, kernel="matern52", trend="linear")


@pytest.fixture(scope="module")
def bowl():
    return fitted(box(40, 2), lambda a, b: a**2 + 0.1 * b)


def test_a_linear_models_shapley_effects_and_main_effects(linear):
    found, truth = analyse(linear, INPUTS), linear_shapley(SLOPES) / (SLOPES @ R @ SLOPES)
    assert found.first_order is found.total is None
    np.testing.assert_allclose(found.shapley.value, truth, atol=0.004)
    assert holds(found.shapley, truth)
    for curve, slope in zip(found.main_effects, R @ SLOPES, strict=True):
        np.testing.assert_allclose(curve.estimate.value, slope * curve.at, atol=0.03)


def test_an_interaction_is_shared_and_few_runs_widen_the_intervals():
    """Iooss and Prieur's y = a + bc, where a and c have the correlation r."""
    inputs = Inputs([STANDARD] * 3, copula=Copula.of(3, [(0, 2, 0.7)]))
    square = inputs.copula.correlation[0, 2] ** 2
    truth = np.array([1 - square / 3, 1 / 2 + square / 6, 1 / 2 + square / 6]) / 2
    many, few = (analyse(fitted(box(n, 3), lambda a, b, c: a + b * c), inputs) for n in (40, 11))
    np.testing.assert_allclose(many.shapley.value, truth, atol=0.02)
    assert holds(many.shapley, truth)
    assert holds(few.shapley, truth)
    assert (few.shapley.upper - few.shapley.lower > many.shapley.upper - many.shapley.lower).all()


def test_a_fields_shapley_effects_at_each_point_and_overall():
    x, slopes = box(30, 4), np.linspace(SLOPES, [0, 1, -2, 0], 9)
    found = analyse_field(fit_field(FieldRuns(x, x @ slopes.T)), INPUTS)
    parts = np.column_stack([linear_shapley(each) for each in slopes])
    assert found.overall.keys() == {"shapley"}
    np.testing.assert_allclose(found.pointwise["shapley"].value, parts / parts.sum(0), atol=0.02)
    assert holds(found.overall["shapley"], parts.sum(1) / parts.sum())


def test_a_latin_hypercube_is_still_one_and_is_correlated():
    none = np.empty((0, 4))
    x = space_filling(DesignRegion(INPUTS, none, none, none, none), 300, "latin_hypercube", 0)
    assert (np.sort(300 * ndtr(x), axis=0).astype(int) == np.arange(300)[:, None]).all()
    np.testing.assert_allclose(np.corrcoef(x.T), R, atol=0.1)


def test_a_linear_models_design_point_and_both_indices(linear):
    std = np.sqrt(SLOPES @ R @ SLOPES)
    chances = probabilities(linear, INPUTS, -3 * std)
    [point] = design_points(linear, INPUTS, -3 * std, chances)
    assert (chances.side, point.index.value) == pytest.approx((-1, 3), abs=1e-3)
    assert chances.index.value == pytest.approx(3, abs=0.02)
    np.testing.assert_allclose(point.x.value, -3 * R @ SLOPES / std, atol=5e-3)
    np.testing.assert_allclose(point.importance.value, SLOPES**2 / 6, atol=2e-3)


def test_a_ratio_of_lognormals_has_its_design_point_within_the_intervals():
    inputs = Inputs([lognormal(300, 30), lognormal(150, 30)])
    spreads = np.sqrt(np.log1p(np.array([0.1, 0.2]) ** 2))
    medians = np.array([300, 150]) * np.exp(-(spreads**2) / 2)
    index, direction = np.log(medians[0] / medians[1]) / np.hypot(*spreads), spreads * [-1, 1]
    x = inputs.from_scores(box(9, 2))
    [point] = found_at(fitted(x, lambda strength, load: np.tanh(strength / load - 1)), inputs, 0)
    assert holds(point.index, index)
    assert holds(point.x, medians * np.exp(spreads * index * direction / np.hypot(*spreads)))
    assert holds(point.importance, spreads**2 / (spreads @ spreads))
    assert 1e-3 < point.index.upper - point.index.lower < 2


def test_each_way_to_fail_has_its_point(bowl):
    first, second = found_at(bowl, PLANE, 9)
    assert sorted([first.x.value[0], second.x.value[0]]) == pytest.approx([-3, 3], abs=0.01)


def test_a_choice_is_held_at_its_likeliest_level_in_a_failure(linear):
    inputs = Inputs([discrete([0, 1], [9, 1]), Fixed(0), STANDARD, STANDARD])
    [point] = found_at(linear, inputs, 6)
    np.testing.assert_allclose([*point.x.value, point.index.value], [1, 0, 2, 2, 8**0.5], atol=0.01)


def test_an_integer_with_many_values_has_a_slope_as_the_others_do():
    inputs = Inputs([STANDARD, rounded(normal(0, 100), "b")])
    [point] = found_at(fitted(box(12, 2) * [1, 100], lambda a, b: a + b / 100), inputs, 4.002)
    assert point.x.value[1] == 200
    np.testing.assert_allclose([point.index.value, *point.importance.value], [2.83, 0.5, 0.5], 0.01)


def test_an_output_that_sits_on_its_bound_never_passes_it():
    model = fitted(box(20, 2), lambda a, b: np.minimum(a + b, 0), bounds=(-np.inf, 0))
    inputs = Inputs([normal(1, 1)] * 2)
    chances = probabilities(model, inputs, 0.5)
    assert (chances.side, chances.above.value, chances.above.upper) == (1, 0, 0)
    with pytest.raises(NoDesignPointError, match="not found"):
        design_points(model, inputs, 0.5, chances)


def test_a_correlation_does_not_hide_from_the_verdict_that_an_input_has_two_levels():
    x = np.column_stack([np.arange(32) % 2, points(32, 1)])
    model = fitted(x, lambda a, b: a + b**2, kernel="matern52")
    held = cross_validate(model, FitOptions(kernel="matern52")).held_out
    for marginal in (uniform(0, 1), normal(50, 1)):
        inputs = Inputs([marginal] * 2, copula=Copula.of(2, [(0, 1, 0.1)]))
        assert judge(model, held, independent=False, inputs=inputs).code == "limited_design"


@pytest.mark.parametrize(
    ("inputs", "threshold", "reason"),
    [
        (Inputs([STANDARD, Fixed(0)]), 0.01, "medians"),
        (Inputs([discrete([0, 3], [99, 1]), STANDARD]), 5, "once the others"),
        (Inputs([Fixed(0), STANDARD]), 1e6, "not found"),
        (Inputs([discrete([0, 3]), Fixed(0)]), 5, "no continuous"),
    ],
)
def test_no_design_point_has_its_reason(bowl, inputs, threshold, reason):
    with pytest.raises(NoDesignPointError, match=reason):
        found_at(bowl, inputs, threshold)
