"""What callers see while a new fit loads, on a node whose worker is another process."""

import asyncio
import re
import threading

import pytest

from gpserve.fitted import FittedSurrogate
from gpserve.runtime import arrivals, catalog
from gpserve.runtime.node import open_node
from gpserve.settings import Settings
from gpserve.storage import fits as stored_fits
from gpserve.storage import surrogates as stored_surrogates
from gpserve.usecases import fits, surrogates
from harness import add, beam_rows, create, eventually, fit, start_slow_fit


@pytest.fixture
def scene(sqlite_server, monkeypatch):
    """Plays a coroutine once fit 1 has answered, and fit 2 has succeeded but cannot load yet."""
    api, path = sqlite_server.api, create(sqlite_server.api)
    name, may_load, loads = path.rpartition("/")[2], threading.Event(), []
    add(api, path, *beam_rows(count=10))
    fit(api, path, kernel="matern52")
    monkeypatch.setattr(catalog, "_STEADY_SECONDS", 1_000)
    monkeypatch.setattr(catalog, "_HELD_UP_SECONDS", 0)
    monkeypatch.setattr(arrivals, "_BRIEF_SECONDS", 0)

    def prepare(fitted):
        loads.append(fitted)
        assert len(loads) == 1 or may_load.wait(60)

    monkeypatch.setattr(FittedSurrogate, "prepare", prepare)

    async def play(node, act):
        await node.catalog.served(name)
        fit(api, path, from_fit=1)
        with node.database.read() as connection:
            stored = stored_fits.get(connection, stored_surrogates.get(connection, name), 2)
        node.arrivals.expect(name, stored)
        node.catalog.refresh(name)
        try:
            await act(node, name, may_load)
        finally:
            may_load.set()
        assert len(loads) == 2

    with open_node(Settings(database=sqlite_server.database, worker=False)) as node:
        yield lambda act: asyncio.run(play(node, act))


def test_a_fit_is_reported_once_it_has_loaded_and_the_last_one_answers_until_then(scene):
    async def act(node, name, may_load):
        polled = await fits.wait_for(node, name, 2, 0)
        assert (polled.state, polled.stage, polled.outputs) == ("running", "loading", {})
        assert (await node.catalog.served(name)).number == 1

        may_load.set()
        assert (await fits.wait_for(node, name, 2, 60)).state == "succeeded"
        assert (await node.catalog.served(name)).number == 2

    scene(act)


@pytest.mark.parametrize("why", ["the node has told of it", "predictions had stopped"])
def test_a_prediction_waits_for_the_new_fit(scene, monkeypatch, why):
    async def act(node, name, may_load):
        if why == "predictions had stopped":
            monkeypatch.setattr(catalog, "_STEADY_SECONDS", 0)
        else:
            assert surrogates.get(node, name).served_fit == 2
        predicting = asyncio.create_task(node.catalog.served(name))
        assert not (await asyncio.wait([predicting], timeout=0.1))[0]

        may_load.set()
        assert (await predicting).number == 2

    scene(act)


def test_a_fit_that_nobody_polls_is_loaded_by_the_node_that_accepted_it(sqlite_server):
    api, path = sqlite_server.api, start_slow_fit(sqlite_server.api, outputs=1)

    def held():
        return re.search(r"^gpserve_model_cache_bytes (.*)", api.get("/metrics").text, re.M)[1]

    process = sqlite_server.job_process(path)
    process.suspend()
    before = held()
    process.resume()

    assert eventually(lambda: held() != before)
