"""A fit of more runs than an exact process takes, through every operation."""

import numpy as np
import pytest

import gpserve
from harness import add, create, fit, problem

X = np.random.default_rng(0).random((12_000, 2))
POINTS = np.random.default_rng(1).random((200, 2))


def simulator(x):
    return np.sin(5 * x[:, :1]) + x[:, 1:] ** 2


@pytest.fixture(scope="module")
def large(sqlite_server):
    sqlite_api = sqlite_server.api
    path = create(sqlite_api, ["a", "b"], ["y"])
    add(sqlite_api, path, X, simulator(X) + np.random.default_rng(2).normal(0, 0.1, (12_000, 1)))
    return path, fit(sqlite_api, path)["outputs"]["y"]


def test_it_names_its_approximation_and_predicts(sqlite_api, large, tmp_path):
    path, report = large
    assert (report["rows"], report["approximation"]["method"]) == (
        12_000,
        "inducing_points_and_neighbours",
    )
    found = sqlite_api.post(f"{path}/predict", json={"x": POINTS.tolist()}).json()["outputs"]["y"]
    assert found["mean"] == pytest.approx(simulator(POINTS)[:, 0], abs=0.03)
    assert found["std"] == pytest.approx(np.full(200, 0.1), rel=0.15)
    (tmp_path / "large.zip").write_bytes(sqlite_api.get(f"{path}/export.zip").content)
    assert gpserve.load(tmp_path / "large.zip").predict(POINTS)["y"].std == pytest.approx(
        found["std"]
    )


def test_its_analyses(sqlite_api, large):
    def get(operation):
        return sqlite_api.get(f"{large[0]}/{operation}?wait=120").json()["outputs"]["y"]

    validation = get("validation")
    assert validation["verdict"]["code"] == "good"
    assert validation["leave_one_out"]["rmse"] == pytest.approx(0.1, rel=0.1)
    assert get("statistics")["mean"]["value"] == pytest.approx(
        (1 - np.cos(5)) / 5 + 1 / 3, abs=0.005
    )
    of_a = 0.5 - np.sin(10) / 20 - ((1 - np.cos(5)) / 5) ** 2
    assert get("sensitivity")["total"]["a"]["value"] == pytest.approx(
        of_a / (of_a + 4 / 45), abs=0.01
    )


def test_a_figure_counts_the_runs_that_it_leaves_out(sqlite_api, large):
    plan = sqlite_api.get(f"{large[0]}/figures/suggestions.json?wait=120").json()
    assert (len(plan["runs"]), plan["not_shown"]) == (2_000, 10_000)


def test_suggestions_take_in_later_runs(sqlite_api, large):
    add(sqlite_api, large[0], POINTS[:3], simulator(POINTS[:3]))
    asked = {"count": 1, "strategy": "minimise"}
    found = sqlite_api.post(f"{large[0]}/suggestions?wait=120", json=asked).json()
    assert found["x"][0] == pytest.approx([0.3 * np.pi, 0], abs=0.15)
    assert "stale_fit" not in [each["code"] for each in found["warnings"]]


def test_what_needs_an_exact_process_is_refused(sqlite_api, large):
    for suffix in ("onnx", "c"):
        assert "approximated" in problem(sqlite_api.get(f"{large[0]}/export.{suffix}"), 413)
    page = sqlite_api.get(large[0].removeprefix("/v1")).text
    assert "export.zip" in page
    assert "export.onnx" not in page
    exact = sqlite_api.post(f"{large[0]}/fits", json={"approximation": "none"})
    assert "MAX_EXACT_ROWS" in problem(exact, 413)
