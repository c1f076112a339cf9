"""Jobs run whatever the machine is like, and one that cannot says why."""

import os
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest
from dbos import DBOSClient

from gpserve import Client, ServiceError
from gpserve.jobs.runner import MAX_CRASHES
from gpserve.settings import Settings
from gpserve.storage.database import Database
from harness import add, beam_rows, create, eventually, fit, has_ended, problem, start_slow_fit

COMMAND = [Path(sys.executable).with_name("gpserve")]
LINK = "tcp://127.0.0.1:80"  # as Kubernetes writes it


def filled(api):
    path = create(api)
    add(api, path, *beam_rows(count=10))
    return path


def test_fits_need_nothing_of_the_working_folder_or_of_tmpdir(start, sqlite_database, tmp_path):
    (working := tmp_path / "study").mkdir()
    (working / "random.py").write_text("raise SystemExit('This is not the standard library.')")
    (temporary := tmp_path / ("long" * 40)).mkdir()
    surroundings = {"program": COMMAND, "cwd": working, "env": {"TMPDIR": str(temporary)}}
    api = start("serve", sqlite_database, **surroundings).ready().api
    path = filled(api)

    fit(api, path, kernel="matern52")
    shutil.rmtree(temporary)

    assert fit(api, path, kernel="matern52")["number"] == 2


# Has the process that jobs are forked from wait, and then fail, for as long as these files exist.
SITECUSTOMIZE = """
import pathlib, sys, time

class Hindrance:
    def find_spec(name, *_):
        if name == "gpserve.jobs.child" and sys.argv == ["-c"]:
            while pathlib.Path(__file__).with_name("slow").exists():
                time.sleep(0.02)
            if pathlib.Path(__file__).with_name("broken").exists():
                raise ImportError("libgfortran.so.5: no such file")

sys.meta_path.insert(0, Hindrance)
"""


def test_a_slow_start_costs_no_attempt_and_a_broken_one_is_named(start, sqlite_database, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    (slow := tmp_path / "slow").touch()
    (broken := tmp_path / "broken").touch()
    api = start("serve", sqlite_database, env={"PYTHONPATH": str(tmp_path)}).ready().api
    path = filled(api)

    early = api.post(f"{path}/fits?wait=0.5", json={}).json()
    slow.unlink()
    failed = api.get(f"{path}/fits/1?wait=120").json()
    broken.unlink()

    assert early["state"] == "queued"
    assert "could not be started (ImportError: libgfortran.so.5: no such file)" in failed["error"]
    assert fit(api, path, kernel="matern52")["number"] == 2


def test_a_crash_is_put_down_to_its_own_signal(sqlite_server):
    path = start_slow_fit(sqlite_server.api)

    for attempt in range(MAX_CRASHES):
        sqlite_server.job_process(path, attempt).send_signal(signal.SIGUSR1)

    error = sqlite_server.api.get(f"{path}/fits/1?wait=120").json()["error"]
    assert signal.strsignal(signal.SIGUSR1) in error
    assert "memory" not in error


def test_without_fork_jobs_are_spawned_at_low_priority(start, sqlite_database):
    as_on_windows = (sys.executable, "-c", "import os; del os.fork; import gpserve.__main__")
    server = start("serve", sqlite_database, program=as_on_windows, job_niceness=1).ready()
    path = start_slow_fit(server.api)
    child = server.job_process(path)

    assert eventually(lambda: server.api.get(f"{path}/fits/1?wait=0.3").json()["progress"])
    assert child.ppid() == server.popen.pid
    assert child.nice() == min(os.nice(0) + 1, 19)
    server.api.post(f"{path}/fits/1/cancel")
    assert eventually(lambda: has_ended(child))


def test_the_port_that_kubernetes_sets_is_not_taken_for_ours(monkeypatch):
    monkeypatch.setenv("GPSERVE_PORT", LINK)
    monkeypatch.delenv("GPSERVE_URL", raising=False)

    assert Settings().port == 8000
    with Client() as client:
        assert client.url == "http://127.0.0.1:8000"


def test_jobs_whose_deliveries_are_lost_still_run(start, database):
    api = start("serve", database, worker=False).ready().api
    path = filled(api)
    api.post(f"{path}/fits", json={"kernel": "matern52"})
    poll = api.post(f"{path}/suggestions?wait=0", json={"count": 1}).headers["Location"]
    with closing(Database(database)) as opened:
        deliveries = DBOSClient(system_database_engine=opened.engine)
        lost = deliveries.list_workflows(load_input=False, load_output=False)
        deliveries.delete_workflows([each.workflow_id for each in lost])

    worker = start("worker", database, port=LINK)

    assert len(lost) == 2
    assert api.get(f"{path}/fits/1?wait=60").json()["state"] == "succeeded"
    assert api.get(f"{poll}?wait=60").json()["ids"] == [1]
    assert [job["attempt"] for job in worker.jobs(path)] == [1, 1]


def test_work_past_its_time_limit_fails_at_once_and_its_key_can_be_used_again(
    start, sqlite_database
):
    server = start("serve", sqlite_database, worker=False).ready()
    hasty = start("worker", sqlite_database, analysis_time_limit=1e-6)
    path = filled(server.api)

    def ask():
        key = {"Idempotency-Key": "k"}
        return server.api.post(f"{path}/suggestions?wait=120", json={"count": 2}, headers=key)

    failed = ask()
    with Client(server.url) as client, pytest.raises(ServiceError, match="time limit"):
        client.result("POST", f"{path}/suggestions", json={"count": 1})
    hasty.terminate()
    start("worker", sqlite_database)

    assert "GPSERVE_ANALYSIS_TIME_LIMIT" in problem(failed, 503)
    assert "Retry-After" not in failed.headers
    assert [each["status"] for each in server.logged("Request")].count(503) == 2
    assert ask().json()["ids"] == ask().json()["ids"] == [1, 2]
