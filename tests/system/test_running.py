"""Starting the service, and backing it up, from the command line."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import add, create, eventually, predict
from harness.processes import MODULE, environment


def gpserve(*arguments, cwd, program=MODULE, **settings):
    command = [*program, *map(str, arguments)]
    env = environment(**settings)
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=120)


def refusal(done):
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_beyond_loopback_it_refuses_to_start_without_a_token(tmp_path):
    done = gpserve("serve", "--host", "0.0.0.0", cwd=tmp_path, token="")

    assert "export GPSERVE_TOKEN=$(openssl rand -hex 32)" in refusal(done)
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in refusal(gpserve("serve", "--port", port, cwd=tmp_path, port=0))


def test_a_database_that_cannot_be_opened_is_named_without_its_password(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"postgresql://me:s3cret@127.0.0.1:{not_listening.getsockname()[1]}/runs"
        message = refusal(gpserve("worker", cwd=tmp_path, database=url))

    assert "/runs" in message
    assert "s3cret" not in message


def test_a_sqlite_that_could_not_write_is_refused_with_the_remedy(tmp_path):
    old = "import sqlite3; sqlite3.sqlite_version_info = (3, 34, 1); import gpserve.__main__"

    done = gpserve("serve", cwd=tmp_path, program=(sys.executable, "-c", old), port=0)

    assert "needs 3.35 or later. Use a Python that" in refusal(done)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_new_database_that_is_not_utf8_is_refused_with_the_remedy(postgres, tmp_path, encoding):
    database = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")

    message = refusal(gpserve("worker", cwd=tmp_path, database=database))

    assert f"encoding {encoding}" in message
    assert "CREATE DATABASE" in message


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"max_points": "many"}, "GPSERVE_MAX_POINTS"),
        ({"port": "http"}, "GPSERVE_PORT"),
        ({"root_path": "https://example.org/gp"}, "GPSERVE_ROOT_PATH"),
        ({"token": "s3cret", "read_token": "s3cret"}, "GPSERVE_READ_TOKEN"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, named):
    message = refusal(gpserve("serve", cwd=tmp_path, **settings))

    assert named in message
    assert "s3cret" not in message


def test_help_imports_nothing_heavy():
    probe = "import sys, gpserve.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()

    assert not {"numpy", "pydantic", "fastapi", "sqlalchemy", "httpx"} & set(loaded)


def test_a_backup_made_amid_writes_is_whole_and_predicts_the_same(sqlite_server, start, tmp_path):
    api, copy, done = sqlite_server.api, tmp_path / "copy.db", threading.Event()
    path, totals = create(api), []

    def write():
        while not done.wait(0.01):
            totals.append(add(api, path, [[0, 0, 0]] * 7, [1] * 7)["total"])

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        acknowledged = eventually(lambda: totals)[-1]
        backup = gpserve("backup", copy, "--database", sqlite_server.database, cwd=tmp_path)
        done.set()
        writer.result()

    assert backup.returncode == 0, backup.stderr
    assert list(tmp_path.iterdir()) == [copy]
    again = gpserve("backup", copy, cwd=tmp_path, database=sqlite_server.database)
    assert "already exists" in refusal(again)
    restored = start("serve", f"sqlite:///{copy}", worker=False).ready().api
    assert restored.get(path).json()["evaluations"]["train"] in totals[totals.index(acknowledged) :]
    beam, point = "/v1/surrogates/beam", [[0.3, -0.2, 1.0]]
    assert predict(restored, beam, point) == predict(api, beam, point)
