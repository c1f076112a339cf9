"""Faults that would take minutes with real processes: the database that is away for long."""

import threading

import pytest

from gpserve.errors import UnavailableError
from gpserve.jobs import runner
from gpserve.jobs.crew import Capacity
from gpserve.jobs.runner import Runner
from gpserve.runtime.node import open_node
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Batch
from gpserve.settings import Settings
from gpserve.storage import fits as stored_fits
from gpserve.storage import jobs
from gpserve.storage.jobs import Job
from gpserve.usecases import demo, evaluations, fits, surrogates
from harness import beam_rows


@pytest.fixture
def node(sqlite_database, monkeypatch):
    """A node with one fit queued, and no patience."""
    monkeypatch.setattr(runner, "_SAVE_PATIENCE_SECONDS", 0)
    with open_node(Settings(database=sqlite_database, worker=False, job_niceness=0)) as node:
        surrogates.create(node, demo.BEAM)
        evaluations.add(node, "beam", "train", lambda _: Batch(*beam_rows(count=10)))
        fits.start(node, "beam", FitRequest(kernel="matern52"))
        yield node


def refuse(monkeypatch, module, name, times):
    works, calls = getattr(module, name), []

    def flaky(*arguments, **options):
        calls.append(name)
        if len(calls) <= times:
            raise UnavailableError("The disk is full.")
        return works(*arguments, **options)

    monkeypatch.setattr(module, name, flaky)


def run(node):
    worker = Runner(node.database, node.queue, node.settings, Capacity(1, 0), threading.Event())
    worker.run(Job("fits", 1))
    return fits.get(node, "beam", 1)


def test_a_result_is_held_for_as_long_as_nothing_can_be_written(node, monkeypatch):
    refuse(monkeypatch, stored_fits, "save_model", times=3)
    refuse(monkeypatch, jobs, "fail", times=3)

    assert run(node).state == "succeeded"


def test_a_fit_whose_model_alone_cannot_be_stored_fails(node, monkeypatch):
    refuse(monkeypatch, stored_fits, "save_model", times=99)

    assert "could not be stored" in run(node).error
