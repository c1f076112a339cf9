"""Stored fits keep working through a rename, an added output, a deleted fit and a restored run."""

import uuid

import numpy as np
import pytest

import gpserve
from harness import add, create, fit, predict, problem, start_slow_fit

X = np.random.default_rng(0).uniform(1, 2, (14, 2))
Y = np.column_stack([X[:, 0] ** 2 + X[:, 1], 2 - X[:, 0] * X[:, 1]])
AT = [[1.5, 1.2]]
QUICK = {"kernel": "matern52", "trend": "constant", "restarts": 0}
# z takes both signs, so it has no log.
WITHOUT_Z = QUICK | {"output_transform": "log"}


def fitted(api, **options):
    path = create(api, ["a", "b"], ["y", "z"])
    add(api, path, X, Y)
    fit(api, path, **QUICK, **options)
    return path


def copied(api, path, tmp_path):
    """The surrogate by way of an archive: as it is imported, and as it is loaded."""
    file = tmp_path / "copy.zip"
    file.write_bytes(api.get(f"{path}/export.zip").content)
    made = api.post("/v1/archives", content=file.read_bytes(), params={"name": uuid.uuid4().hex})
    return made.raise_for_status().headers["Location"], gpserve.load(file)


def errors(api, path, **query):
    found = api.get(f"{path}/validation", params={"wait": 120, **query}).raise_for_status().json()
    return {name: each["leave_one_out"]["rmse"] for name, each in found["outputs"].items()}


def test_renamed_variables_keep_their_models_even_when_two_swap_names(api, tmp_path):
    path = fitted(api, outputs={"z": {"trend": "linear"}})
    before, scores = predict(api, path, AT)["outputs"], errors(api, path)
    swap = [{"name": "y", "new_name": "z", "unit": "N"}, {"name": "z", "new_name": "y"}]

    api.patch(path, json={"inputs": [{"name": "a", "new_name": "span"}], "outputs": swap})

    by_name = api.post(f"{path}/predict", json={"x": [{"b": 1.2, "span": 1.5}]}).json()
    assert by_name["outputs"] == {"z": before["y"], "y": before["z"]}
    assert errors(api, path) == {"z": scores["y"], "y": scores["z"]}
    assert api.get(f"{path}/fits/1").json()["options"]["outputs"] == {"y": {"trend": "linear"}}
    copy, loaded = copied(api, path, tmp_path)
    assert predict(api, copy, AT)["outputs"] == by_name["outputs"]
    assert loaded.predict({"span": [1.5], "b": [1.2]})["z"].mean == before["y"]["mean"]
    assert api.get(f"{path}/export.onnx").status_code == 200


def test_a_name_that_is_taken_or_a_running_fit_stops_a_change_of_variables(sqlite_api):
    path = start_slow_fit(sqlite_api)
    taken = sqlite_api.patch(path, json={"inputs": [{"name": "xi1", "new_name": "y0"}]})
    busy = sqlite_api.patch(path, json={"add_outputs": [{"name": "mass"}]})
    stopped = sqlite_api.delete(f"{path}/fits/1")

    assert "'y0' is used 2 times" in problem(taken, 422)
    assert "Wait for it" in problem(busy, 409)
    assert stopped.status_code == 204
    assert sqlite_api.patch(path, json={"add_outputs": [{"name": "mass"}]}).status_code == 200


def test_an_added_output_is_null_so_far_and_is_fitted_once_it_has_runs(api, tmp_path):
    path = fitted(api)
    add(api, path, X[:1], Y[:1], split="test", y_std=[[0.1, 0.2]])
    before = predict(api, path, AT)

    api.patch(path, json={"add_outputs": [{"name": "mass", "unit": "kg"}]}).raise_for_status()

    row = api.get(f"{path}/evaluations/15").json()
    assert (row["y"], row["y_std"]) == ([*Y[0], None], [0.1, 0.2, None])
    assert predict(api, path, AT) == before == predict(api, copied(api, path, tmp_path)[0], AT)
    assert list(errors(api, path)) == ["y", "z"]
    assert "added after" in problem(api.get(f"{path}/validation?output=mass"), 409)
    fit(api, path, **QUICK)
    assert predict(api, path, AT)["fit"] == 2  # it lacks mass, but so did the one before
    add(api, path, X, np.c_[np.full_like(Y, np.nan), X.sum(axis=1)])
    fit(api, path, **QUICK)
    assert predict(api, path, AT)["outputs"]["mass"]["mean"] == pytest.approx([2.7], rel=0.01)


def test_a_refit_that_loses_an_output_does_not_go_live(api, tmp_path):
    path = fitted(api)

    assert fit(api, path, **WITHOUT_Z)["outputs"]["z"]["state"] == "failed"

    copy, loaded = copied(api, path, tmp_path)
    served = [api.get(path).json()["served_fit"], api.get(copy).json()["served_fit"], loaded.fit]
    assert served == [1, 1, 1]
    assert list(predict(api, path, AT)["outputs"]) == ["y", "z"]
    api.patch(path, json={"default_fit": 2})
    assert list(predict(api, path, AT)["outputs"]) == ["y"]
    api.patch(path, json={"default_fit": None})
    assert fit(api, path, **QUICK)["number"] == predict(api, path, AT)["fit"] == 3


def test_a_deleted_fit_is_gone_but_for_its_number_and_what_was_made_from_it(api, tmp_path):
    path = fitted(api)
    add(api, path, X[:3] + 0.01, Y[:3] + 0.02)
    fit(api, path, from_fit=1)
    fit(api, path, **WITHOUT_Z)
    intact, _ = copied(api, path, tmp_path)

    assert "is served" in problem(api.delete(f"{path}/fits/2"), 409)
    assert [api.delete(f"{path}/fits/{n}").status_code for n in (1, 3, 3)] == [204, 204, 404]

    assert [each["number"] for each in api.get(f"{path}/fits").json()["items"]] == [2]
    assert api.get(path).json()["latest_fit"] == 2
    problem(api.post(f"{path}/predict?fit=1", json={"x": AT}), 404)
    problem(api.post(f"{path}/fits", json={"from_fit": 1}), 404)
    copy, _ = copied(api, path, tmp_path)
    assert errors(api, copy, output="y") == errors(api, intact, output="y")
    assert [fit(api, each, from_fit=2)["number"] for each in (path, copy)] == [4, 4]


def test_a_restored_run_counts_again_and_no_fit_changes(api, tmp_path):
    path = fitted(api)
    api.delete(f"{path}/evaluations/3")
    fit(api, path, from_fit=1)

    first, again = (api.post(f"{path}/evaluations/3/restore").json() for _ in range(2))

    assert first == again
    assert (first["id"], first["x"], first["withdrawn"]) == (15, X[2].tolist(), False)
    for each in (path, copied(api, path, tmp_path)[0]):
        queries = ("", "withdrawn=true", "fit=1", "fit=2")
        totals = [api.get(f"{each}/evaluations?{query}").json()["total"] for query in queries]
        assert totals == [14, 0, 14, 13]
    assert api.get(f"{path}/fits/1/changes").json() == {"added": 1, "withdrawn": 1}
    assert api.get(f"{path}/fits/2/changes").json() == {"added": 1, "withdrawn": 0}


def test_a_restored_run_can_be_withdrawn_by_the_id_that_older_fits_give_it(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, ["a", "b"], ["y", "z"])
    add(api, path, X, Y)
    api.delete(f"{path}/evaluations/3")
    api.post(f"{path}/evaluations/3/restore")

    api.delete(f"{path}/evaluations/3")

    assert api.get(f"{path}/evaluations/15").json()["withdrawn"]


def test_fits_are_compared_on_the_runs_that_they_share_or_on_the_test_runs(sqlite_api):
    api, path = sqlite_api, fitted(sqlite_api)
    api.delete(f"{path}/evaluations/3")
    fit(api, path, **WITHOUT_Z)

    def compare():
        answer = api.get(f"{path}/fits/comparison?fits=1&fits=2&wait=0")
        if answer.status_code == 202:
            answer = api.get(answer.headers["Location"].replace("wait=0", "wait=120"))
        return answer.raise_for_status().json()["outputs"]

    y, z = compare().values()
    assert (y["based_on"], y["count"], z["count"]) == ("leave_one_out", 13, 14)
    assert [[each["fit"] for each in output["fits"]] for output in (y, z)] == [[1, 2], [1]]
    assert y["fits"][1]["rmse"] == pytest.approx(errors(api, path, fit=2)["y"])
    x = np.random.default_rng(1).uniform(1, 2, (30, 2))
    truth = x[:, 0] ** 2 + x[:, 1]
    add(api, path, x, np.c_[truth, 2 - x.prod(axis=1)], split="test")
    for each in compare()["y"]["fits"]:
        mean = predict(api, path, x, fit=each["fit"])["outputs"]["y"]["mean"]
        assert each["rmse"] == pytest.approx(np.sqrt(np.mean((truth - mean) ** 2)))
