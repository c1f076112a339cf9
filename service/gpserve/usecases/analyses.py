"""Slow work other than a fit: done once on the workers, and kept.

A new kind needs a task in `gpserve.tasks`, and a use case that asks for its result:

    analysis = Analysis(score, ScoreParameters(output=output), rows=("test",), models=[output])
    [scores] = await context.results([analysis])  # see `fit_context`
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple

import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import job_failure
from gpserve.jobs import worker
from gpserve.runtime.node import Node
from gpserve.settings import VERSION
from gpserve.storage import analyses, evaluations, fits, receipts
from gpserve.storage.analyses import SERIES
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE
from gpserve.tasks import File, P, R, RowSet, Task

Request = dict[str, Any]  # as the row of an analysis stores it

_MOST_JOBS = 2  # for one request. More analyses are a series, so that they do not fill the queue


@dataclass(frozen=True)
class Analysis(Generic[P, R]):
    """What to compute.

    It is done once for the same task, parameters, fit, definition, rows and version of gpserve.
    """

    task: Task[P, R]
    parameters: P
    rows: tuple[RowSet, ...] = ()
    models: Sequence[str] | None = None  # the outputs whose models the task reads; by default all
    reads_fields: bool = True  # whether `rows` hold the values of those outputs that are fields
    uses_fit: bool = True
    queue: Literal["analyses", "studies"] = "analyses"  # "studies" for what takes many refits
    key: str | None = None  # if given, only the task and this decide what counts as the same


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
    return await wait_for(node, name, analysis_id, wait)


async def results(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], fit: int, deadline: float
) -> list[R]:
    """The result of each. All are started now, and go on whether or not anybody waits.

    Raises `Pending`, with the progress of them all, at `deadline` on the monotonic clock.
    """
    while True:
        found = await to_thread.run_sync(_collect_or_start, node, name, steps, fit)
        if not isinstance(found, _Unfinished):
            return found
        try:
            await wait_for(node, name, found.id, max(deadline - time.monotonic(), 0))
        except Pending as pending:
            if not found.is_series:
                pending.progress = (found.done + pending.progress) / len(steps)
            raise


class _Unfinished(NamedTuple):
    id: int  # of the job to wait for next
    is_series: bool
    done: int


def _collect_or_start(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], fit: int
) -> list[R] | _Unfinished:
    with node.read(name) as (connection, surrogate):
        _, requests = _identify(connection, surrogate, steps, fit)
        keys = [each["key"] for each in requests]
        known = analyses.states(connection, surrogate, [*keys, _series_key(requests)])
        series = known.pop(_series_key(requests), None)
        done = sum(key in known and known[key].state == "succeeded" for key in keys)
        if done == len(keys):
            contents = analyses.contents(connection, [each.id for each in known.values()])
    if done == len(keys):
        return [
            step.task.read(contents[known[key].id]) for step, key in zip(steps, keys, strict=True)
        ]
    if series and series.state != "succeeded":
        return _Unfinished(series.id, True, done)
    absent = [step for step, key in zip(steps, keys, strict=True) if key not in known]
    if len(absent) > _MOST_JOBS:
        queue = "studies" if any(step.queue == "studies" for step in absent) else "analyses"
        return _Unfinished(_start_series(node, name, steps, fit, queue), True, done)
    started = [start(node, name, step, fit) for step in absent]
    earlier = [each.id for each in known.values() if each.state != "succeeded"]
    return _Unfinished(min(earlier + started), False, done)


def _series_key(steps: Sequence[Request]) -> str:
    return receipts.fingerprint([each["key"] for each in steps])


def _start_series(
    node: Node, name: str, steps: Sequence[Analysis[P, R]], fit: int, queue: str
) -> int:
    with node.write(name) as (connection, surrogate):
        shared, requests = _identify(connection, surrogate, steps, fit)
        key = _series_key(requests)
        known = analyses.states(connection, surrogate, [key]).get(key)
        if known and known.state != "succeeded":  # the results of an earlier one may be dropped
            return int(known.id)
        request = shared | {"key": key, "task": SERIES, "steps": requests, "count": len(requests)}
        analysis_id = _queue(node, connection, surrogate, queue, request)
    worker.wake(queue)
    return analysis_id


def start(node: Node, name: str, analysis: Analysis[P, R], fit: int | None = None) -> int:
    """The id of the analysis, which is queued if it is new."""

    def find(connection: sa.Connection, surrogate: StoredSurrogate) -> int | Request:
        shared, [own] = _identify(connection, surrogate, [analysis], fit)
        known = analyses.states(connection, surrogate, [own["key"]])
        return known[own["key"]].id if known else shared | own

    with node.read(name) as view:
        if isinstance(found := find(*view), int):
            return found
    with node.write(name) as view:
        if isinstance(found := find(*view), int):
            return found
        analysis_id = _queue(node, *view, analysis.queue, found)
    worker.wake(analysis.queue)
    return analysis_id


def _queue(
    node: Node, connection: sa.Connection, surrogate: StoredSurrogate, queue: str, request: Request
) -> int:
    node.queue.admit(connection, "analyses")
    key, task = request.pop("key"), request.pop("task")
    analysis_id = analyses.insert(
        connection, surrogate, key, queue=queue, task=task, request=request
    )
    node.queue.enqueue(connection, queue, analyses.job(analysis_id))
    return analysis_id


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
