"""Statistics and indices of fields, against closed forms and the true function."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.marginals import discrete, normal, uniform
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.uq import reliability
from gpserve_engine.uq.field_sensitivity import analyse_field
from gpserve_engine.uq.field_statistics import describe_field
from gpserve_engine.uq.summaries import fit_summary

T = np.linspace(0, 1, 21)
SHAPES = np.array([np.sin(np.pi * T), T, 2 * T**2])  # of a, b and ab; all are 0 at T = 0
NORMAL = Inputs([normal(0, 1)] * 3)  # the third plays no part


def bilinear(x):
    return np.column_stack([x[:, 0], x[:, 1], x[:, 0] * x[:, 1]]) @ SHAPES


def runs_of(function, count, inputs=3, seed=0, reach=3.5):
    x = reach * (2 * stats.qmc.LatinHypercube(inputs, rng=seed).random(count) - 1)
    return FieldRuns(x, function(x))


def holds(estimate, truth, slack=1e-9):
    return (estimate.lower - slack <= truth) & (truth <= estimate.upper + slack)


@pytest.fixture(scope="module")
def field():
    return fit_field(runs_of(bilinear, 30))


def test_statistics_at_each_point_have_their_closed_form(field):
    inputs = Inputs([normal(1, 0.5), discrete([0.5]), normal(0, 1)])
    found = describe_field(field, inputs, [0.05, 0.99])
    slope = SHAPES[0] + 0.5 * SHAPES[2]
    mean, std = slope + 0.5 * SHAPES[1], 0.5 * slope
    truths = [mean, std, *(mean + stats.norm.ppf(p) * std for p in (0.05, 0.99))]
    for estimate, truth in zip([found.mean, found.std, *found.quantiles], truths, strict=True):
        assert estimate.value == pytest.approx(truth, abs=0.01)
        assert holds(estimate, truth).all()
        assert np.max(estimate.upper - estimate.lower) < 0.05


def test_indices_have_their_closed_form_and_count_each_point_by_its_variance(field):
    found, (a, b, both) = analyse_field(field, NORMAL), SHAPES[:, 1:] ** 2
    first, total = np.array([a, b, 0 * a]), np.array([a + both, b + both, 0 * a])
    for kind, parts in {"first_order": first, "total": total}.items():
        pointwise, overall = found.pointwise[kind], found.overall[kind]
        assert np.isnan(pointwise.value[:, 0]).all()
        assert pointwise.value[:, 1:] == pytest.approx(parts / (a + b + both), abs=0.02)
        assert overall.value == pytest.approx(parts.sum(1) / np.sum(a + b + both), abs=0.01)
        assert holds(overall, parts.sum(1) / np.sum(a + b + both)).all()


def test_a_point_too_faint_for_the_modes_gets_no_confident_index():
    field = fit_field(runs_of(lambda x: np.hstack([1e8 * np.sin(x[:, :1] / 2 + T), x[:, 2:]]), 20))
    found = analyse_field(field, NORMAL).pointwise["total"]
    assert holds(found.take(np.s_[:, -1]), np.array([0, 0, 1])).all()
    assert found.lower[0, :-1].min() > 0.95


def test_intervals_hold_the_error_of_a_rough_surrogate_over_several_designs():
    def wave(x):
        return np.sin(1.5 * x[:, :1] + 2 * T) * (2 + np.sin(2 * x[:, 1:]))

    inputs = Inputs([uniform(-2, 2)] * 2)
    y = wave(4 * stats.qmc.Sobol(2, rng=0).random(2**14) - 2)
    truths, inside, errors = (y.mean(axis=0), y.std(axis=0), np.quantile(y, 0.9, axis=0)), [], []
    for seed in range(4):
        found = describe_field(fit_field(runs_of(wave, 11, 2, seed, 2)), inputs, [0.9], seed=seed)
        inside += map(holds, (found.mean, found.std, *found.quantiles), truths)
        errors.append(np.abs(found.mean.value - truths[0]).mean())
    assert np.mean(errors) > 0.02  # far more than sampling could account for
    assert np.mean(inside) > 0.88


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(field, scale, offset):
    other = fit_field(runs_of(lambda x: scale * bilinear(x) + offset, 30))
    std = describe_field(other, NORMAL, [0.5]).std.value / scale
    assert std == pytest.approx(np.linalg.norm(SHAPES, axis=0), abs=0.02)
    total = analyse_field(other, NORMAL).overall["total"].value
    assert total == pytest.approx(analyse_field(field, NORMAL).overall["total"].value, abs=0.005)


def test_a_field_that_never_varies_has_no_spread_and_no_indices():
    constant = fit_field(runs_of(lambda x: np.tile(T, (len(x), 1)), 8))
    found = describe_field(constant, NORMAL)
    assert found.mean.value == pytest.approx(T)
    assert found.std.upper == pytest.approx(0, abs=1e-12)
    assert analyse_field(constant, NORMAL).overall == {}


def test_a_rare_peak_has_its_closed_form_wherever_it_lies():
    def pulse(x):
        distance = np.arange(60) - np.rint(30 + 5 * x[:, 2:])
        return (10 + x[:, :1] + x[:, 1:2]) * np.exp(-(distance**2) / 8)

    runs = runs_of(pulse, 30)
    for summary, signed, side in [("maximum", runs, 1), ("minimum", replace(runs, y=-runs.y), -1)]:
        found = reliability.probabilities(fit_summary(signed, summary), NORMAL, side * 16.0)
        rare = found.above if side > 0 else found.below
        assert rare.value == pytest.approx(stats.norm.sf(6 / np.sqrt(2)), rel=0.1)
