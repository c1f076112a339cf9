"""Untidy studies through the API: what the engine finds reaches every answer."""

import numpy as np
import pytest

from harness import add, create, fit, predict, problem
from harness.studies import points, smooth


@pytest.fixture
def api(sqlite_api):
    return sqlite_api


def study(api, x, y, output="y", **options):
    path = create(api, "abcd"[: x.shape[1]], [output])
    add(api, path, x, y)
    return path, fit(api, path, **options)["outputs"]["y"]


def answer(api, path, route, **params):
    found = api.get(f"{path}/{route}", params={"wait": 120, **params}).raise_for_status()
    return found.json()["outputs"]["y"]


def codes(report):
    return {each["code"] for each in report["warnings"]}


def suggest(api, path, **body):
    found = api.post(f"{path}/suggestions?wait=120", json={"count": 3, **body})
    return np.array(found.raise_for_status().json()["x"])


def test_a_crashed_run_is_named_everywhere_and_stays_stored(api):
    x = points(40)
    y = np.where(np.arange(40) == 6, -999, smooth(*x.T))
    path, report = study(api, x, y)
    add(api, path, points(3), smooth(*points(3).T) * [1, 1.5, 1], "test")

    validation = answer(api, path, "validation")

    assert (report["set_aside"], report["rows"], codes(report)) == ([7], 39, {"set_aside"})
    assert "Row 7 is" in validation["verdict"]["message"]
    assert validation["test"]["worst_rows"][0]["id"] == 42
    assert "set_aside" in codes(answer(api, path, "statistics"))
    assert api.get(f"{path}/evaluations/7").json()["y"] == [-999]
    assert fit(api, path, from_fit=1)["outputs"]["y"]["set_aside"] == [7]
    assert fit(api, path, outliers="keep")["outputs"]["y"]["set_aside"] == []


def test_tied_inputs_limit_the_verdict_the_forecast_and_the_statistics(api):
    x = points(40)
    x[:, 1] = 2 * x[:, 0]
    path, report = study(api, x, smooth(*x.T))

    forecast = answer(api, path, "learning-curve", target=0.5)
    left, kept = suggest(api, path), suggest(api, path, keep_relations=True)

    assert answer(api, path, "validation")["verdict"]["code"] == "limited_design"
    assert "limited_design" in codes(report) & codes(answer(api, path, "sensitivity"))
    assert "met already" not in forecast["message"]
    assert predict(api, path, [[0.5, 1, 0.5], [0.5, 0.2, 0.5]])["extrapolated"] == [False, True]
    assert np.abs(left[:, 1] - 2 * left[:, 0]).min() > 0.1
    assert kept[:, 1] == pytest.approx(2 * kept[:, 0], abs=1e-6)


def test_the_forecast_starts_from_the_validated_error(api):
    path, _ = study(api, points(40), smooth(*points(40).T))

    error = answer(api, path, "validation")["leave_one_out"]["nrmse"]
    forecast = answer(api, path, "learning-curve", metric="nrmse", target=0.7 * error)

    assert forecast["error_now"] == error
    assert forecast["runs_needed"]["value"] > 40


def test_suggestions_keep_to_a_mixture_and_their_reports_are_matched(api):
    x = np.random.default_rng(0).dirichlet(np.ones(3), 30)
    path, report = study(api, x, smooth(*x.T))

    chosen = np.vstack([suggest(api, path, strategy=each) for each in ("ivar", "sobol")])
    add(api, path, chosen.round(4), smooth(*chosen.T))

    assert codes(report) == {"mixture"}
    assert chosen.sum(axis=1) == pytest.approx(1)
    assert api.get(f"{path}/suggestions").json()["total"] == 0


def test_statistics_say_when_the_runs_are_correlated(api):
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 60)
    path, _ = study(api, x, np.sin(x[:, 0]) + x[:, 1])

    assert "correlated_runs" in codes(answer(api, path, "statistics"))


def test_declared_bounds_hold_and_a_run_past_them_is_refused(api):
    x = points(20, 2)
    path, _ = study(
        api, x, np.sin(4 * x[:, 0] * x[:, 1]) ** 2, {"name": "y", "lower": 0, "upper": 1}
    )

    found = predict(api, path, 3 * points(50, 2) - 1)["outputs"]["y"]
    api.patch(path, json={"outputs": [{"name": "y", "upper": 0.3}]})
    refit = api.post(f"{path}/fits?wait=120", json={}).json()

    assert 0 <= min(found["lower"]) < max(found["upper"]) <= 1
    assert "past the output's bound of 0.3" in refit["error"]


def test_a_refit_refuses_a_run_that_its_declared_log_rules_out(api):
    x = points(20, 1)
    path, _ = study(api, x, np.exp(3 * x[:, 0]), output_transform="log")
    add(api, path, [[0.5]], [-0.1])

    refit = api.post(f"{path}/fits", json={"from_fit": 1})
    suggested = api.post(f"{path}/suggestions?wait=120", json={"count": 1}).json()

    assert "row 21 has -0.1" in problem(refit, 422)
    assert "stale_fit" in codes(suggested)
