"""Suggested points belong to one caller until they are reported, released or expired."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from harness import add, create, eventually, fit, problem

UNIT = {"type": "uniform", "lower": 0.0, "upper": 1.0}
SQUARE = [{"name": "a", "distribution": UNIT}, {"name": "b", "distribution": UNIT}]


def simulator(x):
    return np.sin(4 * x[:, 0]) + (x[:, 1] - 0.3) ** 2


def suggest(api, path, count, headers=None, **body):
    response = api.post(
        f"{path}/suggestions?wait=120", json={"count": count, **body}, headers=headers
    )
    assert response.status_code == 200, response.text
    return response.json()


def ids_in(api, path, state="pending"):
    return [each["id"] for each in api.get(f"{path}/suggestions?state={state}").json()["items"]]


def fitted_square(api):
    """A fitted surrogate whose runs fail where a > 0.8, and the inputs of those runs."""
    path, x = create(api, SQUARE, ["y"]), np.random.default_rng(0).random((30, 2))
    add(api, path, x, np.where(x[:, 0] > 0.8, np.nan, simulator(x)))
    fit(api, path)
    return path, x


def test_before_a_fit_the_points_follow_the_declared_distributions(api):
    load = {"name": "load", "distribution": {"type": "lognormal", "mean": 5e3, "std": 1e3}}
    answer = suggest(api, create(api, [load, SQUARE[0]], ["y"]), 256)
    assert (answer["strategy"], answer["fit"], answer["warnings"]) == ("sobol", None, [])
    assert answer["ids"] == list(range(1, 257))
    np.testing.assert_allclose(np.mean(answer["x"], axis=0), [5e3, 0.5], rtol=0.01)
    np.testing.assert_allclose(np.std(answer["x"], axis=0), [1e3, 12**-0.5], rtol=0.03)


def test_an_input_with_no_distribution_takes_the_range_of_its_data(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, [SQUARE[0], "t"], ["y"])
    assert "'t'" in problem(api.post(f"{path}/suggestions", json={"count": 4}), 409)
    add(api, path, [[0.5, 10], [0.2, 20]], [1, 2])
    answer = suggest(api, path, 8, strategy="latin_hypercube")
    assert sorted(((np.array(answer["x"])[:, 1] - 10) * 0.8).astype(int)) == list(range(8))
    assert [each["code"] for each in answer["warnings"]] == ["assumed_uniform"]


def test_parallel_clients_on_two_nodes_get_distinct_points(start, server):
    apis = [server.api, start("serve", server.database, worker=False).ready().api]
    path, runs = fitted_square(apis[0])
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda k: suggest(apis[k % 2], path, 5), range(6)))
    points = np.vstack([each["x"] for each in answers])
    assert {(each["strategy"], each["fit"]) for each in answers} == {("ivar", 1)}
    assert sorted(k for each in answers for k in each["ids"]) == ids_in(apis[1], path)
    assert len(points) == 30
    assert pdist(points).min() > 0.01
    assert cdist(points, runs).min() > 1e-4
    assert points[:, 0].max() < runs[runs[:, 0] > 0.8, 0].min()


def test_a_retry_with_its_key_reserves_nothing_twice(api):
    path, key = create(api, SQUARE, ["y"]), {"Idempotency-Key": "batch-1"}
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: suggest(api, path, 3, key), range(3))
    assert others == [first, first]
    assert ids_in(api, path) == [1, 2, 3]
    other = api.post(f"{path}/suggestions", json={"count": 4}, headers=key)
    assert "different request" in problem(other, 422)


def test_polling_reserves_nothing_twice_and_a_caller_who_left_holds_up_nobody(api):
    path = create(api, SQUARE, ["y"])
    accepted = api.post(f"{path}/suggestions?wait=0", json={"count": 2_000})
    assert accepted.status_code == 202
    later = suggest(api, path, 2)
    first, again = (api.get(accepted.headers["Location"]).json() for _ in range(2))
    assert first == again
    assert first["ids"] + later["ids"] == ids_in(api, path) == list(range(1, 2_003))
    assert len(np.unique(first["x"] + later["x"], axis=0)) == 2_002


def test_a_run_ends_its_point_even_if_rounded_failed_or_kept_for_testing(api):
    path = create(api, SQUARE, ["y"])
    x = np.array(suggest(api, path, 5)["x"])
    add(api, path, [x[3], x[0].round(3), x[4] + 0.003], [1.0, np.nan, 2.0])
    add(api, path, x[1:2].astype(np.float32), [1.0], split="test")
    assert ids_in(api, path) == [3, 5]
    reported = api.get(f"{path}/suggestions?state=reported").json()["items"]
    assert {each["id"]: each["evaluation"] for each in reported} == {1: 2, 2: 4, 4: 1}
    assert cdist(suggest(api, path, 5)["x"], x).min() > 0.01


def test_released_and_expired_points_are_offered_again(api):
    path = create(api, SQUARE, ["y"])
    first = suggest(api, path, 4)
    assert api.delete(f"{path}/suggestions/2").status_code == 204
    assert api.delete(f"{path}/suggestions?id=2&id=3").json() == {"released": 1}
    assert suggest(api, path, 2, expires_in=0.01)["x"] == first["x"][1:3]
    eventually(lambda: ids_in(api, path, "expired") == [5, 6])
    assert suggest(api, path, 2)["x"] == first["x"][1:3]
    assert "id 99" in problem(api.delete(f"{path}/suggestions/99"), 404)
    assert "'ids'" in problem(api.delete(f"{path}/suggestions?ids=1"), 422)
    assert api.delete(f"{path}/suggestions").json() == {"released": 4}
    assert ids_in(api, path) == []


def test_a_table_of_points_comes_back_with_its_results(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, SQUARE, ["y"])
    response = api.post(f"{path}/suggestions?format=csv&wait=0", json={"count": 3})
    if response.status_code == 202:
        response = api.get(response.headers["Location"])
    header, *rows = csv.reader(io.StringIO(response.text))
    assert header == ["id", "a", "b"]
    assert api.get(f"{path}/suggestions?format=csv").text == response.text
    table = "id,a,b,y\n" + "".join(f"{k},{float(a):.4g},{float(b):.4g},1\n" for k, a, b in rows)
    api.post(f"{path}/evaluations", content=table, headers={"Content-Type": "text/csv"})
    assert ids_in(api, path) == []


def test_strategies_with_a_goal_go_for_it(sqlite_api):
    api, (path, _) = sqlite_api, fitted_square(sqlite_api)
    assert suggest(api, path, 1, strategy="maximise")["x"][0] == pytest.approx(
        [np.pi / 8, 1], abs=0.05
    )
    assert simulator(np.array(suggest(api, path, 1, strategy="minimise")["x"])) < 0.1
    near = suggest(api, path, 3, threshold=0.8)
    assert near["strategy"] == "threshold"
    np.testing.assert_allclose(simulator(np.array(near["x"])), 0.8, atol=0.25)
    assert suggest(api, path, 2, strategy="cholesky")["fit"] == 1


def test_runs_that_came_after_the_fit_count(sqlite_api):
    api, (path, _) = sqlite_api, fitted_square(sqlite_api)
    first = np.array(suggest(api, path, 3)["x"])
    add(api, path, first, simulator(first))
    assert cdist(suggest(api, path, 3)["x"], first).min() > 0.05


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"count": 0}, 422, "count"),
        ({"count": 2, "strategy": "best"}, 422, "strategy"),
        ({"count": 2, "strategy": "threshold"}, 422, "needs a threshold"),
        ({"count": 2, "strategy": "sobol", "threshold": 1.0}, 422, "takes no threshold"),
        ({"count": 2, "strategy": "minimise"}, 422, "needs an output: one of 'y', 'z'"),
        ({"count": 2, "output": "w"}, 422, "no output 'w'"),
        ({"count": 2, "strategy": "ivar"}, 409, "No fit"),
    ],
)
def test_a_bad_request_names_its_cause_and_reserves_nothing(sqlite_api, body, status, words):
    path = create(sqlite_api, SQUARE, ["y", "z"])
    assert words in problem(sqlite_api.post(f"{path}/suggestions", json=body), status)
    assert ids_in(sqlite_api, path) == []


def test_a_large_batch_from_a_fit_is_refused(sqlite_api):
    response = sqlite_api.post("/v1/surrogates/beam/suggestions", json={"count": 501})
    assert "at most 500" in problem(response, 413)


def test_a_fit_that_later_runs_contradict_still_suggests_and_says_so(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, SQUARE, ["y"])
    add(api, path, np.random.default_rng(0).random((5, 2)), np.ones(5))
    fit(api, path)
    add(api, path, [[0.5, 0.5]], [2.0])
    assert [each["code"] for each in suggest(api, path, 2)["warnings"]] == ["stale_fit"]
