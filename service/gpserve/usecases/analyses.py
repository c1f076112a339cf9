"""Slow work other than a fit: done once on the workers, and kept."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import ConflictError, NotFoundError, job_failure
from gpserve.jobs import worker
from gpserve.runtime.node import Node
from gpserve.settings import VERSION
from gpserve.storage import analyses, evaluations, fits, receipts
from gpserve.storage.analyses import SERIES
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE
from gpserve.tasks import File, P, R, RowSet, Task
from gpserve.usecases.context import Analysis

Request = dict[str, Any]  # as the row of an analysis stores it

_MOST_JOBS = 2  # for one request. More analyses are a series, so that they do not fill the queue


@dataclass
class Pending(Exception):
    """The wait ended before the analysis did."""

    surrogate: str
    id: int
    fit: int | None
    state: str
    progress: float
    stage: str | None
    location: str | None = None  # where to poll, if a route has a place of its own


async def result(
    node: Node, name: str, analysis: Analysis[P, R], *, fit: int | None = None, wait: float = 30
) -> File:
    """The result as it is stored. Starts the analysis, unless that has been done, and waits."""
    analysis_id = await to_thread.run_sync(start, node, name, analysis, fit)
    found = await wait_for(node, name, analysis_id, wait)
    if analysis.is_recalled:
        await to_thread.run_sync(_make_newest, node, name, analysis.task.name, analysis_id)
    return found


def _make_newest(node: Node, name: str, task: str, analysis_id: int) -> None:
    """An answer that was kept may be older than those to other questions."""
    with node.read(name) as view:
        newest = analyses.answered(*view, task, None)
    if newest and newest.id != analysis_id:
        with node.write(name) as (connection, _):
            analyses.renew(connection, analysis_id)


async def results(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], fit: int, deadline: float
) -> list[R]:
    """The result of each. All are started now, and go on whether or not anybody waits.

    Raises `Pending`, with the progress of them all, at `deadline` on the monotonic clock.
    """
    while True:
        keys, jobs = await to_thread.run_sync(_start_all, node, name, steps, fit)
        unfinished = [job.id for job in jobs if job.state != "succeeded"]
        for done, job_id in enumerate(unfinished, len(jobs) - len(unfinished)):
            try:
                await wait_for(node, name, job_id, max(deadline - time.monotonic(), 0))
            except Pending as pending:
                pending.progress = (done + pending.progress) / len(jobs)
                raise
        # By the keys that they had: runs that have come since would put the answer off for ever.
        if (found := await to_thread.run_sync(_collect, node, name, steps, keys)) is not None:
            return found


def _collect(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], keys: Sequence[str]
) -> list[R] | None:
    """None if a result has been dropped, or if a series left it to a job of its own."""
    with node.read(name) as view:
        contents = analyses.contents(*view, keys)
    if contents.keys() != set(keys):
        return None
    return [step.task.read(contents[key]) for step, key in zip(steps, keys, strict=True)]


def start(node: Node, name: str, analysis: Analysis[P, R], fit: int | None = None) -> int:
    """The id of the analysis, which is queued if it is new."""
    _, [job] = _start_all(node, name, [analysis], fit)
    return int(job.id)


def _start_all(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], fit: int | None
) -> tuple[list[str], list[sa.Row[Any]]]:
    """Their keys, and the `id` and `state` of the jobs that give them, queued now if need be."""
    with node.read(name) as view:
        keys = [each["key"] for each in _identify(*view, steps, fit)[1]]
        jobs, absent = _jobs(*view, keys)
    if not absent:
        return keys, jobs
    with node.write(name) as view:
        shared, requests = _identify(*view, steps, fit)
        keys = [each["key"] for each in requests]
        _, absent = _jobs(*view, keys)
        new = [(steps[index].queue, requests[index]) for index in absent]
        if len(new) > _MOST_JOBS:
            series = {"key": _series_key(keys), "task": SERIES, "count": len(requests)}
            is_study = any(queue == "studies" for queue, _ in new)
            new = [("studies" if is_study else "analyses", series | {"steps": requests})]
        for queue, request in new:
            _queue(node, *view, queue, shared | request)
        jobs, _ = _jobs(*view, keys)
    for queue, _ in new:
        worker.wake(queue)
    return keys, jobs


def _jobs(
    connection: sa.Connection, surrogate: StoredSurrogate, keys: Sequence[str]
) -> tuple[list[sa.Row[Any]], list[int]]:
    """The jobs that give these results, and the indexes of those that none gives."""
    known = analyses.states(connection, surrogate, [*keys, _series_key(keys)])
    series = known.pop(_series_key(keys), None)
    is_done = all(key in known and known[key].state == "succeeded" for key in keys)
    if series and series.state != "succeeded" and not is_done:
        return [series], []
    indexes = {key: index for index, key in enumerate(keys)}  # two steps may be the same
    absent = [index for key, index in indexes.items() if key not in known]
    return [known[key] for key in indexes if key in known], absent


def _series_key(keys: Sequence[str]) -> str:
    return receipts.fingerprint(keys)


def _queue(
    node: Node, connection: sa.Connection, surrogate: StoredSurrogate, queue: str, request: Request
) -> None:
    node.queue.admit(connection, "analyses")
    key, task = request.pop("key"), request.pop("task")
    analysis_id = analyses.insert(
        connection, surrogate, key, queue=queue, task=task, request=request
    )
    node.queue.enqueue(connection, queue, analyses.job(analysis_id))


def _identify(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    steps: Sequence[Analysis[P, R]],
    number: int | None,
) -> tuple[Request, list[Request]]:
    """What fixes all that a worker will read: for all of these, and for each, with its key."""
    uses_fit = any(step.uses_fit for step in steps)
    fit = fits.served(connection, surrogate, number) if uses_fit else None
    shared = {"definition": surrogate.outline, "fit_id": fit and fit.id, "fit": fit and fit.number}
    digest, row_sets = receipts.fingerprint(shared), {name for each in steps for name in each.rows}
    fixed = {name: _fix_rows(connection, surrogate, fit, name) for name in row_sets}

    def identified(step: Analysis[P, R]) -> Request:
        own = {
            "task": step.task.name,
            # An option that was left out must stay so, or it would override a more general one.
            "parameters": step.parameters.model_dump(exclude_unset=True),
            "models": step.models,
            "fields": step.models if step.reads_fields and step.rows else [],
            "rows": {name: fixed[name] for name in step.rows},
        }
        identity = (digest, own) if step.key is None else step.key
        return own | {"key": receipts.fingerprint((VERSION, step.task.name, identity))}

    return shared, list(map(identified, steps))


def _fix_rows(
    connection: sa.Connection, surrogate: StoredSurrogate, fit: StoredFit | None, rows: RowSet
) -> tuple[str, int]:
    if rows != "seen":
        return rows, evaluations.last_change(connection, surrogate, rows)
    assert fit is not None, "only a fit has seen rows"
    return "train", fit.revision


def recall(node: Node, name: str, task: Task[P, R], analysis_id: int | None) -> tuple[P, R, int]:
    """What was asked of a task, its answer and the fit's number; by default, the newest."""
    with node.read(name) as (connection, surrogate):
        row = analyses.answered(connection, surrogate, task.name, analysis_id)
    if row is None:
        which = "" if analysis_id is None else f" with the id {analysis_id}"
        raise NotFoundError(f"Surrogate {name!r} keeps no {task.name}{which}. Ask for one first.")
    if row.request["definition"] != surrogate.outline:
        raise ConflictError(f"The definition has changed since that {task.name}. Ask for it again.")
    asked = task.parameters.model_validate(row.request["parameters"])
    return asked, task.read(row.content), row.request["fit"]


async def wait_for(node: Node, name: str, analysis_id: int, wait: float) -> File:
    """The result of an analysis. Raises its error if it failed, and `Pending` if it goes on."""

    def read() -> sa.Row[Any]:
        with node.read(name) as (connection, surrogate):
            return analyses.get(connection, surrogate, analysis_id)

    job = analyses.job(analysis_id)
    row = await node.waiters.until(job, read, lambda row: row.state not in ACTIVE, wait)
    if row.state in ACTIVE:
        # Between its turns a series reports no progress, but lists only the steps that are left.
        left = len(row.request["steps"]) / row.request["count"] if row.task == SERIES else 1
        progress = max(row.progress, 1 - left)
        raise Pending(name, row.id, row.request["fit"], row.state, progress, row.stage)
    if row.state == "failed":
        raise job_failure(row.error_status, row.error)
    return File(row.content, row.media_type)
