"""Every kind of model keeps the whole of `Emulator`'s promise."""

import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.refit import condition
from gpserve_engine.fitting.report import describe
from gpserve_engine.models.state import from_state, to_state
from gpserve_engine.uq.sensitivity import analyse
from harness.kinds import KINDS, example
from harness.studies import cube, expected_improvement, integrated_variance, near_threshold, points

X = 1.2 * points(40) - 0.1


@pytest.fixture(params=KINDS)
def model(request):
    return example(request.param)


def test_gradients_match_differences(model):
    for value, gradient in [
        (model.mean, model.gradient),
        (lambda x: model.predict(x).std, model.std_gradient),
    ]:
        expected = np.transpose([(value(X + h) - value(X - h)) / 2e-5 for h in 1e-5 * np.eye(3)])
        np.testing.assert_allclose(gradient(X), expected, rtol=0.02, atol=2e-3 * model.runs.spread)


def test_paths_covariance_and_ensemble_agree_with_predictions(model):
    predicted, slack = model.predict(X, include_noise=False), 2e-3 * model.runs.spread
    covariance = model.covariance(X, include_noise=False)
    assert np.sqrt(covariance.diagonal()) == pytest.approx(predicted.std)
    assert np.linalg.eigvalsh(covariance).min() > -1e-6 * covariance.max()
    paths, draws = model.paths(X, 20_000, 0), model.ensemble(X, np.random.default_rng(0))(X)
    assert np.all(np.abs(paths.mean(axis=0) - predicted.mean) <= 0.2 * predicted.std + slack)
    assert paths.std(axis=0) == pytest.approx(predicted.std, rel=0.3, abs=5 * slack)
    assert np.all(np.abs(draws.mean(axis=0) - predicted.mean) <= predicted.std + slack)


def test_it_is_stored_and_read_back(model):
    loaded = from_state(to_state(model))
    for name, values in vars(model.predict(X, 0.5)).items():
        np.testing.assert_array_equal(getattr(loaded.predict(X, 0.5), name), values)
    assert (loaded.extrapolated(X) == model.extrapolated(X)).all()
    assert describe(loaded) == describe(model)


def places(state, path=()):
    for key, value in state.items() if isinstance(state, dict) else enumerate(state):
        yield (*path, key)
        if isinstance(value, dict | list) and key != "components":
            yield from places(value, (*path, key))


def test_damage_to_its_state_is_reported_or_harmless(model):
    for *path, last in places(to_state(model)):
        for damage in (None, "text", np.zeros(2), -7):
            inner = state = to_state(model)
            for key in path:
                inner = inner[key]
            inner[last] = damage
            try:
                loaded = from_state(state)
            except EngineError:
                continue
            assert np.isfinite(loaded.predict(X[:2]).std).all()


def test_it_takes_other_runs(model):
    runs, new = model.runs, np.array([[0.31, 0.62, 0.47]])
    more = runs.take(np.arange(1, len(runs))).joined(
        Runs(new, model.mean(new), ids=np.array([999]))
    )
    updated = from_state(to_state(condition(model, more)))
    assert 999 in updated.runs.row_ids
    assert np.median(np.abs(updated.mean(X) - model.mean(X))) < 0.01 * runs.spread


def test_it_gives_suggestions_and_indices(model):
    x = model.runs.x
    region = DesignRegion(cube(3), x, x[:0], points(2), x[:0])
    chosen = np.vstack(
        [
            integrated_variance([model], region, 2, 0),
            expected_improvement(model, region, 1, 1, 0),
            near_threshold(model, region, 2, float(np.quantile(model.runs.y, 0.8)), 0),
        ]
    )
    assert ((chosen >= 0) & (chosen <= 1)).all()
    total = analyse(model, cube(3)).total
    assert np.all((total.lower <= total.value) & (total.value <= total.upper))
    assert total.value.sum() > 0.9
