import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from gpserve.api.app import create_api
from harness import Process, eventually, problem

WRITE, READ = "write-3f9a1c", "read-77be02"
PREDICT, POINT = "/v1/surrogates/beam/predict", {"x": [[0, 0, 0]]}

# The only routes, other than GET, that the read token may call.
READING = {
    "/v1/surrogates/{name}/predict",
    "/v1/surrogates/{name}/samples",
    *(f"/v1/surrogates/{{name}}/{each}" for each in ("statistics", "optimum", "inferences")),
    "/v1/surrogates/{name}/inferences/preview",
    "/v1/benchmarks/beam/evaluate",
    "/v1/tables/preview",
    *("/ModelInfo", "/InputSizes", "/OutputSizes", "/Evaluate"),
    *("/Gradient", "/ApplyJacobian", "/ApplyHessian"),
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def routes():
    for route in iter_route_contexts(create_api().routes):
        for method in route.methods or ["GET"]:
            yield method, route.path, re.sub(r"{.*?}", "1", route.path)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    database = f"sqlite:///{tmp_path_factory.mktemp('guarded')}/gpserve.db"
    settings = {"token": WRITE, "read_token": READ, "allowed_origins": "https://proxy.example"}
    with closing(Process("serve", database, demo=True, log_level="debug", **settings)) as process:
        yield process.ready()


@pytest.fixture
def anyone(guarded):
    with guarded.client() as client:
        yield client


def test_no_route_but_health_answers_without_a_token(anyone):
    answers = {(method, path): anyone.request(method, url) for method, path, url in routes()}

    assert answers.pop(("GET", "/health")).status_code == 200
    assert {answer.status_code for answer in answers.values()} == {401}
    assert anyone.get("/").headers["WWW-Authenticate"].startswith("Basic ")
    problem(anyone.post(PREDICT, json=POINT), 401)


def test_the_read_token_reads_everything_and_changes_nothing(anyone):
    for method, path, url in routes():
        status = anyone.request(method, url, headers=bearer(READ)).status_code
        reads = method in ("GET", "HEAD") or (method == "POST" and path in READING)
        assert status != 401
        assert (status != 403) == reads, (method, path)


@pytest.mark.parametrize("token", [READ, WRITE])
def test_a_token_is_a_bearer_or_the_password_of_basic(anyone, token):
    assert anyone.post(PREDICT, json=POINT, headers=bearer(token)).status_code == 200
    assert anyone.post(PREDICT, json=POINT, auth=("anyone", token)).status_code == 200


@pytest.mark.parametrize(
    "header", ["Bearer", f"Bearer {WRITE[:-1]}", f"Bearer {WRITE}x", WRITE, "Basic ?", "Basic Og=="]
)
def test_anything_else_is_no_token(anyone, header):
    problem(anyone.get("/v1/surrogates", headers={"Authorization": header}), 401)


def test_tokens_stay_out_of_the_log(guarded, anyone):
    anyone.get(f"/v1/surrogates?token={WRITE}", auth=("", READ))
    anyone.get("/last", headers=bearer(WRITE))

    assert eventually(lambda: "/last" in guarded.output)
    assert WRITE not in guarded.output
    assert READ not in guarded.output


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_site_is_refused_with_or_without_a_token(guarded, sqlite_api, headers):
    for api in (guarded.api, sqlite_api):
        problem(api.get("/v1/surrogates", headers=headers), 403)
        problem(api.post(PREDICT, json=POINT, headers=headers), 403)


def test_the_services_own_page_and_links_to_it_are_let_in(guarded):
    for headers in (
        {"Origin": guarded.url},
        {"Origin": "https://proxy.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        assert guarded.api.get("/v1/surrogates", headers=headers).status_code == 200


def test_a_foreign_host_is_refused_only_when_there_is_no_token(guarded, sqlite_api):
    for host in ("rebound.example:8000", "localhost.rebound.example", "127.0.0.1.example"):
        assert host[:9] in problem(sqlite_api.get("/v1/surrogates", headers={"Host": host}), 403)
        assert guarded.api.get("/v1/surrogates", headers={"Host": host}).status_code == 200
    for host in ("localhost", "LOCALHOST:8000", "[::1]:8000", "[::1]"):
        assert sqlite_api.get("/v1/surrogates", headers={"Host": host}).status_code == 200
