"""Slow work other than a fit: done once on the workers, and kept.

A new kind needs a function in `gpserve.tasks`, and a use case that asks for its result:

    await analyses.result(node, name, Analysis(validate, rows=("test",)), fit=fit, wait=wait)
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson
import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import error_for
from gpserve.jobs import child, worker
from gpserve.runtime.node import Node
from gpserve.settings import VERSION
from gpserve.storage import analyses, evaluations, fits, receipts
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE
from gpserve.tasks import RowSet, Task


@dataclass(frozen=True)
class Analysis:
    """What to compute.

    It is done once for the same task, parameters, fit, definition, rows and version of gpserve.
    """

    task: Task
    parameters: Mapping[str, Any] = field(default_factory=dict)  # plain JSON data
    rows: tuple[RowSet, ...] = ()
    uses_fit: bool = True
    queue: Literal["analyses", "studies"] = "analyses"  # "studies" for what takes many refits
    key: str | None = None  # if given, only the task and this decide what counts as the same


@dataclass(frozen=True)
class Result:
    id: int
    fit: int | None  # the fit's number
    content: bytes
    media_type: str

    def json(self) -> Any:
        return orjson.loads(self.content)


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
    node: Node, name: str, analysis: Analysis, *, fit: int | None = None, wait: float = 30
) -> Result:
    """The kept result; else start the analysis, unless that has been done, and wait for it."""
    analysis_id = await to_thread.run_sync(start, node, name, analysis, fit)
    return await wait_for(node, name, analysis_id, wait)


def start(node: Node, name: str, analysis: Analysis, fit: int | None = None) -> int:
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
        task = child.name_of(analysis.task)
        analysis_id = analyses.insert(
            connection, surrogate, key, queue=analysis.queue, task=task, request=request
        )
        node.queue.enqueue(connection, analysis.queue, analyses.job(analysis_id))
    worker.wake(analysis.queue)
    return analysis_id


def _identify(
    connection: sa.Connection, surrogate: StoredSurrogate, analysis: Analysis, number: int | None
) -> tuple[str, dict[str, Any]]:
    """The key of an analysis, and the request that fixes all that a worker will read for it."""
    fit = fits.served(connection, surrogate, number) if analysis.uses_fit else None
    request = {
        "parameters": dict(analysis.parameters),
        "definition": surrogate.definition.model_dump(),
        "fit_id": fit and fit.id,
        "fit": fit and fit.number,
        "rows": {name: _fix_rows(connection, surrogate, fit, name) for name in analysis.rows},
    }
    identity = request if analysis.key is None else analysis.key
    return receipts.fingerprint((VERSION, child.name_of(analysis.task), identity)), request


def _fix_rows(
    connection: sa.Connection, surrogate: StoredSurrogate, fit: StoredFit | None, rows: RowSet
) -> tuple[str, int]:
    if rows != "seen":
        return rows, evaluations.last_change(connection, surrogate, rows)
    assert fit is not None, "only a fit has seen rows"
    return "train", fit.revision


async def wait_for(node: Node, name: str, analysis_id: int, wait: float) -> Result:
    """The result of an analysis. Raises its error if it failed, and `Pending` if it goes on."""

    def read() -> sa.Row[Any]:
        with node.read(name) as (connection, surrogate):
            return analyses.get(connection, surrogate, analysis_id)

    job = analyses.job(analysis_id)
    row = await node.waiters.until(job, read, lambda row: row.state not in ACTIVE, wait)
    if row.state in ACTIVE:
        raise Pending(name, row.id, row.request["fit"], row.state, row.progress, row.stage)
    if row.state == "failed":
        raise error_for(row.error_status)(row.error)
    return Result(row.id, row.request["fit"], row.content, row.media_type)
