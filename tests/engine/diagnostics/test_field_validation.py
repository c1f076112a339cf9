import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.diagnostics import validation
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import HeldOut, hold_out, measure, scored_rows
from gpserve_engine.diagnostics.verdict import judge
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.emulator import Prediction

T = np.linspace(0, 1, 400)
QUICK = FitOptions(kernel="matern52", trend="constant", restarts=0)


def sampled(count, seed=0):
    x = np.random.default_rng(seed).uniform(size=(count, 2))
    return FieldRuns(x, 50 * T + np.sin(3 * x[:, :1] + 4 * T) * (1 + x[:, 1:]))


def held(y, mean, std):
    return HeldOut(np.arange(len(y)), y, Prediction.normal(mean, np.full(y.shape, std), 1.96))


def left_out(runs):
    field = fit_field(runs, QUICK)
    return field, cross_validate(field, QUICK, runs=runs.take(field.runs.row_ids))


def test_skill_is_measured_against_the_mean_field():
    y = sampled(30).y
    mean = y + np.random.default_rng(1).normal(0, 0.3, y.shape)
    expected = r2_score(y, mean, multioutput="variance_weighted")
    assert measure(held(y, mean, 0.3)).r2 == pytest.approx(expected)


def test_coverage_counts_runs_as_its_evidence_and_leaves_out_fixed_points():
    y = sampled(20).y
    y[:, 100:] = 7
    mean = y.copy()
    mean[:3, :100] += 1
    metrics = measure(held(y, mean, 0.1))
    expected = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert (metrics.count, metrics.coverage_2sigma, metrics.coverage_95) == (20, 0.85, 0.85)
    assert metrics.coverage_interval == pytest.approx(expected)


def test_leave_one_out_foretells_the_error_on_new_runs():
    field, found = left_out(sampled(36))
    test = measure(hold_out(field, sampled(200, seed=1)))
    assert found.refits == 5
    assert 0.4 < measure(found.held_out).rmse / test.rmse < 4
    assert judge(field, found.held_out, independent=False).code == "good"


def test_thousands_of_values_in_a_few_runs_do_not_vouch_for_a_field():
    field = fit_field(sampled(36), QUICK)
    verdict = judge(field, hold_out(field, sampled(10, seed=1)), independent=True)
    assert verdict.code == "too_few_runs"
    assert verdict.message.startswith("10 test runs")


def test_fields_that_the_inputs_do_not_explain_show_no_skill():
    field, found = left_out(FieldRuns(sampled(70).x, sampled(70, seed=5).y))
    assert judge(field, found.held_out, independent=False).code == "no_skill"


def test_of_too_many_values_the_same_runs_are_scored_whatever_others_there_are(monkeypatch):
    monkeypatch.setattr(validation, "MOST_VALUES", 20 * len(T))
    runs = sampled(100)
    fewer = runs.take(np.arange(90)[::-1])
    assert len(hold_out(fit_field(sampled(10), QUICK), runs).ids) == 20
    assert len(np.intersect1d(scored_rows(runs), fewer.row_ids[scored_rows(fewer)])) >= 17
