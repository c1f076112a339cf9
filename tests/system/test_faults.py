"""Real processes die and real writes fail. Nothing acknowledged is lost, and every fit ends."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest
import sqlalchemy as sa

from gpserve.jobs.runner import MAX_ATTEMPTS, MAX_CRASHES
from gpserve.storage import tables
from gpserve.storage.database import Database
from harness import (
    add,
    beam_rows,
    create,
    eventually,
    fit,
    has_ended,
    predict,
    problem,
    start_slow_fit,
)

X, Y = beam_rows(count=20)


def ended(api, path, number=1):
    return api.get(f"{path}/fits/{number}?wait=120").json()


def post_run(api, path, run, size=5):
    body = {"x": [[run, row, 0] for row in range(size)], "y": [[run]] * size}
    return api.post(f"{path}/evaluations", json=body, headers={"Idempotency-Key": f"run {run}"})


def stored_runs(api, path):
    rows = api.get(f"{path}/evaluations?limit=10000").json()["items"]
    return sorted(row["y"][0] for row in rows)


def test_a_fit_whose_process_is_killed_is_run_again(server, api):
    path = start_slow_fit(api, outputs=1)

    server.job_process(path).kill()

    assert ended(api, path)["state"] == "succeeded"
    assert [job["attempt"] for job in server.jobs(path)] == [1, 2]


def test_a_fit_outlives_the_death_of_all_the_services_children(sqlite_server):
    path = start_slow_fit(sqlite_server.api, outputs=1)
    sqlite_server.job_process(path).suspend()

    for child in reversed(psutil.Process(sqlite_server.popen.pid).children(recursive=True)):
        child.kill()

    assert ended(sqlite_server.api, path)["state"] == "succeeded"


def test_a_fit_that_always_crashes_fails_and_harms_nothing_else(server, api):
    path = start_slow_fit(api)

    for attempt in range(MAX_CRASHES):
        server.job_process(path, attempt).kill()

    failed = ended(api, path)
    assert failed["state"] == "failed"
    assert f"crashed {MAX_CRASHES} times" in failed["error"]
    other = create(api)
    add(api, other, X, Y)
    fit(api, other)
    assert ended(api, path) == failed


def test_after_kill_9_amid_writes_and_fits_nothing_is_lost_or_doubled(start, database):
    # With this lease the restart would hang, unless it sees for itself that the old one is dead.
    first = start("serve", database, worker_lease=1_000).ready()
    fitted, written = create(first.api), create(first.api)
    add(first.api, fitted, X, Y)
    fit(first.api, fitted)
    before = predict(first.api, fitted, X + 0.5)
    interrupted = start_slow_fit(first.api, outputs=1)
    first.job_process(interrupted).suspend()
    sent, acknowledged = [], []

    def write(writer):
        for run in range(writer, 2_000, 4):
            sent.append(run)
            try:
                post_run(first.api, written, run).raise_for_status()
            except httpx.TransportError:
                return
            acknowledged.append(run)

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        eventually(lambda: len(acknowledged) >= 20)
        first.kill()
        list(writers)
    api = start("serve", database, worker_lease=1_000).ready().api

    assert set(acknowledged) <= set(stored_runs(api, written))
    assert len(acknowledged) < len(sent)
    assert {post_run(api, written, run).status_code for run in sent} == {201}
    assert stored_runs(api, written) == sorted(sent * 5)
    assert predict(api, fitted, X + 0.5) == before
    assert ended(api, interrupted)["state"] == "succeeded"
    assert api.get(f"{interrupted}/fits").json()["total"] == 1


def test_sigterm_answers_those_who_wait_and_hands_the_fit_back(start, database):
    first = start("serve", database).ready()
    path = start_slow_fit(first.api, outputs=1)
    child = first.job_process(path)
    child.suspend()
    sent = threading.Event()

    def note_sent(event, _):
        if event == "http11.receive_response_headers.started":
            sent.set()

    with ThreadPoolExecutor(1) as pool:
        trace = {"trace": note_sent}
        waiting = pool.submit(first.api.get, f"{path}/fits/1?wait=300", extensions=trace)
        assert sent.wait(60)
        with first.client() as later:
            later.get("/health")
        assert first.terminate() == 0

    assert waiting.result().json()["state"] == "running"
    assert has_ended(child)
    assert "Traceback" not in first.output
    second = start("serve", database).ready()
    assert ended(second.api, path)["state"] == "succeeded"
    assert [job["attempt"] for job in second.logged("Job started")] == [1]


def test_a_fit_ends_at_its_time_limit_or_when_it_has_killed_too_many_workers(start, database):
    api = start("serve", database, worker=False).ready().api
    deadly, endless = start_slow_fit(api, outputs=1), start_slow_fit(api)
    with closing(Database(database)) as opened, opened.write() as connection:
        first = sa.update(tables.fits).where(tables.fits.c.id == 1)
        connection.execute(first.values(state="running", attempts=MAX_ATTEMPTS))
    assert api.get(f"{endless}/fits/1?wait=0.3").json()["state"] == "queued"

    child = start("worker", database, fit_time_limit=1).job_process(endless)

    assert f"started {MAX_ATTEMPTS} times" in ended(api, deadly)["error"]
    assert "time limit of 1 seconds" in ended(api, endless)["error"]
    assert ended(api, endless)["state"] == "failed"
    assert has_ended(child)


def test_the_service_and_its_fit_outlast_a_restart_of_the_database(postgres, postgres_server):
    api = postgres_server.api
    written, path = create(api), start_slow_fit(api, outputs=1)
    child = postgres_server.job_process(path)
    child.suspend()
    post_run(api, written, 1)

    postgres.stop()
    try:
        refused, health = post_run(api, written, 2), api.get("/health")
        assert "gpserve_database_up 0" in api.get("/metrics").text
        child.resume()
        eventually(lambda: has_ended(child))  # so its result has to wait for the database
    finally:
        postgres.start()

    assert (refused.status_code, health.status_code) == (503, 503)
    assert refused.headers["Retry-After"]
    assert {post_run(api, written, run).status_code for run in (1, 2)} == {201}
    assert stored_runs(api, written) == [1] * 5 + [2] * 5
    assert ended(api, path)["state"] == "succeeded"
    fit(api, path, from_fit=1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_on_a_full_disk_writes_are_refused_reads_go_on_and_all_resumes(start, sqlite_database):
    server = start("serve", sqlite_database).ready()
    api, process = server.api, psutil.Process(server.popen.pid)
    fitted, written = create(api), create(api)
    add(api, fitted, X, Y)
    fit(api, fitted)
    post_run(api, written, 1)
    path = start_slow_fit(api, outputs=1)
    child = server.job_process(path)
    child.suspend()

    # The kernel now fails every write that this process makes to a file.
    process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    refused = post_run(api, written, 2)
    child.resume()
    eventually(lambda: has_ended(child))
    assert "disk may be full" in problem(refused, 503)
    assert stored_runs(api, written) == [1] * 5
    assert predict(api, fitted, X)["fit"] == 1
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))

    assert post_run(api, written, 2).status_code == 201
    assert stored_runs(api, written) == [1] * 5 + [2] * 5
    assert ended(api, path)["state"] == "succeeded"
    with closing(Database(sqlite_database)) as opened, opened.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
