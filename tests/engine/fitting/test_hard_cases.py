"""Data that break other Gaussian-process tools, under the default options."""

from dataclasses import replace

import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting import search
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions


def points(count, inputs=2, seed=0):
    return np.random.default_rng([seed, count]).uniform(size=(count, inputs))


def wavy(x):
    return np.sin(4 * x[:, 0]) + x[:, 1] ** 2 + 0.5 * x[:, 0] * x[:, 1] + 2


def runs_of(function, x):
    return Runs(x, function(x))


def score(model, x, y):
    """The error over the output's std, and the coverage of two stds."""
    predicted = model.predict(x)
    errors = predicted.mean - y
    return np.sqrt(np.mean(errors**2)) / np.std(y), np.mean(abs(errors) < 2 * predicted.std)


def warned(model):
    return {each.code: each.message for each in model.warnings}


TEST = points(500)


def test_the_std_of_an_almost_linear_output_is_real_on_and_beside_the_data():
    x = points(40)
    model = fit_model(Runs(x, 3 * x[:, 0] - 2 * x[:, 1] + 0.001 * x[:, 0] * x[:, 1]))
    queries = np.vstack([x, x + 1e-7])
    std = model.predict(queries).std
    assert np.all((std > 0) & (std < 1e-3))
    np.testing.assert_allclose(np.sqrt(np.diag(model.covariance(queries))), std, rtol=1e-6)


@pytest.mark.parametrize(
    "y",
    [
        np.sin(range(7)),
        np.sqrt(range(7)),
        [1, 3, 2, 5, 4, 6, 5],
        [0, 1, 0.5, -1, 2, 0.3, 1],
        [0, 1, 0, 1, 0, 1, 0],
    ],
)
def test_paths_pass_through_the_data_and_agree_at_a_repeated_point(y):
    x = np.arange(7.0)[:, None]
    grid = np.append(np.arange(0, 6.25, 0.25), 2.25)[:, None]
    paths = fit_model(Runs(x, np.array(y, float))).paths(grid, 20, seed=0)
    np.testing.assert_allclose(paths[:, :25:4] - y, 0, atol=1e-3 * np.ptp(y))
    np.testing.assert_array_equal(paths[:, 9], paths[:, -1])


def test_the_std_stays_above_round_off_where_a_trend_fits_exactly():
    x = 1 + points(30)
    model = fit_model(Runs(x, x[:, 0] ** 3 / x[:, 1]))
    predicted = model.predict(1 + TEST)
    assert np.all(abs(predicted.mean - (1 + TEST[:, 0]) ** 3 / (1 + TEST[:, 1])) < predicted.std)
    assert np.all(predicted.std > 1e-11)
    surrounded = ~model.extrapolated(1 + TEST)
    assert surrounded.mean() > 0.6
    assert np.all(predicted.std[surrounded] < 1e-5)


def test_a_repeated_row_and_the_order_of_rows_change_nothing():
    runs = runs_of(wavy, points(20))
    shuffled = runs.take(np.random.default_rng(0).permutation([*range(20), 3]))
    first, second = fit_model(runs), fit_model(shuffled)
    np.testing.assert_equal(vars(first.predict(TEST)), vars(second.predict(TEST)))
    assert not second.warnings


def test_a_point_is_predicted_the_same_alone_and_in_company():
    model = fit_model(runs_of(wavy, points(30)))
    together = model.predict(TEST)
    for row in (0, 255, 256, 499):
        alone = model.predict(TEST[row : row + 1])
        assert alone.mean[0] == pytest.approx(together.mean[row], abs=1e-3 * alone.std[0])
        assert alone.std[0] == pytest.approx(together.std[row], rel=1e-3)


def test_kept_rows_that_disagree_are_fitted_as_noise_and_named():
    runs = runs_of(wavy, points(20))
    runs = Runs(np.vstack([runs.x, runs.x[5]]), np.append(runs.y, 1.1 * runs.y[5]))
    model = fit_model(runs, FitOptions(outliers="keep"))
    assert "Rows 5 and 20" in warned(model)["repeated_inputs"]
    predicted = model.predict(runs.x[5:6])
    assert predicted.lower[0] < 1.05 * runs.y[5] < predicted.upper[0]
    assert predicted.std[0] > 0.01 * runs.y[5]
    assert score(model, TEST, wavy(TEST))[0] < 0.2


def test_kept_rows_that_disagree_are_found_among_more_than_the_search_uses():
    runs = runs_of(wavy, points(500))
    runs = Runs(np.vstack([runs.x, runs.x[5]]), np.append(runs.y, 1.1 * runs.y[5]))
    model = fit_model(runs, FitOptions(outliers="keep"))
    assert all(each.hyperparameters.noise > 0 for each in model.processes)
    assert score(model, points(300), wavy(points(300)))[0] < 0.01


def with_history(x, seed):
    closing_in = (points(30, seed=seed) - 0.5) * 0.5 ** np.arange(1, 31)[:, None]
    return np.vstack([x, np.array([0.6, 0.3]) + closing_in])


def test_an_optimisers_history_does_no_harm_elsewhere():
    ratios = []
    for seed in range(10):
        x = points(20, seed=seed)
        models = [fit_model(runs_of(wavy, each)) for each in (x, with_history(x, seed))]
        before, after = (score(each, TEST, wavy(TEST))[0] for each in models)
        ratios.append(after / before)
    assert np.exp(np.mean(np.log(ratios))) < 1.05
    assert max(ratios) < 2


def test_solver_noise_that_shows_only_in_an_optimisers_history_is_found():
    x = with_history(points(20), 0)
    model = fit_model(Runs(x, wavy(x) + 1e-4 * np.random.default_rng(0).normal(size=50)))
    assert model.predict(x[-1:]).std == pytest.approx([1e-4], rel=0.5)
    assert score(model, TEST, wavy(TEST))[0] < 0.02


@pytest.mark.parametrize("factor", [1e8, 1e-12])
def test_physical_units_are_as_good_as_friendly_ones(factor):
    x, test = points(40, 3), points(300, 3)
    y, truth = wavy(x) + x[:, 2], wavy(test) + test[:, 2]
    lower, width = np.array([1.9e11, 1e-3, 1.7e9]), np.array([0.2e11, 2e-3, 100])
    friendly, _ = score(fit_model(Runs(x, y)), test, truth)
    model = fit_model(Runs(lower + width * x, factor * y))
    error, coverage = score(model, lower + width * test, factor * truth)
    assert error < 2 * friendly
    assert coverage > 0.9


@pytest.mark.parametrize("factor", [1e8, 1e-12])
def test_a_change_of_scale_alone_changes_nothing(factor):
    runs, scales = runs_of(wavy, points(25)), np.array([1e11, 1e-3])
    expected = fit_model(runs).predict(TEST)
    found = fit_model(Runs(runs.x * scales, runs.y * factor)).predict(TEST * scales)
    assert np.all(abs(found.mean / factor - expected.mean) < 0.01 * expected.std)
    np.testing.assert_allclose(found.std / factor, expected.std, rtol=0.01)


@pytest.mark.parametrize("value", [2500 / 3, 0.0, -1e-12])
def test_a_constant_output_is_that_constant_with_a_notice(value):
    model = fit_model(Runs(points(20), np.full(20, value)))
    predicted = model.predict(TEST)
    assert list(warned(model)) == ["constant_output"]
    assert np.all(predicted.mean == value)
    assert np.all(predicted.std <= 1e-12 * abs(value) + 1e-90)


def test_a_constant_input_is_harmless_until_it_is_queried_elsewhere():
    x = np.column_stack([points(30), np.full(30, 2e11)])
    model = fit_model(runs_of(wavy, x))
    assert "input 3" in warned(model)["constant_input"]
    queries = np.array([[0.5, 0.5, 2e11], [0.5, 0.5, 3e11]])
    predicted = model.predict(queries)
    assert model.extrapolated(queries).tolist() == [False, True]
    assert predicted.mean == pytest.approx(wavy(queries), abs=1e-3)
    assert predicted.std[1] > 0.1 > 50 * predicted.std[0]


def test_inputs_that_follow_from_one_another_still_take_a_linear_trend():
    x, test = (np.column_stack([each, each @ [1, 2]]) for each in (points(30), TEST))
    assert (
        score(fit_model(runs_of(wavy, x), FitOptions(trend="linear")), test, wavy(test))[0] < 0.01
    )


def test_failed_runs_are_left_out_and_counted():
    runs = runs_of(wavy, points(40))
    failed = runs.x[:, 0] > 0.8
    model = fit_model(replace(runs, y=np.where(failed, np.nan, runs.y)))
    assert model.failed_runs == failed.sum() > 0
    np.testing.assert_array_equal(model.mean(TEST), fit_model(runs.take(~failed)).mean(TEST))


@pytest.mark.parametrize("transform", ["auto", "log"])
def test_known_noise_is_exact_at_quiet_rows_and_smoothed_at_the_others(transform):
    x, y_std = points(40), np.tile([1e-6, 0.5], 20)
    truth = 5 * wavy(x)
    runs = Runs(x, truth + y_std * np.random.default_rng(0).normal(size=40), y_std)
    mean = fit_model(runs, FitOptions(output_transform=transform)).mean(x)
    np.testing.assert_allclose(mean[::2], runs.y[::2], atol=1e-3)
    assert np.std((mean - truth)[1::2]) < 0.3 * np.std((runs.y - truth)[1::2])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: np.round(y, 3),
        lambda y: y + 0.02 * np.random.default_rng(len(y)).normal(size=len(y)),
    ],
)
def test_intervals_cover_undeclared_noise(spoil):
    x = points(80)
    model = fit_model(Runs(x, spoil(wavy(x))))
    assert score(model, TEST, spoil(wavy(TEST)))[1] > 0.9
    scatter = np.std(spoil(wavy(TEST)) - wavy(TEST))
    assert 0.7 * scatter < np.median(model.predict(TEST).std) < 2 * scatter


@pytest.mark.parametrize("seed", range(4))
def test_a_model_without_skill_says_so(seed):
    x = points(12, 1, seed)
    assert "no_skill" in warned(fit_model(Runs(x, np.sin(60 * x[:, 0]))))


def test_an_unused_input_is_reported_without_alarm():
    model = fit_model(replace(runs_of(wavy, points(40, 3)), input_names=("a", "b", "colour")))
    assert not model.warnings
    assert "No effect of colour is seen in these runs." in model.explanation


@pytest.mark.parametrize("threshold", ["SEARCH_ROWS", "BLEND_ROWS"])
def test_nothing_jumps_where_the_method_changes(threshold, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_ROWS", 60)
    monkeypatch.setattr(search, "BLEND_ROWS", 120)
    size = getattr(search, threshold)

    def bumpy(x):
        return wavy(x) + np.exp(-30 * ((x - 0.4) ** 2).sum(axis=1))

    models = [fit_model(runs_of(bumpy, points(200)[:rows])) for rows in (size, size + 1)]
    below, above = (score(each, TEST, bumpy(TEST)) for each in models)
    assert above[0] < 1.3 * below[0]
    assert above[1] == pytest.approx(below[1], abs=0.04)
    assert any("used 60 of the rows" in each for each in models[1].explanation)
