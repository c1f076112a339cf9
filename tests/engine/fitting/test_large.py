"""Fits to very many runs, scaled down: here 600 are too many for an exact process."""

from dataclasses import replace

import numpy as np
import pytest

from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.learning_curve import learning_curve
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.fitting.report import describe
from gpserve_engine.models.state import from_state, to_state
from harness.kinds import scaled_down
from harness.studies import coarse, coverage, error, fitted, ladder, points, smooth, warned

X, TEST = points(3_000), points(1_000)
NOISE = np.random.default_rng(1).normal(size=3_000)


@pytest.fixture(autouse=True, scope="module")
def _few_are_many():
    with scaled_down():
        yield


def ridges(a, b, c):
    return np.sin(25 * (a - b + c / 2)) * (1 + c) + 2 * a


@pytest.fixture(scope="module")
def ridged():
    return fitted(X, ridges)


def test_it_finds_detail_and_directions_that_a_sample_cannot_show(ridged):
    assert describe(ridged).approximation is not None
    inner = 0.05 + 0.9 * TEST  # a corner lies past the last ridge that any run has seen
    assert error(ridged, ridges, inner) < error(fitted(X[:300], ridges), ridges, inner) / 100
    assert any("combinations of the inputs" in each for each in ridged.explanation)
    assert 0.92 < coverage(ridged, ridges, TEST) < 0.99
    assert 0.4 < coverage(ridged, ridges, TEST, 0.5) < 0.65


def test_it_is_unsure_beyond_the_runs(ridged):
    assert coverage(ridged, ridges, TEST + np.array([1.2, 0, 0])) > 0.9
    for distance in (1e3, 1e6, 1e90):
        assert ridged.predict(TEST[:50] + distance).std.min() > ridged.runs.spread


def test_validation_measures_the_error_on_new_runs(ridged):
    held = cross_validate(ridged, FitOptions()).held_out
    measured = np.median(np.abs(held.y - held.predicted.mean))  # one corner would rule a mean
    assert 0.7 < measured / np.median(np.abs(ridged.mean(TEST) - ridges(*TEST.T))) < 2


def test_noise_is_averaged_over_all_the_runs_and_reported():
    model = fitted(X, smooth(*X.T) + NOISE)
    assert error(model, smooth, TEST) < 0.6 * error(
        fitted(X[:400], smooth(*X[:400].T) + NOISE[:400]), smooth, TEST
    )
    assert model.noise_std(TEST, smooth(*TEST.T)) == pytest.approx(1, rel=0.15)
    latent = model.predict(TEST, include_noise=False)
    assert np.mean(np.abs(latent.mean - smooth(*TEST.T)) < 2 * latent.std) > 0.85
    assert np.median(latent.std) < 0.25


@pytest.mark.parametrize("stated", [False, True])
def test_noise_that_varies(stated):
    stds = 0.05 + 2 * X[:, 0] ** 2
    model = fitted(X, smooth(*X.T) + stds * NOISE, stds if stated else None)
    assert np.median(model.predict(X[:300]).std / stds[:300]) == pytest.approx(1, rel=0.2)
    quiet, loud = model.predict(np.array([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]])).std
    assert loud > 8 * quiet


def test_errors_that_are_rare_still_count_in_the_std():
    chance = 0.02 * X[:, 0]
    model = fitted(X, 1.0 * (np.random.default_rng(2).random(3_000) < chance))
    predicted = model.predict(TEST)
    assert np.mean(np.abs(predicted.mean - 0.02 * TEST[:, 0]) < 2 * predicted.std) > 0.9


@pytest.mark.parametrize("y_std", [None, np.ones(3_000)], ids=["fitted", "stated"])
def test_repeats_are_fitted_by_their_means(y_std):
    x = np.repeat(points(60), 50, axis=0)
    model = fitted(x, smooth(*x.T) + NOISE, y_std)
    assert len(model.runs) == 3_000
    assert error(model, smooth, TEST) < 0.05
    assert 0.92 < coverage(model, smooth(*TEST.T) + NOISE[:1_000], TEST) < 0.98


def test_precise_repeats_lose_nothing_to_single_runs():
    def decades(a, b, c):
        return np.exp(4 * np.sin(3 * a * b) + 3 * c)

    x = np.repeat(points(60), 12, axis=0)
    model = fitted(x, decades(*x.T) * (1 + 1e-4 * NOISE[:720]))
    assert error(model, decades, TEST) < 2 * error(fitted(points(60), decades), decades, TEST)


def test_very_many_repeats_have_a_learning_curve_and_cannot_outgrow_their_factor():
    x = np.repeat(points(20), 510, axis=0)
    runs = Runs(x, smooth(*x.T) + np.random.default_rng(0).normal(size=len(x)))
    new = Runs(points(10_000), smooth(*points(10_000).T), ids=20_000 + np.arange(10_000))
    model = fit_model(runs)
    curve = learning_curve(model.runs, FitOptions(), model=model, most_rows=300)
    assert list(curve.rows) == [209]
    with pytest.raises(EngineError, match="exact, which 10,020 rows cannot be"):
        condition(model, runs.joined(new))


def test_a_rare_level_is_learned_and_no_surer_than_its_runs_allow():
    def by_level(a, b, level):
        return np.sin(5 * a + level) * (1 + b) + np.sin(7 * level)

    x = np.column_stack([X[:1_000, :2], np.where(np.arange(1_000) < 15, 3, np.arange(1_000) % 3)])
    types = (CONTINUOUS, CONTINUOUS, InputType(levels=tuple("abcd")))
    model = fit_model(Runs(x, by_level(*x.T), input_types=types))
    rare = np.column_stack([TEST[:, :2], np.full(1_000, 3)])
    assert error(model, by_level, rare) < 0.03
    assert coverage(model, by_level, rare) > 0.9


def test_the_steps_of_a_sweep_do_not_vouch_for_each_other():
    x = np.repeat(points(15), 200, axis=0)
    x[:, 0] = np.resize(np.linspace(0, 1, 200), 3_000)
    model = fitted(x, lambda a, b, c: np.sin(4 * a + 3 * b) * np.cos(5 * c))
    assert coverage(model, lambda a, b, c: np.sin(4 * a + 3 * b) * np.cos(5 * c), TEST) > 0.9
    assert not model.noise_std(TEST, model.mean(TEST)).any()


def test_a_grid_is_honest_between_its_levels():
    def waves(a, b, c):
        return np.tanh(20 * (a - 0.43)) + np.sin(3 * b) + c

    x = np.stack(np.meshgrid(*[np.linspace(0, 1, 12)] * 3), axis=-1).reshape(-1, 3)
    assert coverage(fitted(x, waves), waves, TEST) > 0.9


def test_wrong_runs_are_set_aside_and_failed_ones_counted():
    y = smooth(*X.T)
    y[:20], y[20:25], y[25:30] = -999, y[20:25] + 3, np.nan
    model = fitted(X, y)
    assert (model.set_aside, model.failed_runs) == (tuple(range(25)), 5)
    assert error(model, smooth, TEST) < 1e-4


def test_runs_that_miss_together_are_a_feature():
    bump = 3 * np.maximum(1 - np.sum((X[:1_500] - 0.4) ** 2, axis=1) / 0.015, 0)
    assert 3 < np.count_nonzero(bump) < 10
    assert not fitted(X[:1_500], smooth(*X[:1_500].T) + bump).set_aside


def test_a_penalty_that_fills_a_region_leaves_it_unknown():
    x = X[:800]
    is_failed = x[:, 0] + x[:, 1] > 1.5
    model = fitted(x, np.where(is_failed, 1e6, smooth(*x.T)))
    assert model.set_aside == tuple(np.flatnonzero(is_failed))
    assert model.predict(np.array([[0.9, 0.9, 0.5]])).std > smooth(*x.T).std()


def test_a_peak_whose_tails_vanish():
    y = np.exp(-np.sum((X[:800] - 0.4) ** 2, axis=1) / 5e-4)
    model = from_state(to_state(fitted(X[:800], y)))
    assert model.mean(X[[y.argmax()]]) > 0.5 * y.max()


@pytest.mark.parametrize("rows", [500, 3_000])
def test_a_kink_stays_sharp(rows, monkeypatch):
    monkeypatch.setattr("gpserve_engine.fitting.regimes.MOST_ROWS", 300)

    def kink(a, b, c):
        return np.maximum(2 * a + np.sin(5 * c), 1 + 2 * b**2)

    model = fitted(X[:rows], kink)
    assert error(model, kink, TEST) < 1e-4
    assert coverage(model, kink, TEST) > 0.9


def test_a_constant():
    model = fitted(X, np.full(3_000, 7.0))
    assert model.predict(TEST[:5]).mean == pytest.approx(7)
    assert "constant_output" in warned(model)


def test_the_order_of_the_rows_changes_nothing(ridged):
    assert fitted(X[::-1], ridges).mean(TEST[:20]) == pytest.approx(ridged.mean(TEST[:20]))


def test_a_refit_screens_new_runs_and_refuses_another_simulator(ridged):
    new = Runs(TEST[:60], ridges(*TEST[:60].T), ids=5_000 + np.arange(60))
    spoilt = replace(new, y=new.y + 50 * (np.arange(60) == 3))
    updated = from_state(to_state(condition(ridged, ridged.runs.joined(spoilt))))
    assert (updated.set_aside, len(updated.runs)) == ((5_003,), 3_059)
    with pytest.raises(EngineError, match="do not hold the new runs"):
        condition(ridged, ridged.runs.joined(replace(new, y=new.y + 0.02)))


def test_very_many_cheap_runs_help_a_few_dear_ones():
    runs = ladder((coarse, 2_000), (smooth, 12))
    model = from_state(to_state(fit_model(runs)))
    assert describe(model).approximation is not None
    assert (
        error(model, smooth, TEST) < error(fit_model(replace(runs, cheaper=())), smooth, TEST) / 2
    )
