"""Suggestions for fidelities and for fields."""

import csv
import io
import uuid

import numpy as np
import pytest

from harness import add, create, fit, problem

UNIT = {"type": "uniform", "lower": 0.0, "upper": 1.0}
SQUARE = [{"name": name, "distribution": UNIT} for name in "ab"]
TIMES = np.linspace(0, 1, 12)


def simulate(x, fidelity="fine"):
    a, b = np.transpose(x)
    return np.sin(7 * a) * np.cos(4 * b) + 0.1 * (np.array(fidelity) == "coarse") * (1 + a)


def two_levels(api, **more):
    definition = {"name": uuid.uuid4().hex, "inputs": SQUARE, "outputs": [{"name": "y"}]}
    definition |= {"fidelities": ["coarse", "fine"], **more}
    return api.post("/v1/surrogates", json=definition).headers["Location"]


def suggest(api, path, count, **body):
    response = api.post(f"{path}/suggestions?wait=120", json={"count": count, **body})
    assert response.status_code == 200, response.text
    return response.json()


def pending(api, path):
    return [each["fidelity"] for each in api.get(f"{path}/suggestions").json()["items"]]


def test_a_run_reports_only_a_point_of_its_own_fidelity(api):
    path = two_levels(api, costs=[1, 40])
    answer = suggest(api, path, 5)
    assert answer["fidelity"] == pending(api, path) == ["fine"] * 3 + ["coarse"] * 2
    table = csv.DictReader(io.StringIO(api.get(f"{path}/suggestions?format=csv").text))
    assert [row["fidelity"] for row in table] == answer["fidelity"]

    add(api, path, answer["x"], simulate(answer["x"], "coarse"), fidelity="coarse")
    assert pending(api, path) == ["fine"] * 3
    add(api, path, answer["x"][:2], simulate(answer["x"][:2]))
    assert pending(api, path) == ["fine"]


def test_without_costs_points_are_dear_unless_a_fidelity_is_named(sqlite_api):
    api, path = sqlite_api, two_levels(sqlite_api)
    assert suggest(api, path, 4)["fidelity"] == ["fine"] * 4
    assert suggest(api, path, 2, fidelity="coarse")["fidelity"] == ["coarse"] * 2
    refused = api.post(f"{path}/suggestions", json={"count": 1, "fidelity": "medium"})
    assert "'coarse'" in problem(refused, 422)
    assert "fidelity" not in suggest(api, create(api, SQUARE, ["y"]), 1)


def test_after_a_fit_every_strategy_follows_the_costs(sqlite_api):
    api, path = sqlite_api, two_levels(sqlite_api, costs=[1, 40])
    first = suggest(api, path, 20)
    add(api, path, first["x"], simulate(first["x"], first["fidelity"]), fidelity=first["fidelity"])
    fit(api, path)
    for body in ({}, {"strategy": "cholesky"}, {"strategy": "maximise"}, {"threshold": 0.5}):
        assert suggest(api, path, 1, **body)["fidelity"] == ["coarse"], body

    # Cheap runs that come after the fit count, and leave only what a dear run can show.
    more = np.random.default_rng(0).random((120, 2))
    add(api, path, more, simulate(more, "coarse"), fidelity="coarse")
    answer = suggest(api, path, 1)
    assert (answer["fidelity"], answer["warnings"]) == (["fine"], [])


def curves(x):
    return (1 + x[:, :1]) * np.sin(3 * TIMES * (1 + x[:, 1:]))


@pytest.fixture
def half_run_field(sqlite_api):
    """Fitted where a < 0.5. The runs fail where b > 0.85."""
    path = create(sqlite_api, SQUARE, [{"name": "curve", "size": len(TIMES)}])
    x = np.random.default_rng(0).random((25, 2)) * [0.5, 1]
    y = [
        None if point[1] > 0.85 else each.tolist() for point, each in zip(x, curves(x), strict=True)
    ]
    body = {"x": x.tolist(), "y": [[each] for each in y]}
    assert sqlite_api.post(f"{path}/evaluations", json=body).status_code == 201
    fit(sqlite_api, path)
    return path


def test_a_field_gets_runs_where_it_is_unknown_or_its_maximum_is_high(sqlite_api, half_run_field):
    api, path = sqlite_api, half_run_field
    x = np.array(suggest(api, path, 3)["x"])
    assert (x[:, 0].min() > 0.5, x[:, 1].max() < 0.9) == (True, True)
    api.post(f"{path}/evaluations", json={"x": x.tolist(), "y": curves(x)[:, None].tolist()})
    assert suggest(api, path, 1, strategy="cholesky")["warnings"] == []
    assert suggest(api, path, 1, strategy="maximise")["x"][0][0] > 0.9
    assert suggest(api, path, 1, threshold=1.7)["x"][0][0] == pytest.approx(0.7, abs=0.1)
