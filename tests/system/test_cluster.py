"""The topology of docker-compose.yml's postgres profile, as processes: two APIs, two workers."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import psutil
import pytest

from harness import (
    Process,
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

X, Y = beam_rows(count=12)
SETTINGS = {"token": "shared-by-all", "worker_lease": 2, "fit_slots": 1}


@dataclass
class Cluster:
    apis: list
    workers: list

    def holder_of(self, path):
        """The worker that has taken this surrogate's fit, and the other."""
        taker = eventually(lambda: [worker for worker in self.workers if worker.jobs(path)])[0]
        return taker, next(worker for worker in self.workers if worker is not taker)


@pytest.fixture(scope="module")
def cluster(postgres):
    """All four start at once, on an empty database."""
    database = postgres.new_database()
    with ExitStack() as stack:

        def start(verb, **settings):
            return stack.enter_context(closing(Process(verb, database, **SETTINGS, **settings)))

        apis = [start("serve", worker=False, demo=True) for _ in range(2)]
        workers = [start("worker") for _ in range(2)]
        yield Cluster([each.ready().api for each in apis], [each.ready() for each in workers])


def test_nodes_that_start_together_migrate_once_and_make_one_demo(cluster):
    for api in cluster.apis:
        assert api.get("/v1/surrogates/beam/fits/1?wait=120").json()["state"] == "succeeded"
        beam = api.get("/v1/surrogates/beam").json()
        assert (beam["evaluations"], beam["latest_fit"]) == ({"train": 80, "test": 500}, 1)


def test_nodes_that_start_together_on_one_sqlite_file_do_too(start, sqlite_database):
    nodes = [start("serve", sqlite_database, demo=True) for _ in range(2)]

    for node in nodes:
        assert predict(node.ready().api, "/v1/surrogates/beam", X)["fit"] == 1


def test_a_node_serves_at_once_a_fit_that_it_has_reported(cluster):
    one, other = cluster.apis
    path = create(one)
    add(one, path, X, Y)
    fit(one, path, kernel="matern52")

    for number in range(2, 6):
        one.post(f"{path}/fits", json={"from_fit": 1})
        state = None
        while state != "succeeded":  # keeps the other's cache as fresh, and as wrong, as can be
            state = other.get(f"{path}/fits/{number}").json()["state"]
            served = predict(other, path, X)["fit"]
        assert served == number


def test_a_node_sees_anothers_changes_within_250_ms(cluster):
    one, other = cluster.apis
    path = create(one)
    add(one, path, X, Y)
    fit(one, path, kernel="matern52")
    fit(one, path, from_fit=1)

    assert predict(other, path, X)["fit"] == 2
    one.patch(path, json={"default_fit": 1})
    time.sleep(0.25)
    assert predict(other, path, X)["fit"] == 1

    one.delete(path)
    time.sleep(0.25)
    problem(other.post(f"{path}/predict", json={"x": X.tolist()}), 404)

    create(one, name=path.rpartition("/")[2])
    add(one, path, X, -Y)
    fit(one, path, kernel="matern52")
    assert max(predict(other, path, X)["outputs"]["tip_deflection"]["mean"]) < 0


def test_workers_share_out_the_fits_and_any_node_can_cancel_one(cluster):
    one, other = cluster.apis
    paths = [start_slow_fit(one) for _ in range(2)]

    holders = [cluster.holder_of(path)[0] for path in paths]

    assert holders[0] is not holders[1]
    for holder, path in zip(holders, paths, strict=True):
        child = holder.job_process(path)
        other.post(f"{path}/fits/1/cancel")
        assert eventually(lambda child=child: has_ended(child))


def test_a_silent_workers_fit_is_taken_over_and_its_late_result_dropped(cluster):
    api = cluster.apis[0]
    path = start_slow_fit(api, outputs=1)
    silent, successor = cluster.holder_of(path)
    child, process = silent.job_process(path), psutil.Process(silent.popen.pid)
    process.suspend()

    try:
        ended = api.get(f"{path}/fits/1?wait=120").json()
    finally:
        process.resume()
    eventually(lambda: has_ended(child))
    fit(api, path, from_fit=1)

    assert ended["state"] == "succeeded"
    assert successor.jobs(path)[0]["attempt"] == 2
    assert api.get(f"{path}/fits/1").json() == ended


def test_a_killed_workers_child_exits_and_its_fit_is_taken_over(cluster):
    api = cluster.apis[0]
    path = start_slow_fit(api)
    victim, successor = cluster.holder_of(path)
    orphan = victim.job_process(path)

    victim.popen.kill()

    assert eventually(lambda: has_ended(orphan))
    assert eventually(lambda: successor.jobs(path))[0]["attempt"] == 2
    assert api.post(f"{path}/fits/1/cancel").json()["state"] == "cancelled"
    assert successor.terminate() == 0
