"""Clients that stall or leave hold nothing for long, and a proxy may stand in front."""

import json
import re
import select
import socket
import sys
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus

import httpx
import psutil
import pytest

from gpserve import Client
from harness import Process, add, beam_rows, create, eventually, problem

HEAD = b"POST /v1/surrogates HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
SLOTS = 8


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    """It runs no jobs, so that a wait for one lasts."""
    database = f"sqlite:///{tmp_path_factory.mktemp('impatient')}/gpserve.db"
    settings = {"worker": False, "client_timeout": 1, "root_path": "/tools/gp/"}
    with closing(Process("serve", database, **settings)) as process:
        yield process.ready()


def connect(server, data=b""):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=40)
    connection.sendall(data)
    return connection


def until_closed(connection):
    received = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(2**16):
            received += more
    return received


def queued_fit(api):
    path = create(api)
    add(api, path, *beam_rows(count=10))
    return api.post(f"{path}/fits", json={}).headers["Location"]


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"", []),
        (HEAD[:30], []),
        (HEAD % 10, [b"408"]),
        (HEAD % 10 + b"{", [b"408"]),
        (HEALTH + HEAD % 10, [b"200", b"408"]),
    ],
    ids=["nothing", "half the headers", "no body", "half a body", "behind another request"],
)
def test_a_client_that_stalls_is_cut_off(impatient, sent, statuses):
    with connect(impatient, sent) as connection:
        assert re.findall(rb"HTTP/1.1 (\d+)", until_closed(connection)) == statuses


@pytest.mark.parametrize("sent", [HEAD % 10**6, HEAD % 10**9, HEALTH + b"GET /"])
def test_a_client_that_trickles_is_cut_off(impatient, sent):
    with connect(impatient, sent) as connection:

        def is_cut_off():
            try:
                connection.send(b"x")
            except ConnectionError:
                return True

        assert eventually(is_cut_off, 40)


def test_a_slow_upload_a_long_wait_and_a_pause_between_requests_are_not(impatient):
    body = json.dumps({"name": "slow", "inputs": [{"name": "x"}], "outputs": [{"name": "y"}]})
    with connect(impatient, HEAD % 40_000) as connection:
        for start in range(0, 40_000, 1_000):
            connection.send(body.ljust(40_000)[start : start + 1_000].encode())
            select.select([connection], [], [], 0.04)

        waited = impatient.api.get(f"{queued_fit(impatient.api)}?wait=1.5")

        assert waited.json()["state"] == "queued"
        connection.send(HEALTH.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"))
        assert re.findall(rb"HTTP/1.1 (\d+)", until_closed(connection)) == [b"201", b"200"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT")
def test_a_client_that_reads_no_answer_is_cut_off(impatient):
    script = b"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    server = psutil.Process(impatient.popen.pid)

    with connect(impatient, script * 20) as connection:
        connection.recv(1)
        ours = connection.getsockname()

        assert eventually(lambda: all(c.raddr != ours for c in server.net_connections()), 40)


def test_a_wait_ends_when_its_client_has_gone(impatient):
    path = queued_fit(impatient.api)
    request = f"GET {path}?wait=300 HTTP/1.1\r\nHost: localhost\r\nX-Request-ID: left\r\n\r\n"

    with connect(impatient, request.encode()):
        impatient.api.get(f"{path}?wait=0.2")

    assert eventually(lambda: '"request_id":"left"' in impatient.output, 40)


def test_stalled_clients_hold_up_neither_health_nor_a_stop(start, sqlite_database):
    few_files = ("sh", "-c", 'ulimit -Sn 100; exec "$0" -m gpserve "$@"', sys.executable)
    settings = {"worker": False, "max_requests": SLOTS, "client_timeout": 3600}
    server = start("serve", sqlite_database, program=few_files, **settings).ready()

    with ExitStack() as held:
        stalled = [held.enter_context(connect(server, HEAD % 10)) for _ in range(SLOTS)]
        for _ in range(100):
            held.enter_context(connect(server))

        assert server.api.get("/health").status_code == 200
        assert "MAX_REQUESTS" in problem(server.api.get("/v1/surrogates"), 503)
        assert server.terminate() == 0
        assert {until_closed(each)[:12] for each in stalled} == {b"HTTP/1.1 408"}
    assert "timeout graceful shutdown exceeded" not in server.output


@pytest.mark.parametrize(
    ("base", "headers", "prefix"),
    [
        ("/tools/gp", {}, "/tools/gp"),
        ("", {}, "/tools/gp"),
        ("", {"X-Forwarded-Prefix": "/v1/"}, "/v1"),
    ],
    ids=["passed on", "stripped", "stripped and named"],
)
def test_under_a_prefix_every_address_that_is_given_has_it(impatient, base, headers, prefix):
    api = impatient.api
    path = queued_fit(api).removeprefix("/tools/gp").removesuffix("/fits/1")

    fitting = api.post(f"{base}{path}/fits", json={}, headers=headers)
    asked = api.post(f"{base}{path}/suggestions?wait=0", json={"count": 1}, headers=headers)
    moved = api.post(f"{base}{path}/fits/?wait=1", json={}, headers=headers)
    docs = api.get(f"{base}/docs", headers=headers).text

    assert fitting.headers["Location"] == f"{prefix}{path}/fits/2"
    poll = f"{prefix}{path}/suggestions/requests/1"
    assert asked.headers["Location"] == asked.json()["location"] == poll
    assert (moved.status_code, moved.headers["Location"]) == (307, f"{prefix}{path}/fits?wait=1")
    assert f"{prefix}/openapi.json" in docs
    assert f"{prefix}/docs/swagger-ui.css" in docs
    assert api.get(f"{base}/openapi.json", headers=headers).json()["servers"] == [{"url": prefix}]


def test_the_read_token_and_the_client_work_under_a_prefix(start, sqlite_database, monkeypatch):
    tokens = {"token": "write", "read_token": "read"}
    server = start("serve", sqlite_database, demo=True, root_path="/gp", **tokens).ready()
    monkeypatch.setattr("gpserve.client.connection.WAIT_SECONDS", 0)

    with Client(f"{server.url}/gp", "read") as client:
        assert client.predict("beam", [0, 0, 0]).fit == 1
        assert client.result("GET", "/v1/surrogates/beam/statistics").status_code == 200

    assert 202 in [each["status"] for each in server.logged("Request")]
    with server.client() as anyone:
        assert anyone.get("/gp/health").status_code == 200
        problem(anyone.get("/gp/v1/surrogates"), 401)


def test_a_prefix_may_hold_an_escaped_character(start, sqlite_database):
    prefix = "/user/ada%40example.org"
    api = start("serve", sqlite_database, worker=False, root_path=prefix).ready().api

    location = queued_fit(api)

    assert location.startswith(f"{prefix}/v1/")
    assert api.get(location).json()["state"] == "queued"


def test_a_prefix_cannot_lead_to_another_site(sqlite_api):
    answer = sqlite_api.get("/v1/surrogates/", headers={"X-Forwarded-Prefix": "//other.example"})

    assert "X-Forwarded-Prefix" in problem(answer, 422)


def test_a_redirect_names_no_scheme_so_a_body_stays_within_tls(sqlite_api):
    assert sqlite_api.post("/v1/surrogates/", json={}).headers["Location"] == "/v1/surrogates"


@pytest.mark.parametrize("key", ["", '""'])
def test_an_empty_idempotency_key_is_refused(sqlite_api, key):
    path, run = create(sqlite_api), {"x": [[0, 0, 0]], "y": [[1]]}

    answer = sqlite_api.post(f"{path}/evaluations", json=run, headers={"Idempotency-Key": key})

    assert "Idempotency-Key: is empty" in problem(answer, 422)
    assert sqlite_api.get(path).json()["evaluations"]["train"] == 0


def test_a_problems_title_is_the_phrase_of_its_status(sqlite_api):
    taken = {"name": "beam", "inputs": [{"name": "x"}], "outputs": [{"name": "y"}]}
    answers = [sqlite_api.post("/v1/surrogates", json=body) for body in (taken, {})]

    assert [a.json()["title"] for a in answers] == [HTTPStatus(s).phrase for s in (409, 422)]


def test_a_405_lists_every_method(sqlite_api):
    answer = sqlite_api.put("/v1/surrogates/beam")

    assert answer.headers["Allow"] == "DELETE, GET, HEAD, PATCH"
    assert answer.headers["Allow"] in problem(answer, 405)
