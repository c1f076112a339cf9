import uuid

import pytest

from harness import add, beam_rows, create, fit, predict, problem

NORMAL = {"type": "normal", "mean": 0.0, "std": 1.0}


def definition(**changes):
    return {
        "name": uuid.uuid4().hex,
        "inputs": [{"name": "a"}],
        "outputs": [{"name": "y"}],
    } | changes


def test_a_surrogate_reads_back_as_declared_and_is_listed(api):
    inputs = [{"name": "TAT,a", "unit": "°C", "distribution": NORMAL}]
    path = create(api, inputs, ["σ max (MPa)"])  # noqa: RUF001

    found = api.get(path).json()

    assert found["inputs"] == inputs
    assert found["outputs"] == [{"name": "σ max (MPa)", "unit": None}]  # noqa: RUF001
    assert (found["evaluations"], found["served_fit"]) == ({"train": 0, "test": 0}, None)
    assert found in api.get("/v1/surrogates").json()["items"]


def test_a_name_is_taken_once_but_a_retry_with_its_key_succeeds(api):
    body, key = definition(), {"Idempotency-Key": "k"}
    first = api.post("/v1/surrogates", json=body, headers=key)

    retry = api.post("/v1/surrogates", json=body, headers=key)

    assert (retry.status_code, retry.json()) == (201, first.json())
    assert body["name"] in problem(api.post("/v1/surrogates", json=body), 409)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"name": "../up"}, "name"),
        ({"name": "line\n"}, "name"),
        ({"inputs": []}, "inputs"),
        ({"inputs": [{"name": "y"}]}, "'y'"),
        ({"inputs": [{"name": " "}]}, "inputs[0].name"),
        ({"inputs": [{"name": "a\x00"}]}, "inputs[0].name"),
        ({"outputs": [{"name": "y", "units": "m"}]}, "outputs[0].units"),
        ({"inputs": [{"name": "a", "distribution": NORMAL | {"std": 0}}]}, "std"),
        ({"inputs": [{"name": "a", "distribution": {"type": "cauchy"}}]}, "weibull"),
        (
            {
                "inputs": [
                    {"name": "a", "distribution": {"type": "uniform", "lower": 2, "upper": 1}}
                ]
            },
            "lower",
        ),
    ],
)
def test_a_bad_definition_is_refused_by_name(api, changes, named):
    assert named in problem(api.post("/v1/surrogates", json=definition(**changes)), 422)


def test_a_patch_changes_only_what_it_gives(api):
    path = create(api, [{"name": "a", "unit": "m"}, {"name": "b", "distribution": NORMAL}])

    changes = {"inputs": [{"name": "a", "distribution": NORMAL}], "description": "new"}
    api.patch(path, json=changes)
    found = api.patch(path, json={"inputs": [{"name": "b", "distribution": None}]}).json()

    assert found["description"] == "new"
    assert found["inputs"] == [
        {"name": "a", "unit": "m", "distribution": NORMAL},
        {"name": "b", "unit": None, "distribution": None},
    ]
    assert "'c'" in problem(api.patch(path, json={"inputs": [{"name": "c"}]}), 422)


def test_a_surrogate_made_again_under_its_name_inherits_nothing(api):
    x, y = beam_rows(count=10)
    path = create(api)
    add(api, path, x, y)
    fit(api, path)
    predict(api, path, x)

    assert api.delete(path).status_code == 204
    problem(api.post(f"{path}/predict", json={"x": x.tolist()}), 404)
    create(api, name=path.rpartition("/")[2])
    problem(api.post(f"{path}/predict", json={"x": x.tolist()}), 409)
    assert add(api, path, x, -y)["total"] == 10
    assert fit(api, path)["number"] == 1
    assert max(predict(api, path, x)["outputs"]["tip_deflection"]["mean"]) < 0


@pytest.mark.parametrize("path", ["/v1/surrogates/none", "/v1/surrogates/a%00b/fits", "/v2"])
def test_what_is_unknown_is_a_404_problem(api, path):
    problem(api.get(path), 404)


def test_json_needs_no_content_type_and_bad_json_is_located(api):
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}

    answer = api.patch(create(api), content='{"description": "d"}', headers=as_curl_sends)

    assert answer.json()["description"] == "d"
    assert "line 2" in problem(api.post("/v1/surrogates", content='{\n"name": }'), 422)
    for padding in (0, 600_000):  # large bodies have a parser of their own
        assert "JSON" in problem(
            api.post("/v1/surrogates", content="[" * 5000 + " " * padding), 422
        )
        with_bom = '\ufeff{"description": "é"}' + " " * padding
        assert api.patch(create(api), content=with_bom).json()["description"] == "é"


def test_an_outputs_bounds_can_be_set_and_cleared_but_not_crossed(api):
    path = create(api, outputs=[{"name": "share", "lower": 0, "upper": 1}])

    crossed = api.patch(path, json={"outputs": [{"name": "share", "lower": 2}]})
    cleared = api.patch(path, json={"outputs": [{"name": "share", "upper": None}]})

    assert "must be below its upper bound" in problem(crossed, 422)
    assert cleared.json()["outputs"] == [{"name": "share", "unit": None, "lower": 0}]
