"""Each kind of field, held to the whole interface."""

import copy

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.fit import field_bytes
from gpserve_engine.fitting.report import describe
from gpserve_engine.models.alignment import Warp, resample
from gpserve_engine.models.band import Band
from gpserve_engine.models.state import from_state, to_state
from harness.fields import FIELDS, QUERIES, X, example
from harness.studies import fitted, smooth

NEAR = 0.3 + 0.4 * QUERIES[:4]


@pytest.fixture(params=FIELDS)
def field(request):
    return example(request.param)


def stored(field):
    return orjson.loads(orjson.dumps(to_state(field), option=orjson.OPT_SERIALIZE_NUMPY))


def test_the_mean_is_the_same_through_every_door(field):
    assert_allclose(field.mean(NEAR), field.predict(NEAR).mean, atol=1e-9)
    assert_allclose(field.mean(NEAR), field.predict(NEAR, include_noise=False).mean, atol=1e-9)
    assert field.nbytes < field_bytes(len(X), 3, field.size)


def test_gradients_match_differences(field):
    for j, step in enumerate(1e-3 * np.eye(3)):
        high, low = field.predict(NEAR + step), field.predict(NEAR - step)
        for gradient, name, share in (
            (field.gradient, "mean", 0.01),
            (field.std_gradient, "std", 0.1),
        ):
            expected = (getattr(high, name) - getattr(low, name)) / 2e-3
            assert np.linalg.norm(gradient(NEAR)[..., j] - expected) < share * np.linalg.norm(
                expected
            )


def test_paths_and_ensembles_scatter_as_the_std_says(field):
    predicted = field.predict(NEAR, include_noise=False)
    function = field.ensemble(QUERIES, 192, np.random.default_rng(0))
    for draws in (field.paths(NEAR, 400, 0), np.array([function(NEAR, k) for k in range(192)])):
        size = np.linalg.norm(predicted.std)
        assert np.linalg.norm(draws.mean(axis=0) - predicted.mean) < 0.3 * size
        assert np.linalg.norm(draws.std(axis=0)) == pytest.approx(size, rel=0.35)
    assert_allclose(function(NEAR[:2], 5), function(NEAR, 5)[:2], atol=1e-6)
    assert field.prior_paths(NEAR, 3, 0).std(axis=0).mean() > 3 * predicted.std.mean()


def test_paths_are_smooth_along_the_field():
    deviations = example("plain").paths(NEAR, 20, 0) - example("plain").mean(NEAR)
    assert np.diff(deviations, 2).std() < 0.05 * deviations.std()


def test_far_from_the_runs_it_is_flagged_finite_and_wide(field):
    x = np.array([[4.0, 4.0, 4.0], [1e300, -1e300, 0.0]])
    predicted = field.predict(x)
    assert field.extrapolated(x).all()
    assert np.isfinite([*vars(predicted).values()]).all()
    assert np.median(predicted.std[0]) > 0.1 * np.median(field.mean(X).std(axis=0))


def test_the_scores_and_their_weights_account_for_the_variance():
    field = example("plain")
    variances = np.array([each.predict(NEAR).std ** 2 for each in field.scores])
    total = np.mean(field.predict(NEAR).std ** 2, axis=1)
    assert (field.score_weights @ variances).sum() == pytest.approx(total.sum(), rel=0.01)


def test_a_follower_is_kriged_and_held_out_as_if_it_were_alone():
    options = {"kernel": "matern52", "length_scales": (1.0, 2.0, 1.5), "variance": 3.0}
    options |= {"output_transform": "none", "trend": "linear", "noise": 0.01, "calibrate": False}
    guide, alone = fitted(X, smooth, **options), fitted(X, np.sin(X @ [1, 2, 3]), **options)
    band = Band(guide, alone.runs.y[:, None])
    assert_allclose(band.mean(NEAR)[:, 1], alone.mean(NEAR))
    assert_allclose(band.gradient(NEAR)[:, 1], alone.gradient(NEAR))
    without = alone.condition(alone.runs.take(np.arange(1, len(X))))
    assert band.held_out(guide.runs)[0][0, 1] == pytest.approx(without.mean(alone.runs.x[:1])[0])


def test_leave_one_out_takes_runs_in_any_order_and_any_of_them():
    field, runs = example("plain"), FieldRuns(X, FIELDS["plain"](X))
    whole, rows = field.leave_one_out(runs).mean, np.array([5, 2])
    assert_allclose(field.leave_one_out(runs, rows=rows).mean, whole[rows])
    assert_allclose(field.leave_one_out(runs.take(np.arange(len(X))[::-1])).mean, whole[::-1])
    assert np.abs(whole - runs.y).mean() > 2 * np.abs(field.mean(X) - runs.y).mean()


def test_resampling_matches_a_spline_along_either_axis():
    ticks, places = np.linspace(0, 1, 40), np.random.default_rng(0).random((1, 30))
    values = np.sin(3 * ticks[:, None] + 2 * ticks**2)
    for axis in (0, 1):
        expected = CubicSpline(ticks, values, axis=axis)(places[0])
        assert_allclose(resample(values[None], places, axis)[0], expected, atol=2e-5)


def test_an_uncertain_shift_blurs_a_wave_as_the_closed_form_says():
    warp, std = Warp(0, shifts=True, stretches=False, lower=-0.5, upper=1.5), 0.02
    wave, phase = np.sin(10 * np.linspace(-0.5, 1.5, 400))[None], 10 * np.linspace(0.1, 1.1, 50)
    mean, variance = warp.moments(
        (wave, 0 * wave), (np.array([[-0.1]]), np.array([[std**2]])), 50, np.ones(1)
    )
    expected = np.sin(phase) * np.exp(-50 * std**2)
    square = (1 - np.cos(2 * phase) * np.exp(-200 * std**2)) / 2
    assert_allclose(mean[0], expected, atol=1e-5)
    assert_allclose(variance[0], square - expected**2, atol=1e-4)


def test_the_stored_field_predicts_and_reports_the_same(field):
    again = from_state(stored(field))
    assert_allclose(again.predict(QUERIES).mean, field.predict(QUERIES).mean, atol=1e-9)
    assert_allclose(again.predict(QUERIES).upper, field.predict(QUERIES).upper, atol=1e-9)
    assert describe(again) == describe(field)


@pytest.mark.parametrize("damage", ["text", [1.5, -2], {"a": 1}, -7])
def test_damage_to_any_part_of_a_stored_field_is_reported(damage):
    intact = stored(example("blob"))
    own = (
        "unit",
        "transform",
        "alignment",
        "followers",
        "band_weights",
        "centre",
        "modes",
        "parts",
    )
    paths = [(each,) for each in (*own, "truncation", "noise", "std_factor")]
    paths += [("alignment", each) for each in intact["alignment"]]
    paths += [
        ("alignment", "warps", 0, each) for each in ("axis", "anchor", "upper", "rate", "end_rates")
    ]
    for *route, last in paths:
        state = place = copy.deepcopy(intact)
        for key in route:
            place = place[key]
        place[last] = damage
        with pytest.raises(EngineError, match="damaged"):
            from_state(state)


def test_a_field_cannot_be_stored_within_a_field():
    state = stored(example("plain"))
    state["parts"][0] = stored(example("plain"))
    with pytest.raises(EngineError, match="damaged"):
        from_state(state)
