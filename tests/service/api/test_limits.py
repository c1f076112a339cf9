import gzip
import http.client
import json
import re
from contextlib import ExitStack, closing

import numpy as np
import pytest

from gpserve.api.app import create_api
from gpserve.schemas.base import Request
from gpserve.settings import Settings
from harness import Process, add, beam_rows, create, eventually, fit, predict, problem

PREDICT = "/v1/surrogates/beam/predict"
JSON = {"Content-Type": "application/json"}
GZIP = JSON | {"Content-Encoding": "gzip"}
MIB = 2**20


def test_the_defaults_allow_what_is_promised():
    promised = {
        "max_body_bytes": 64 * MIB,
        "max_inputs": 100,
        "max_outputs": 500,
        "max_fit_rows": 1_000_000,
        "max_exact_rows": 10_000,
        "max_points": 100_000,
        "max_covariance_points": 2_000,
    }
    assert all(Settings.model_fields[name].default >= least for name, least in promised.items())


def announce(server, length):
    """Send a request's headers, and none of its body."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("POST", PREDICT, headers={"Content-Length": str(length)})
    return closing(connection)


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(sqlite_server):
    with announce(sqlite_server, 64 * MIB + 1) as connection:
        answer = connection.getresponse()

        assert answer.status == 413
        assert "GPSERVE_MAX_BODY_BYTES" in json.load(answer)["detail"]


def test_a_chunked_body_is_cut_off_at_the_limit(sqlite_api):
    chunks = (b" " * MIB for _ in range(70))
    assert "bytes" in problem(sqlite_api.post(PREDICT, content=chunks, headers=JSON), 413)


def test_a_compressed_body_is_read_and_counts_at_its_full_size(sqlite_api):
    point = gzip.compress(b'{"x": [[0, 0, 0]]}')
    assert sqlite_api.post(PREDICT, content=point, headers=GZIP).status_code == 200
    assert "gzip" in problem(sqlite_api.post(PREDICT, content=point[:-9], headers=GZIP), 422)
    problem(sqlite_api.post(PREDICT, content=point, headers={"Content-Encoding": "br"}), 415)

    twenty_gibibytes = gzip.compress(b" " * (10 * MIB)) * 2048
    problem(sqlite_api.post(PREDICT, content=twenty_gibibytes, headers=GZIP), 413)


def test_millions_of_tiny_rows_are_refused_before_they_are_parsed(sqlite_api):
    never_closed = b'{"x": [' + b"[0]," * 4_000_000  # parsing it would give 422
    assert "rows" in problem(sqlite_api.post(PREDICT, content=never_closed, headers=JSON), 413)


def unbounded_collections(schema, inside=()):
    """The fields, in a pydantic core schema, that would give one error for each bad item."""
    if isinstance(schema, list | tuple):
        return [found for each in schema for found in unbounded_collections(each, inside)]
    if not isinstance(schema, dict):
        return []
    items = schema.get("items_schema") or schema.get("values_schema") or {"type": "any"}
    if items["type"] != "any" and not schema.get("fail_fast") and "max_length" not in schema:
        return [inside]
    return [f for key, each in schema.items() for f in unbounded_collections(each, (*inside, key))]


def test_no_request_can_ask_for_millions_of_validation_errors():
    create_api()  # imports every schema

    def with_subclasses(schema):
        return [schema, *(s for each in schema.__subclasses__() for s in with_subclasses(each))]

    assert not {
        (schema.__name__, place[place.index("fields") + 1])
        for schema in with_subclasses(Request)
        for place in unbounded_collections(schema.__pydantic_core_schema__)
        if "fields" in place
    }


def test_brackets_in_names_are_not_counted_as_rows(sqlite_api):
    names = ["F [N] [[[", 'a "[[{" [m]']
    path = create(sqlite_api, names, ["y"])
    body = {"x": [dict.fromkeys(names, 1.0)] * 40_000, "y": [[1.0]] * 40_000}

    assert sqlite_api.post(f"{path}/evaluations", json=body).json()["added"] == 40_000
    sqlite_api.delete(path)


@pytest.mark.parametrize(
    ("points", "options", "setting"),
    [(100_001, {}, "MAX_POINTS"), (2_001, {"include": ["covariance"]}, "MAX_COVARIANCE_POINTS")],
)
def test_too_many_points_are_refused(sqlite_api, points, options, setting):
    answer = sqlite_api.post(PREDICT, json={"x": [[0, 0, 0]] * points, **options})
    assert setting in problem(answer, 413)


@pytest.mark.parametrize(("inputs", "outputs"), [(101, 1), (1, 501)])
def test_too_many_variables_are_refused(sqlite_api, inputs, outputs):
    definition = {
        "name": "wide",
        "inputs": [{"name": f"x{k}"} for k in range(inputs)],
        "outputs": [{"name": f"y{k}"} for k in range(outputs)],
    }
    problem(sqlite_api.post("/v1/surrogates", json=definition), 413)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs", "setting"),
    [(10_001, 1, 1, "MAX_EXACT_ROWS"), (9_000, 1, 8, "MODEL_CACHE"), (500, 100, 500, "FIT_VALUES")],
)
def test_a_fit_that_could_not_be_served_is_refused_up_front(api, rows, inputs, outputs, setting):
    path = create(api, [f"x{k}" for k in range(inputs)], [f"y{k}" for k in range(outputs)])
    add(api, path, np.ones((rows, inputs)), np.ones((rows, outputs)))

    assert setting in problem(api.post(f"{path}/fits", json={"approximation": "none"}), 413)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A service with tight limits, which one request or two can reach."""
    database = f"sqlite:///{tmp_path_factory.mktemp('small')}/gpserve.db"
    limits = {
        "model_cache_bytes": "200KB",
        "max_answer_values": 1_000,
        "max_prediction_operations": 10**6,
        "max_stored_rows": 500 + 80,
        "max_queued_jobs": 1,
        "fit_slots": 1,
        "max_requests": 3,
        "max_buffered_bytes": 100_000,
    }
    with closing(Process("serve", database, demo=True, **limits)) as process:
        yield process.ready()


def test_products_of_sizes_are_bounded(small):
    def post(points, **options):
        return small.api.post(PREDICT, json={"x": [[0, 0, 0]] * points, **options})

    assert "MAX_ANSWER_VALUES" in problem(post(40, include=["covariance"]), 413)
    assert "MAX_PREDICTION_OPERATIONS" in problem(post(200), 413)
    assert post(200, mean_only=True).status_code == 200
    one_more = small.api.post("/v1/surrogates/beam/evaluations", json={"x": [[0] * 3], "y": [[0]]})
    assert "MAX_STORED_ROWS" in problem(one_more, 413)


def test_the_model_cache_keeps_within_its_bytes_and_reloads_what_it_dropped(small):
    x, y = beam_rows()
    paths, first = [create(small.api) for _ in range(4)], []
    for scale, path in enumerate(paths, 1):
        add(small.api, path, x, scale * y)
        fit(small.api, path, kernel="matern52", trend="constant")
        first.append(predict(small.api, path, x[:1]))

    assert [predict(small.api, path, x[:1]) for path in paths] == first
    held = re.search(r"^gpserve_model_cache_bytes (\S+)", small.api.get("/metrics").text, re.M)
    assert 8 * 80**2 < float(held[1]) <= 200_000 < 4 * 8 * 80**2


def test_a_full_queue_answers_429_until_there_is_room(small):
    path = create(small.api)
    add(small.api, path, *beam_rows())
    small.api.post(f"{path}/fits", json={"restarts": 100})
    small.job_process(path).suspend()
    assert small.api.post(f"{path}/fits", json={}).json()["state"] == "queued"

    refused = small.api.post(f"{path}/fits", json={})
    small.api.post(f"{path}/fits/2/cancel")

    assert "MAX_QUEUED_JOBS" in problem(refused, 429)
    assert int(refused.headers["Retry-After"]) > 0
    assert small.api.post(f"{path}/fits", json={}).status_code == 202
    small.api.delete(path)


def test_too_many_requests_at_once_get_503_until_some_end(small):
    def hold_one_more_and_ask():
        # One that arrives beside our question may itself be refused, so no fixed number will do.
        held.enter_context(announce(small, 10))
        return (answer := small.api.get("/v1/surrogates")).is_error and answer

    with ExitStack() as held:
        refused = eventually(hold_one_more_and_ask)

    assert "MAX_REQUESTS" in problem(refused, 503)
    assert int(refused.headers["Retry-After"]) > 0
    assert eventually(lambda: small.api.get("/v1/surrogates").is_success)


def test_large_bodies_share_a_budget_that_is_given_back(small):
    def post():
        return small.api.post(PREDICT, content=b'{"x": [[0, 0, 0]]}'.ljust(80_000), headers=JSON)

    def post_beside_a_slow_body():
        # Either of the two may come second and be refused, so each try has its own slow one.
        with announce(small, 90_000) as slow:
            slow.send(b" " * 80_000)
            small.api.get("/health")
            return (answer := post()).is_error and answer

    assert "MAX_BUFFERED_BYTES" in problem(eventually(post_beside_a_slow_body), 503)
    assert eventually(lambda: post().is_success)
