"""Validation, statistics, sensitivity and sample paths of fields, choices and fidelities."""

import uuid

import numpy as np
import pytest

from harness import create, fit, problem

T = np.linspace(0, 1, 12)
FACTORS = {"steel": 1.0, "=brass": 2.0, "7": 4.0}
UNIT = {"type": "uniform", "lower": 0, "upper": 1}
QUICK = {"kernel": "matern52", "restarts": 0}


def answer(response):
    assert response.status_code in (200, 201), response.text
    return response.json()


def get(api, path, **params):
    return answer(api.get(path, params={"wait": 120, **params}))


def curves(count, seed):
    """A curve that is 0 at its start and peaks at its end, where it is 2a + b."""
    x = np.random.default_rng(seed).uniform(size=(count, 2))
    y = 2 * x[:, :1] * T**2 + x[:, 1:] * T + 0.02 * np.sin(5 * x[:, :1]) * np.sin(np.pi * T)
    return x, y


def add_curves(api, path, x, y, **params):
    body = {"x": x.tolist(), "y": [[None if np.isnan(row[0]) else row.tolist()] for row in y]}
    answer(api.post(f"{path}/evaluations", json=body, params=params))


@pytest.fixture(scope="module")
def field(sqlite_server):
    api, inputs = sqlite_server.api, [{"name": name, "distribution": UNIT} for name in "ab"]
    path, (x, y) = create(api, inputs, [{"name": "u", "size": len(T)}]), curves(22, 0)
    y[3] = np.nan
    add_curves(api, path, x, y)
    fit(api, path, **QUICK)
    return path


def test_a_fields_scores_are_those_of_its_served_predictions(sqlite_api, field):
    api, (x, y) = sqlite_api, curves(40, 1)
    y[5, 8] += 0.5
    add_curves(api, field, x, y, split="test")
    found = get(api, f"{field}/validation")["outputs"]["u"]
    served = answer(api.post(f"{field}/predict", json={"x": x.tolist()}))["outputs"]["u"]
    test, errors = found["test"], y - served["mean"]
    assert (found["leave_one_out"]["count"], test["count"]) == (21, 40)
    assert test["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert test["pointwise"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2, axis=0)))
    covered = np.mean(np.abs(errors) < 2 * np.array(served["std"]), axis=0)
    assert test["pointwise"]["coverage_2sigma"] == [None, *covered[1:]]
    worst = test["worst_rows"][0]
    assert (worst["id"], worst["point"], worst["y"]) == (test["ids"][5], 8, y[5, 8])
    brief = get(api, f"{field}/validation", pointwise=False)["outputs"]["u"]
    assert "pointwise" not in brief["test"]

    compared = get(api, f"{field}/fits/comparison")["outputs"]["u"]
    assert (compared["based_on"], compared["count"]) == ("test", 40)
    for score in ("rmse", "relative_l2", "coverage_2sigma"):
        assert compared["fits"][0][score] == pytest.approx(test[score])
    curve = get(api, f"{field}/learning-curve", metric="nrmse")["outputs"]["u"]
    assert curve["errors"][-1] == pytest.approx(test["nrmse"], rel=1e-3)


def test_a_fields_statistics_come_point_by_point_and_for_its_maximum(sqlite_api, field):
    found = get(sqlite_api, f"{field}/statistics", threshold=2.6)["outputs"]["u"]
    assert found["mean"]["value"] == pytest.approx(T**2 + T / 2, abs=0.01)
    assert found["std"]["value"] == pytest.approx(np.hypot(2 * T**2, T) / 12**0.5, abs=0.01)
    assert found["probability_above"]["value"] == pytest.approx(0.4**2 / 4, rel=0.05)
    means = {name: each["mean"]["value"] for name, each in found["overall"].items()}
    expected = {"maximum": 1.5, "minimum": 0, "average": np.mean(T**2 + T / 2)}
    assert means == pytest.approx(expected, abs=0.01)
    assert "failed_runs" in [each["code"] for each in found["warnings"]]
    brief = get(sqlite_api, f"{field}/statistics", threshold=2.6, pointwise=False)["outputs"]["u"]
    assert (brief["overall"], brief["mean"]["value"]) == (found["overall"], [])


def test_a_fields_indices_come_point_by_point_and_overall(sqlite_api, field):
    found = get(sqlite_api, f"{field}/sensitivity")["outputs"]["u"]
    of_a, of_b = 4 * T**4, T**2
    share = of_a.sum() / np.sum(of_a + of_b)
    assert found["total"]["a"]["value"] == pytest.approx(share, abs=0.02)
    along = found["pointwise"]["first_order"]["b"]["value"]
    assert (along[0], along[-1]) == (None, pytest.approx(0.2, abs=0.01))
    del found["pointwise"]
    assert get(sqlite_api, f"{field}/sensitivity", pointwise=False)["outputs"]["u"] == found


def test_paths_of_a_field_pass_through_its_runs(sqlite_api, field):
    api, (x, y) = sqlite_api, curves(3, 0)
    drawn = answer(api.post(f"{field}/samples", json={"x": x.tolist(), "count": 4}))
    np.testing.assert_allclose(drawn["outputs"]["u"], [y] * 4, atol=0.01)
    many = {"x": x.tolist(), "count": 1_000_000}
    assert "36,000,000 values" in problem(api.post(f"{field}/samples", json=many), 413)


def test_answers_speak_of_levels_by_their_text(sqlite_api):
    api, ribs = sqlite_api, {"name": "ribs", "type": "integer"}
    path = create(api, [{"name": "alloy", "levels": list(FACTORS)}, ribs], ["y"])
    x = [[level, count] for level in FACTORS for count in range(2, 7)]
    y = [[FACTORS[level] * count] for level, count in x]
    answer(api.post(f"{path}/evaluations", json={"x": x, "y": y}))
    fit(api, path)
    effects = get(api, f"{path}/sensitivity")["outputs"]["y"]["main_effects"]
    assert effects["alloy"]["at"] == list(FACTORS)
    assert effects["alloy"]["value"] == pytest.approx([4, 8, 16], rel=0.01)
    assert repr(effects["ribs"]["at"]) == "[2, 3, 4, 5, 6]"

    drawn = answer(api.post(f"{path}/samples", json={"x": [["7", 3]], "count": 1}))
    assert drawn["outputs"]["y"][0] == pytest.approx([12], rel=0.01)
    unknown = api.post(f"{path}/samples", json={"x": [["tin", 3]], "count": 1})
    assert "'steel', '=brass', '7'" in problem(unknown, 422)


def test_a_level_with_no_run_is_named_and_an_angle_is_never_out_of_range(sqlite_api):
    turn = {"type": "uniform", "lower": -180, "upper": 180}
    angle = {"name": "angle", "period": 360, "distribution": turn}
    api, path = sqlite_api, create(sqlite_api, [{"name": "m", "levels": list("pqr")}, angle], ["y"])
    x = [["pr"[k % 2], 20 * k] for k in range(18)]
    y = [[np.cos(np.radians(20 * k)) + k % 2] for k in range(18)]
    answer(api.post(f"{path}/evaluations", json={"x": x, "y": y}))
    fit(api, path, **QUICK)
    warnings = get(api, f"{path}/statistics")["outputs"]["y"]["warnings"]
    messages = {each["code"]: each["message"] for each in warnings}
    assert "No run has 'm' at 'q'," in messages["level_not_run"]
    assert "extrapolated" not in messages


def test_a_described_prior_gives_levels_no_order_and_wraps_a_period(sqlite_api):
    inputs = [{"name": "alloy", "levels": list(FACTORS)}, {"name": "angle", "period": 360}]
    path = create(sqlite_api, inputs, ["y", {"name": "u", "size": 5}])
    body = {"source": "prior", "kernel": "squared_exponential", "length_scales": [1, 90]}
    body |= {"x": [*([level, 10] for level in FACTORS), ["7", 370]], "count": 8000}
    drawn = answer(sqlite_api.post(f"{path}/samples", json=body))["outputs"]
    correlations = np.corrcoef(np.transpose(drawn["y"]))[2]
    assert correlations == pytest.approx([np.exp(-0.5), np.exp(-0.5), 1, 1], abs=0.03)
    assert np.shape(drawn["u"]) == (8000, 4, 5)
    assert "'y', 'u'" in problem(
        sqlite_api.post(f"{path}/samples", json=body | {"outputs": ["v"]}), 422
    )


def test_dear_runs_judge_a_fit_and_all_runs_give_the_ranges(sqlite_api):
    api, name = sqlite_api, f"s-{uuid.uuid4().hex[:12]}"
    variables = {"inputs": [{"name": "a"}], "outputs": [{"name": "y"}]}
    definition = {"name": name, "fidelities": ["coarse", "fine"], **variables}
    answer(api.post("/v1/surrogates", json=definition))
    path = f"/v1/surrogates/{name}"
    for fidelity, split, x in [
        ("coarse", "train", np.linspace(0, 4, 20)),
        ("fine", "train", np.linspace(0.1, 3, 6)),
        ("coarse", "test", np.linspace(0.2, 3, 35)),
        ("fine", "test", np.array([0.5, 1.5])),
    ]:
        y = x**2 + (fidelity == "fine")
        body = {"x": np.c_[x].tolist(), "y": np.c_[y].tolist(), "fidelity": fidelity}
        answer(api.post(f"{path}/evaluations?split={split}", json=body))
    fit(api, path)
    found = get(api, f"{path}/validation")["outputs"]["y"]
    assert (found["leave_one_out"]["count"], found["test"]["count"]) == (6, 2)
    assert found["test"]["rmse"] < 0.05
    assert get(api, f"{path}/fits/comparison")["outputs"]["y"]["count"] == 6
    assert max(get(api, f"{path}/learning-curve")["outputs"]["y"]["rows"]) <= 6
    mean = get(api, f"{path}/statistics")["outputs"]["y"]["mean"]["value"]
    assert mean == pytest.approx(16 / 3 + 1, rel=0.03)


def test_a_cheap_run_that_the_fit_set_aside_has_no_say_in_a_fields_maximum(sqlite_api):
    api, name = sqlite_api, f"s-{uuid.uuid4().hex[:12]}"
    inputs = [{"name": each, "distribution": UNIT} for each in "ab"]
    variables = {"inputs": inputs, "outputs": [{"name": "u", "size": len(T)}]}
    answer(api.post("/v1/surrogates", json={"name": name, "fidelities": ["c", "f"], **variables}))
    path, (x, y) = f"/v1/surrogates/{name}", curves(20, 0)
    y[7] = 1e30
    add_curves(api, path, x, 0.9 * y, fidelity="c")
    add_curves(api, path, *curves(3, 1), fidelity="f")
    fit(api, path, **QUICK)
    chance = get(api, f"{path}/statistics", threshold=2)["outputs"]["u"]["probability_above"]
    assert [chance["lower"], chance["upper"]] == pytest.approx([0.25, 0.25], abs=0.1)
