"""The mechanism for kept, slow work. Its task here is the fit's, which can use all it is given."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from gpserve.errors import ServiceError
from gpserve.jobs import kinds
from gpserve.runtime.node import open_node
from gpserve.schemas.fits import FitRequest
from gpserve.settings import Settings
from gpserve.storage import analyses as stored
from gpserve.storage import model_format, tables
from gpserve.storage.jobs import Claim
from gpserve.tasks.fits import fit_surrogate
from gpserve.tasks.validation import ScoreParameters, score_test_split
from gpserve.usecases import analyses, demo, surrogates
from gpserve.usecases.analyses import Analysis, Pending
from harness import add, beam_rows, create, fit, predict, problem, start_slow_fit

X, Y = beam_rows(count=10)
AGAIN = Analysis(fit_surrogate, FitRequest(from_fit=1), rows=("seen", "test"))


@pytest.fixture
def node(server):
    """A second node, without a worker, in this process."""
    with open_node(Settings(database=server.database, worker=False)) as node:
        yield node


@pytest.fixture
def path(api):
    path = create(api)
    add(api, path, X, Y)
    fit(api, path, kernel="matern52")
    return path


@pytest.fixture
def name(path):
    return path.rpartition("/")[2]


def test_an_analysis_is_started_once_until_what_it_reads_changes(node, api, path, name):
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: analyses.start(node, name, AGAIN), range(6)))
    add(api, path, X[:1], Y[:1])
    assert ids == {analyses.start(node, name, AGAIN)}

    for change in (
        lambda: add(api, path, X[:1], Y[:1], "test"),
        lambda: api.delete(f"{path}/evaluations/12"),
        lambda: api.patch(path, json={"outputs": [{"name": "tip_deflection", "unit": "m"}]}),
        lambda: fit(api, path, from_fit=1),
    ):
        change()
        ids.add(analyses.start(node, name, AGAIN))
    assert len(ids) == 5


def test_an_analysis_is_polled_for_and_does_not_queue_behind_fits(node, server, api, path, name):
    slow = [start_slow_fit(api) for _ in range(Settings().fit_slots)]
    for each in slow:
        server.job_process(each).suspend()

    with pytest.raises(Pending) as pending:
        asyncio.run(analyses.result(node, name, AGAIN, wait=0))
    answer = api.get(f"{path}/analyses/{pending.value.id}?wait=120")

    for each in slow:
        assert api.post(f"{each}/fits/1/cancel").is_success
    served = predict(api, path, X + 1)["outputs"]["tip_deflection"]["mean"]
    assert model_format.decode(answer.content).model().mean(X + 1) == pytest.approx(served)
    problem(api.get(f"{create(api)}/analyses/{pending.value.id}"), 404)


@pytest.mark.parametrize(("models", "given"), [(None, ("a", "b")), (["b"], ("b",)), ([], None)])
def test_a_task_is_given_only_the_models_that_it_needs(node, api, models, given):
    path = create(api, outputs=["a", "b"])
    add(api, path, X, Y * [1, 2])
    fit(api, path, kernel="matern52")
    analysis = Analysis(fit_surrogate, FitRequest(kernel="matern52"), ("seen",), models)

    job = stored.job(analyses.start(node, path.rpartition("/")[2], analysis))

    with node.database.read() as connection:
        plan = kinds.plan(connection, Claim(job, "", 1), node.settings, node.queue)
    model = plan.models(plan.calls[0].outputs)
    assert (model and model_format.decode(model).output_names) == given


def test_a_task_that_fails_is_reported_without_its_traceback(node, name):
    without_fit = Analysis(fit_surrogate, demo.BEAM, uses_fit=False)  # parameters of another type

    with pytest.raises(ServiceError, match="unexpected ValidationError") as raised:
        asyncio.run(analyses.result(node, name, without_fit, wait=120))

    assert "Traceback" not in str(raised.value)


def test_the_oldest_results_are_dropped_first(database):
    with open_node(Settings(database=database, worker=False)) as node:
        surrogates.create(node, demo.BEAM)
        with node.write("beam") as (connection, surrogate):
            ids = [
                stored.insert(connection, surrogate, key, queue="q", task="t", request={}, size=10)
                for key in "abcd"
            ]
            table = tables.analyses
            old = sa.update(table).values(state="succeeded", ended_at=table.c.id)
            connection.execute(old.where(table.c.id != ids[0]))

            assert stored.surplus(connection, max_count=2, max_bytes=99) == [ids[1]]
            assert sorted(stored.surplus(connection, max_count=99, max_bytes=19)) == ids[1:3]


@pytest.mark.parametrize("count", [1, 3], ids=["alone", "in a series"])
def test_runs_that_arrive_during_the_wait_do_not_put_off_the_answer(
    node, api, path, name, monkeypatch, count
):
    wait_for, later = analyses.wait_for, iter(range(2, len(X)))

    def after_one_more_run(*arguments):
        row = [next(later)]
        add(api, path, X[row] + 0.1, Y[row], "test")
        return wait_for(*arguments)

    add(api, path, X[:2] + 0.1, Y[:2], "test")
    monkeypatch.setattr(analyses, "wait_for", after_one_more_run)
    asked = ScoreParameters(output="tip_deflection")
    readings = [("test",), ("test", "seen"), ("test", "train")]  # each has a key of its own
    steps = [Analysis(score_test_split, asked, rows) for rows in readings[:count]]

    found = asyncio.run(analyses.results(node, name, steps, 1, time.monotonic() + 120))

    assert [report.scores.count for report in found] == [2] * count
