from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error

from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate, split
from gpserve_engine.diagnostics.validation import (
    LEVELS,
    HeldOut,
    hold_out,
    measure,
    wilson_interval,
)
from gpserve_engine.diagnostics.verdict import judge, prefer_test
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.emulator import Prediction

TEXTBOOK = FitOptions("squared_exponential", "constant", "none", "none", "none", calibrate=False)
MATERN = replace(TEXTBOOK, kernel="matern52")


def sampled(function, count, inputs, seed=0, noise=0.0):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(count, inputs))
    return Runs(x, function(x) + noise * random.standard_normal(count))


def smooth(x):
    return np.sin(3 * x[:, 0]) + x[:, -1] ** 2


def held(y, mean, std):
    std = np.broadcast_to(std, y.shape)
    return HeldOut(
        np.arange(len(y)), y, Prediction(mean, std, mean - 1.96 * std, mean + 1.96 * std)
    )


def verdict_of(runs, options):
    model = fit_model(runs, options)
    return judge(model, cross_validate(model, options).held_out, independent=False)


@pytest.mark.parametrize("scale", [1, 1e-170, 1e90])
def test_errors_agree_with_scikit_learn_at_any_scale(scale):
    y, error = np.random.default_rng(0).normal([[5], [0]], [[2], [0.3]], size=(2, 50))
    metrics = measure(held(scale * y, scale * (y + error), scale))
    assert metrics.r2 == pytest.approx(r2_score(y, y + error))
    assert metrics.rmse / scale == pytest.approx(root_mean_squared_error(y, y + error))
    assert metrics.nrmse == pytest.approx(root_mean_squared_error(y, y + error) / y.std())
    assert metrics.relative_l2 == pytest.approx(np.linalg.norm(error) / np.linalg.norm(y))


@pytest.mark.parametrize("std", [0.5, 1, 2])
def test_calibration_of_normal_errors_has_its_closed_form(std):
    y = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    metrics = measure(held(y, np.zeros_like(y), std))
    expected = 2 * stats.norm.cdf(std * stats.norm.ppf((1 + LEVELS) / 2)) - 1
    assert LEVELS[[0, -1]].tolist() == [0.05, 0.99]
    assert metrics.calibration == pytest.approx(expected, abs=1e-3)
    assert metrics.coverage_2sigma == pytest.approx(2 * stats.norm.cdf(2 * std) - 1, abs=1e-3)


@pytest.mark.parametrize(("covered", "count"), [(0, 5), (19, 20), (20, 20), (482, 500)])
def test_the_sampling_interval_agrees_with_scipy(covered, count):
    expected = stats.binomtest(covered, count).proportion_ci(method="wilson")
    assert wilson_interval(covered, count) == pytest.approx(tuple(expected))


def test_a_constant_has_no_undefined_metric_but_a_missed_one_is_a_miss():
    y = np.full(30, 833.3)
    exact, missed = measure(held(y, y, 0.0)), measure(held(y, y + 1, 0.0))
    assert (exact.relative_l2, exact.nrmse, exact.r2, exact.coverage_2sigma) == (
        0,
        None,
        None,
        None,
    )
    assert (missed.r2, missed.coverage_2sigma) == (None, 0)
    assert measure(held(0 * y, 0 * y, 0.0)).relative_l2 is None


def test_known_noise_of_test_runs_counts_and_failed_ones_do_not():
    model, test = fit_model(sampled(smooth, 40, 2), MATERN), sampled(smooth, 400, 2, 1, noise=0.2)
    test.y[:10] = np.nan
    told = measure(hold_out(model, replace(test, y_std=np.full(400, 0.2))))
    assert told.count == 390
    assert told.coverage_2sigma == pytest.approx(0.954, abs=0.03)
    assert told.coverage_95 == pytest.approx(0.95, abs=0.03)
    assert measure(hold_out(model, test)).coverage_2sigma < 0.2


@pytest.mark.parametrize("fixed", [{}, {"length_scales": (0.5, 0.7), "variance": 2, "noise": 0.1}])
def test_leave_one_out_equals_real_refits_with_repeats_held_out_together(fixed):
    runs = sampled(smooth, 15, 2, noise=0.1)
    runs.x[14] = runs.x[3]
    options = replace(MATERN, trend="linear", **{"noise": "fit"} | fixed)
    found = cross_validate(fit_model(runs, options), options)
    assert found.refits == 14
    for place, row in enumerate(found.held_out.ids):
        others = runs.take((runs.x != runs.x[row]).any(axis=1))
        expected = fit_model(others, options).predict(runs.x[[row]])
        round_off = 1e-3 * expected.std[0]  # a refit that finds no noise has a nearly singular K
        assert found.held_out.predicted.mean[place] == pytest.approx(
            expected.mean[0], abs=round_off
        )
        assert found.held_out.predicted.std[place] == pytest.approx(expected.std[0], abs=round_off)


def test_a_run_has_no_say_in_its_own_prediction():
    runs, options = sampled(smooth, 12, 2), FitOptions()
    changed = replace(runs, y=runs.y + 0.5 * (np.arange(12) == 7))
    before, after = (cross_validate(fit_model(each), options) for each in (runs, changed))
    place = list(before.held_out.ids).index(7)
    one, other = before.held_out.predicted, after.held_out.predicted
    assert other.mean[place] == pytest.approx(one.mean[place], abs=1e-3 * one.std[place])
    assert other.std[place] == pytest.approx(one.std[place], rel=1e-3)


def test_refits_track_independent_coverage_where_the_closed_form_flatters():
    def bumpy(x):
        return np.sin(4 * x).sum(axis=1) + 2 * x[:, 0] * x[:, 1]

    found = []
    for seed in range(4):
        model = fit_model(sampled(bumpy, 20, 6, seed), TEXTBOOK)
        left_out, test = cross_validate(model, TEXTBOOK), sampled(bumpy, 500, 6, seed=99)
        kinds = (left_out.held_out, left_out.closed_form, hold_out(model, test))
        found.append([measure(each).coverage_2sigma for each in kinds])
        assert judge(model, left_out.held_out, independent=False).code != "good"
    refitted, closed_form, true = np.mean(found, axis=0)
    assert closed_form > true + 0.2
    assert refitted == pytest.approx(true, abs=0.12)


def test_runs_added_after_tuning_need_no_refit():
    runs = sampled(smooth, 30, 2)
    model = condition(fit_model(runs.take(np.arange(10)), MATERN), runs)
    old = model.runs.row_ids < 10
    found = cross_validate(model, MATERN, tuned_on=old)
    moved = found.held_out.predicted.mean != found.closed_form.predicted.mean
    assert found.refits == 10
    assert moved.tolist() == old.tolist()


def test_folds_hold_each_row_once():
    x = np.repeat(np.arange(23.0), 2)[:, None]
    folds = split(Runs(x, np.arange(46.0)), 5)
    assert sorted(np.concatenate(folds)) == list(range(46))
    assert all(len(fold) == 2 * len(np.unique(x[fold])) for fold in folds)


@pytest.mark.parametrize(
    ("runs", "options", "code", "words"),
    [
        (sampled(smooth, 60, 2), MATERN, "good", "60 left-out runs"),
        (sampled(smooth, 3, 2), MATERN, "too_few_runs", "at least 30"),
        (sampled(smooth, 80, 1, noise=0.3), replace(MATERN, noise="fit"), "good", "noise"),
        (sampled(lambda x: 0 * x[:, 0] + 7, 30, 2), FitOptions(), "good", "is 7 in all"),
        (sampled(lambda x: 0 * x[:, 0], 40, 2, noise=1), MATERN, "no_skill", "Do not use"),
        (
            sampled(smooth, 60, 2),
            replace(MATERN, variance=1e-6, length_scales=(1, 1)),
            "over_confident",
            "too narrow",
        ),
    ],
)
def test_the_verdict_names_what_is_wrong(runs, options, code, words):
    verdict = verdict_of(runs, options)
    assert verdict.code == code
    assert words in verdict.message


def test_runs_in_tight_clusters_are_not_called_good():
    def wavy(x):
        return np.sin(12 * x[:, 0]) * np.cos(9 * x[:, 1])

    random = np.random.default_rng(0)
    x = np.repeat(random.uniform(size=(5, 2)), 10, axis=0) + 0.003 * random.normal(size=(50, 2))
    model = fit_model(Runs(x, wavy(x)), MATERN)
    left_out = cross_validate(model, MATERN).held_out
    assert measure(left_out).nrmse < 0.01
    assert measure(hold_out(model, sampled(wavy, 500, 2))).nrmse > 0.5
    assert "the runs cluster" in judge(model, left_out, independent=False).message


@pytest.mark.parametrize(
    ("left_out", "test", "test_rows", "preferred"),
    [
        ("over_confident", "good", 500, True),
        ("over_confident", "good", 35, False),
        ("good", "no_skill", 35, True),
        ("good", "too_few_runs", 5, False),
        ("good", "over_confident", 5, True),
    ],
)
def test_a_small_test_set_can_only_make_the_verdict_worse(left_out, test, test_rows, preferred):
    assert prefer_test(left_out, 80, test, test_rows) == preferred


def test_a_conserved_quantity_with_round_off_is_judged_as_a_constant():
    random = np.random.default_rng(0)
    model = fit_model(Runs(random.random((35, 2)), 300 * (1 + random.uniform(-2e-14, 2e-14, 35))))
    held = cross_validate(model, FitOptions()).held_out
    assert judge(model, held, independent=False).code == "good"
