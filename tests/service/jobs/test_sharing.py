"""Jobs of many outputs, which several processes share."""

import asyncio
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from gpserve import machine
from gpserve.jobs import child, kinds, runner
from gpserve.jobs.crew import Capacity
from gpserve.jobs.runner import Runner
from gpserve.runtime.node import open_node
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition
from gpserve.settings import MIB, Settings
from gpserve.storage import analyses, jobs, model_format
from gpserve.storage import fits as stored_fits
from gpserve.storage.jobs import Job
from gpserve.tasks.fits import fit_surrogate
from gpserve.tasks.validation import LeaveOneOutParameters, leave_one_out
from gpserve.usecases import analyses as asking
from gpserve.usecases import evaluations, fits, surrogates
from gpserve.usecases.analyses import Analysis, _start_all
from harness import add, create, eventually, fit, has_ended, start_slow_fit

NAMES = [f"y{k}" for k in range(5)]
X = np.random.default_rng(0).uniform(size=(12, 2))
Y = np.sin(X @ np.random.default_rng(1).uniform(1, 4, size=(2, 5)))
Y[:3, 1] = Y[:, 3] = np.nan  # one output lacks some runs, and another all
PLAIN = {"kernel": "matern52", "trend": "constant", "restarts": 0, "noise": "none"}
PLAIN |= {"output_transform": "none", "input_transform": "none"}
STEPS = [Analysis(fit_surrogate, FitRequest(**PLAIN), ("seen",), [name]) for name in NAMES]


@contextmanager
def node_with_runs(database, worker=False):
    settings = Settings(database=database, worker=worker, job_niceness=0, fit_threads=3)
    variables = {"inputs": [{"name": "a"}, {"name": "b"}], "outputs": [{"name": n} for n in NAMES]}
    with open_node(settings) as node:
        surrogates.create(node, Definition(name="s", **variables))
        evaluations.add(node, "s", "train", lambda _: Batch(X, Y))
        yield node


def run(node, job, capacity):
    Runner(node.database, node.queue, node.settings, capacity, threading.Event()).run(job)


def test_a_fit_is_the_same_on_as_many_processes_as_cores_and_memory_allow(
    sqlite_database, monkeypatch
):
    started, begin, found = [], child.start, set()
    monkeypatch.setattr(child, "start", lambda *given: started.append(1) or begin(*given))

    with node_with_runs(sqlite_database) as node:
        for cores, mebibytes, processes in [(1, 9_000, 1), (3, 9_000, 3), (3, 600, 2), (0, 0, 1)]:
            started.clear()
            number, capacity = fits.start(node, "s", FitRequest()), Capacity(cores, mebibytes * MIB)
            run(node, Job("fits", number), capacity)

            assert len(started) == processes
            assert (capacity.cores, capacity.nbytes) == (cores, mebibytes * MIB)
            reports = fits.get(node, "s", number).outputs
            with node.database.read() as connection:
                found.add((repr(reports), stored_fits.load_model(connection, number)))

    [(_, content)] = found
    assert [reports[name].state == "failed" for name in reports] == [0, 0, 0, 1, 0]
    assert model_format.decode(content).output_names == ("y0", "y1", "y2", "y4")


@pytest.mark.parametrize(
    ("rows", "has_gradients", "options", "mebibytes"),
    [
        (1_600, True, {}, (700, 1_200)),  # K has 4,800 rows, and takes 176 MiB
        (9_000, False, PLAIN, (2_000, 3_000)),  # exact, with a K of 618 MiB
        (12_000, False, {}, (450, 900)),  # approximate, so several can share a small machine
    ],
)
def test_the_memory_of_a_process_is_reckoned_from_the_model_that_it_makes(
    sqlite_database, rows, has_gradients, options, mebibytes
):
    x = np.random.default_rng(0).uniform(size=(rows, 2))
    gradients = np.ones((rows, len(NAMES), 2)) if has_gradients else None
    batch = Batch(x, x @ np.ones((2, len(NAMES))), gradients=gradients)

    with node_with_runs(sqlite_database) as node:
        evaluations.add(node, "s", "train", lambda _: batch)
        job = Job("fits", fits.start(node, "s", FitRequest(**options)))
        with node.database.write() as connection:
            plan = kinds.plan(connection, jobs.claim(connection, job), node.settings, node.queue)

    assert mebibytes[0] < plan.nbytes / MIB < mebibytes[1]


def test_a_series_gives_way_and_goes_on_from_where_it_was(database, monkeypatch):
    monkeypatch.setattr(runner, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(runner, "_TURN_SECONDS", -1)
    monkeypatch.setattr(analyses, "_FREE_SLOT_SECONDS", -1)

    def active(node):
        with node.database.read() as connection:
            return {job.id for job in jobs.active(connection)}

    with node_with_runs(database) as node:
        run(node, Job("fits", fits.start(node, "s", FitRequest(**PLAIN))), Capacity(1, 0))
        keys, [series] = _start_all(node, "s", STEPS, 1)
        figure = asking.start(node, "s", Analysis(fit_surrogate, FitRequest(**PLAIN), ("seen",)))

        run(node, analyses.job(series.id), Capacity(1, 0))
        _, [again] = _start_all(node, "s", STEPS, 1)
        assert (again.id, active(node)) == (series.id, {series.id, figure})
        with node.read("s") as view:
            assert 0 < len(analyses.contents(*view, keys)) < len(STEPS)

        last = asking.start(node, "s", STEPS[-1])  # somebody asks for this one alone
        for _ in STEPS:
            run(node, analyses.job(series.id), Capacity(1, 0))
        assert active(node) == {figure, last}
        _, each = _start_all(node, "s", STEPS, 1)
        assert [job.id for job in each if job.state != "succeeded"] == [last]

        with node.write("s") as (connection, surrogate):  # as if a series had got there first
            analyses.keep(connection, surrogate, keys[-1], task="fit", content=b"found")
            assert analyses.row(connection, last).content == b"found"
        assert active(node) == {figure}


def test_a_worker_takes_a_series_through_all_its_turns(sqlite_database, monkeypatch):
    monkeypatch.setattr(kinds, "_FIELDS_PER_TURN", -1)  # so each turn has one step

    async def series(node):
        number = fits.start(node, "s", FitRequest(**PLAIN))
        await fits.wait_for(node, "s", number, 120)
        return await asking.results(node, "s", steps, number, time.monotonic() + 120)

    with node_with_runs(sqlite_database, worker=True) as node:
        options = {"options": FitRequest(**PLAIN), "last_tuned_row": None}
        steps = [
            Analysis(leave_one_out, LeaveOneOutParameters(output=y, **options), ("seen",), [y])
            for y in NAMES[:3]
        ]

        assert [report.scores.count for report in asyncio.run(series(node))] == [12, 9, 12]


def test_validation_of_many_outputs_is_one_job_that_needs_no_polling(sqlite_server):
    server, api = sqlite_server, sqlite_server.api
    path = create(api, ["a", "b"], NAMES)
    add(api, path, X, Y)
    add(api, path, X[:4] + 0.01, Y[:4], "test")
    fit(api, path, **PLAIN)

    assert api.get(f"{path}/validation?wait=0").status_code == 202
    series = eventually(lambda: server.jobs(path)[1:])[0]["job"]
    eventually(lambda: series in [each["job"] for each in server.logged("Job ended")])

    together = api.get(f"{path}/validation?wait=0").json()["outputs"]
    assert api.get(f"{path}/validation?wait=0&output=y2").json()["outputs"]["y2"] == together["y2"]
    assert len(server.jobs(path)) == 2
    fit(api, path, **PLAIN)
    assert (
        api.get(f"{path}/validation?wait=120&output=y1").json()["outputs"]["y1"] == together["y1"]
    )


def test_no_process_of_a_fit_outlives_a_crash_a_cancellation_or_its_worker(start, sqlite_database):
    server = start("serve", sqlite_database, fit_threads=4, job_memory_bytes="4GiB").ready()

    def crew(path, attempt, size):
        forker = server.job_process(path, attempt).parent()
        return eventually(lambda: len(found := forker.children()) == size and found)

    path = start_slow_fit(server.api)
    first = crew(path, 0, 4)
    assert first[0].environ()["OPENBLAS_THREAD_TIMEOUT"] == "20"
    first[-1].kill()
    second = crew(path, 1, 2)  # half as many, in case they lacked memory
    assert all(map(has_ended, first))

    server.api.post(f"{path}/fits/1/cancel")
    assert eventually(lambda: all(map(has_ended, second)))

    third = crew(start_slow_fit(server.api), 0, 4)
    psutil.Process(server.popen.pid).kill()
    assert eventually(lambda: all(map(has_ended, third)))


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000\n", "memory.max": "4096\n"}, True),
        ({"cpu.max": "max 100000\n", "memory.max": "max\n"}, False),
        (
            {
                "cpu/cpu.cfs_quota_us": "100000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
                "memory/memory.limit_in_bytes": "4096\n",
            },
            True,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, files, is_limited):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    settings, whole = Settings(), (8, psutil.virtual_memory().total // 2)

    assert (settings.fit_threads, settings.job_memory_bytes) == ((1, 2048) if is_limited else whole)
