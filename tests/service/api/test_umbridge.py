"""Surrogates as UM-Bridge models, called with that project's own client."""

import json

import numpy as np
import pytest
import umbridge

from gpserve.api import problems
from gpserve.api.umbridge import router
from gpserve.errors import QueueFullError, TooLargeError, UnavailableError
from harness import add, create, fit, predict

POINT = [0.37, 1.61]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def path(sqlite_server):
    api = sqlite_server.api
    x = np.random.default_rng(0).uniform([0, 1], [1, 2], (14, 2))
    path = create(api, ["a", "b"], ["growth", "never", "wave"])
    never = np.full(len(x), np.nan)
    add(
        api,
        path,
        x,
        np.column_stack([np.exp(3 * x.prod(axis=1)), never, np.sin(4 * x).sum(axis=1)]),
    )
    fit(api, path, kernel="matern32")
    fit(api, path)
    return path


@pytest.fixture
def model(sqlite_server, path):
    return umbridge.HTTPModel(sqlite_server.url, path.rpartition("/")[2])


def test_the_models_are_the_fitted_surrogates(sqlite_server, model):
    unfitted = create(sqlite_server.api).rpartition("/")[2]

    names = umbridge.supported_models(sqlite_server.url)

    assert "beam" in names
    assert unfitted not in names
    assert (model.get_input_sizes(), model.get_output_sizes()) == ([2], [2, 2])
    assert (model.supports_gradient(), model.supports_apply_hessian()) == (True, False)


@pytest.mark.parametrize(
    ("config", "number"),
    [
        *((empty, 2) for empty in ({}, None, [], "", {"level": 3})),
        *(({"fit": empty}, 2) for empty in (None, [], {}, [None])),
        *(({"fit": one}, 1) for one in (1, [1], [[1]], 1.0)),
        ([{"fit": 1}], 1),  # R's data frame
    ],
    ids=str,
)
def test_evaluate_gives_the_means_and_the_stds(sqlite_api, path, model, config, number):
    served = predict(sqlite_api, path, [POINT], fit=number)["outputs"].values()

    assert model([POINT], config) == [[each[q][0] for each in served] for q in ("mean", "std")]


@pytest.mark.parametrize("point", [POINT, [2.0, 0.2]])
@pytest.mark.parametrize("vector", [0, 1])
def test_derivatives_equal_central_differences(model, vector, point):
    steps = 5e-3 * np.eye(2)  # in shorter steps, the round-off of a small std shows
    differences = [
        np.subtract(model([list(point + step)])[vector], model([list(point - step)])[vector])
        for step in steps
    ]
    jacobian = np.transpose(differences) / 1e-2

    for sens, row in zip(([1, 0], [0, 1]), jacobian, strict=True):
        close = pytest.approx(row, abs=5e-3 * np.abs(row).max())
        assert model.gradient(vector, 0, [point], sens) == close
    along = model.apply_jacobian(vector, 0, [point], [2.0, -1.0])
    weighted = model.gradient(vector, 0, [point], [0.5, 3.0])
    assert np.dot(along, [0.5, 3.0]) == pytest.approx(np.dot(weighted, [2.0, -1.0]))


AT_ZERO = {"name": "beam", "input": [[0, 0, 0]], "inWrt": 0, "outWrt": 0}


@pytest.mark.parametrize(
    ("route", "plain", "as_sent"),
    [
        ("Gradient", {"sens": [2]}, {"sens": 2}),  # MATLAB
        ("Gradient", {"sens": [2]}, {"sens": [[2]]}),  # R's list(2)
        ("Gradient", {"sens": [2]}, {"sens": [2], "inWrt": 0.0, "outWrt": [0]}),
        ("ApplyJacobian", {"vec": [1, 2, 3]}, {"vec": [[1], [2], [3]]}),  # R's list, or column
        ("ApplyJacobian", {"vec": [1, 2, 3]}, {"vec": [[1, 2, 3]]}),  # R's row
        ("Evaluate", {"input": [[1, 2, 3]]}, {"input": [[[1], [2], [3]]]}),
    ],
)
def test_vectors_are_taken_as_each_client_writes_them(sqlite_api, route, plain, as_sent):
    expected = sqlite_api.post(f"/{route}", json=AT_ZERO | plain).json()["output"]

    assert sqlite_api.post(f"/{route}", json=AT_ZERO | as_sent).json() == {"output": expected}


def test_matlab_writes_a_lone_input_as_a_bare_number(sqlite_api):
    path = create(sqlite_api, ["a"], ["y"])
    x = np.linspace(0, 1, 6)[:, None]
    add(sqlite_api, path, x, 3 * x)
    fit(sqlite_api, path, kernel="matern52")
    call = AT_ZERO | {"name": path.rpartition("/")[2], "input": [0.5], "vec": 2}

    assert sqlite_api.post("/ApplyJacobian", json=call).json()["output"] == pytest.approx([6], 1e-2)


@pytest.mark.parametrize(
    ("route", "body", "kind"),
    [
        ("Evaluate", {"name": "nobody"}, "ModelNotFound"),
        ("ApplyHessian", {"name": "nobody"}, "ModelNotFound"),
        ("Evaluate", AT_ZERO | {"config": {"fit": 99}}, "ModelNotFound"),
        ("ApplyHessian", {"name": "beam"}, "UnsupportedFeature"),
        ("Evaluate", {"name": "beam", "input": [[0, 0]]}, "InvalidInput"),
        ("Evaluate", {"name": "beam", "input": [[0, 0, 0]] * 2}, "InvalidInput"),
        ("Evaluate", [], "InvalidInput"),
        ("Evaluate", AT_ZERO | {"config": {"fit": [1, 2]}}, "InvalidInput"),
        ("Evaluate", AT_ZERO | {"config": {"fit": 1.5}}, "InvalidInput"),
        ("Evaluate", AT_ZERO | {"input": [[[0, 0], [0]]]}, "InvalidInput"),
        ("Gradient", AT_ZERO | {"sens": None}, "InvalidInput"),
        ("Gradient", AT_ZERO | {"sens": 1, "inWrt": 1, "outWrt": 1}, "InvalidInput"),
        ("ApplyJacobian", AT_ZERO | {"vec": 1}, "InvalidInput"),
        ("Gradient", AT_ZERO | {"sens": [1, 1]}, "InvalidInput"),
        ("Gradient", AT_ZERO | {"sens": [1], "outWrt": 2}, "InvalidInput"),
        ("ApplyJacobian", AT_ZERO | {"vec": [1]}, "InvalidInput"),
        ("ApplyJacobian", AT_ZERO | {"vec": [1e308] * 3}, "InvalidInput"),
    ],
)
def test_errors_take_the_protocols_form(sqlite_api, route, body, kind):
    answer = sqlite_api.post(f"/{route}", json=body)

    assert answer.status_code == 400
    assert answer.json()["error"].keys() == {"type", "message"}
    assert answer.json()["error"]["type"] == kind


def test_the_read_token_travels_in_the_url(start, sqlite_database):
    node = start("serve", sqlite_database, demo=True, token="w", read_token="r").ready()

    model = umbridge.HTTPModel(node.url.replace("//", "//any:r@"), "beam")

    assert model([[0, 0, 0]])[0] == pytest.approx([9.16666667], rel=1e-3)
    model.url = node.url
    with pytest.raises(Exception, match="of type Unauthorized: Send the token"):
        model([[0, 0, 0]])


@pytest.mark.parametrize(
    ("method", "route", "headers", "status"),
    [
        ("GET", "/Info", {"Origin": "https://other.example"}, 403),
        ("POST", "/v1/Evaluate", {}, 404),
        ("GET", "/Evaluate", {}, 405),
        ("POST", "/Evaluate", {"X-Forwarded-Prefix": "no path"}, 422),
    ],
)
def test_the_services_own_errors_take_that_form_too(sqlite_api, method, route, headers, status):
    answer = sqlite_api.request(method, route, headers=headers)

    assert answer.status_code == status
    assert answer.json()["error"]["message"] == answer.json()["detail"]


@pytest.mark.parametrize("error", [TooLargeError, QueueFullError, UnavailableError, KeyError])
def test_any_failure_of_any_call_takes_that_form_and_no_other_route_does(error):
    def body(path):
        return json.loads(problems.response_for(error("Why."), path).body)

    for route in router.routes:
        assert body(f"/prefix{route.path}")["error"].keys() == {"type", "message"}
    assert "error" not in body("/v1/surrogates")
