"""A model as plain data, and as options sent back."""

import copy
from dataclasses import fields

import numpy as np
import orjson
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.fitting.report import describe
from gpserve_engine.models.state import from_state, to_state

X = np.random.default_rng(0).uniform(1, 4, size=(25, 2))
RUNS = Runs(X, X[:, 0] ** 3 / X[:, 1] + np.sin(3 * X[:, 1]))
QUERIES = np.random.default_rng(1).uniform(-1, 6, size=(30, 2))


def stored(model):
    return orjson.loads(orjson.dumps(to_state(model), option=orjson.OPT_SERIALIZE_NUMPY))


def assert_same_predictions(first, second, tolerance):
    expected, found = first.predict(QUERIES), second.predict(QUERIES)
    for name, values in vars(expected).items():
        np.testing.assert_allclose(getattr(found, name), values, rtol=tolerance)


@pytest.fixture(scope="module")
def model():
    return fit_model(RUNS)


def test_a_stored_model_predicts_and_reports_the_same(model):
    loaded = from_state(stored(model))
    assert_same_predictions(model, loaded, 0)
    assert describe(loaded) == describe(model)


def test_a_model_still_loads_where_its_matrix_no_longer_factorises():
    x = np.linspace(0, 1, 60)[:, None]
    model = fit_model(
        Runs(x, np.sin(x[:, 0])), FitOptions("squared_exponential", "constant", "none")
    ).without_blind_spots
    state = stored(model)
    state["components"][0]["diagonal"] = [0.0] * 60
    predicted = from_state(state).predict(x + 0.003)
    np.testing.assert_array_equal(predicted.mean, model.predict(x + 0.003).mean)
    assert np.all(predicted.std < 1e-4)


def test_a_kind_from_a_newer_version_is_refused(model):
    with pytest.raises(EngineError, match="upgrade gpserve"):
        from_state(stored(model) | {"kind": "hologram"})


@pytest.mark.parametrize("damage", [None, "text", [1.5, -2], {"a": 1}])
def test_damage_to_any_field_of_a_component_is_reported(model, damage):
    intact = stored(model)
    for field, value in intact["components"][0].items():
        if value is damage or (field, damage) in [
            ("inflation", None),
            ("centre", [1.5, -2]),
            ("coefficients", [1.5, -2]),
        ]:
            continue  # these are valid
        state = copy.deepcopy(intact)
        state["components"][0][field] = damage
        with pytest.raises(EngineError, match="damaged"):
            from_state(state)


def test_conditioning_on_the_same_rows_changes_nothing(model):
    assert_same_predictions(model, condition(model, RUNS), 1e-12)


def test_conditioning_learns_a_new_row_even_beyond_the_logs_origin():
    model = fit_model(Runs(X, X[:, 0] ** 3 / X[:, 1] * (2 + np.sin(3 * X[:, 1]))))
    point = np.array([[0.2, 6.0]])
    updated = condition(model, Runs(np.vstack([X, point]), np.append(model.mean(X), -0.3)))
    assert updated.mean(point) == pytest.approx([-0.3], abs=0.01)


def test_conditioning_refuses_what_the_hyperparameters_cannot_describe(model):
    constant = fit_model(Runs(X, np.ones(25)))
    with pytest.raises(EngineError, match="output was constant"):
        condition(constant, RUNS)
    with pytest.raises(EngineError, match="input 2 was constant"):
        condition(fit_model(Runs(X * [1, 0], X[:, 0])), RUNS)
    exact = fit_model(RUNS, FitOptions(noise="none", outliers="keep"))
    with pytest.raises(EngineError, match="Rows 0 and 25"):
        condition(exact, Runs(np.vstack([X, X[0]]), np.append(RUNS.y, 99)))


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("transform", ["auto", "log", "none"])
def test_reported_values_sent_back_as_options_give_the_same_component(noise, transform):
    runs = Runs(X, RUNS.y + 3 + noise * np.random.default_rng(2).normal(size=25))
    model = fit_model(runs, FitOptions("auto", "auto", transform, transform, calibrate=False))
    names = {each.name for each in fields(FitOptions)}
    for component, report in zip(model.components, describe(model).components, strict=True):
        options = {name: value for name, value in vars(report).items() if name in names}
        again = fit_model(runs, FitOptions(**options, calibrate=False))
        np.testing.assert_allclose(again.mean(QUERIES), component.mean(QUERIES), rtol=1e-12)
        expected = component.covariance(QUERIES, include_noise=True)
        np.testing.assert_allclose(again.covariance(QUERIES), expected, rtol=1e-12)
