"""Slow work other than a fit: done once on the workers, and kept.

A new kind needs a task in `gpserve.tasks`, and a use case that asks for its result:

    analysis = Analysis(score, ScoreParameters(output=output), rows=("test",), models=[output])
    [scores] = await context.results([analysis])  # see `fit_context`
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal

import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import job_failure
from gpserve.jobs import worker
from gpserve.runtime.node import Node
from gpserve.settings import VERSION
from gpserve.storage import analyses, evaluations, fits, receipts
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE
from gpserve.tasks import File, P, R, RowSet, Task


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


def start(node: Node, name: str, analysis: Analysis[P, R], fit: int | None = None) -> int:
    """The id of the analysis, which is queued if it is new."""
    with node.read(name) as (connection, surrogate):
        key, _ = _identify(connection, surrogate, analysis, fit)
        if (known := analyses.find(connection, surrogate, key)) is not None:
            return known
    with node.write(name) as (connection, surrogate):
        key, request = _identify(connection, surrogate, analysis, fit)
        if (known := analyses.find(connection, surrogate, key)) is not None:
            return known
        node.queue.admit(connection, "analyses")
        task = analysis.task.name
        analysis_id = analyses.insert(
            connection, surrogate, key, queue=analysis.queue, task=task, request=request
        )
        node.queue.enqueue(connection, analysis.queue, analyses.job(analysis_id))
    worker.wake(analysis.queue)
    return analysis_id


def _identify(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    analysis: Analysis[P, R],
    number: int | None,
) -> tuple[str, dict[str, Any]]:
    """The key of an analysis, and the request that fixes all that a worker will read for it."""
    fit = fits.served(connection, surrogate, number) if analysis.uses_fit else None
    request = {
        # An option that was left out must stay so, or it would override a more general one.
        "parameters": analysis.parameters.model_dump(exclude_unset=True),
        "definition": surrogate.outline,
        "fit_id": fit and fit.id,
        "fit": fit and fit.number,
        "models": analysis.models,
        "fields": analysis.models if analysis.reads_fields else [],
        "rows": {name: _fix_rows(connection, surrogate, fit, name) for name in analysis.rows},
    }
    identity = request if analysis.key is None else analysis.key
    return receipts.fingerprint((VERSION, analysis.task.name, identity)), request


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
        raise Pending(name, row.id, row.request["fit"], row.state, row.progress, row.stage)
    if row.state == "failed":
        raise job_failure(row.error_status, row.error)
    return File(row.content, row.media_type)
