"""What to run next. Points are pending until they are reported, released or expired.

Each batch must be chosen knowing the points given out before it, whichever node gave them. So
requests take turns in the database. Whoever waits for one has the oldest open request computed and
stores its points, until their own is done: no lock is held meanwhile, and a caller or a node that
goes away holds up nobody.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import (
    ConflictError,
    NotFoundError,
    QueueFullError,
    ServiceError,
    TooLargeError,
    job_failure,
)
from gpserve.runtime.node import Node
from gpserve.schemas.batches import fidelity_index
from gpserve.schemas.points import write_points
from gpserve.schemas.suggestions import (
    MOST_PENDING,
    MOST_POINTS_FROM_A_FIT,
    SPACE_FILLING,
    NewSuggestions,
    Released,
    Suggestion,
    SuggestionPage,
    Suggestions,
    SuggestionState,
)
from gpserve.schemas.surrogates import Definition
from gpserve.storage import analyses as stored_analyses
from gpserve.storage import blocks, fits, receipts, suggestions
from gpserve.storage.records import Records
from gpserve.storage.suggestions import Row
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.tasks.suggestions import ChosenPoints, SuggestionParameters, choose
from gpserve.usecases import analyses
from gpserve.usecases.analyses import Pending
from gpserve.usecases.context import Analysis
from gpserve_engine.design.matching import match

_RUNS_AT_ONCE = 100_000  # compared with the pending points; each run is compared only once


def ask(
    node: Node, name: str, request: NewSuggestions, fit: int | None = None, key: str | None = None
) -> int:
    """Join the queue. Returns the id of the request, which for a key seen before is the old one.

    But if the service failed that one, it reserved nothing, and the key stands for a new request.
    """
    settle(node, name)
    with node.write(name) as (connection, surrogate):

        def add() -> int:
            parameters = _resolve(connection, surrogate, request, fit)
            _admit(node, connection, surrogate, request.count)
            return suggestions.add_request(connection, surrogate, parameters)

        content, operation = (request.model_dump(), fit), "suggest"
        while True:
            request_id = receipts.once(connection, surrogate, operation, key, content, add)
            found = suggestions.get_request(connection, surrogate, request_id)
            if found.state != "failed" or found.answer["status"] < 500:
                return request_id
            operation = f"suggest after {request_id}"


def _resolve(
    connection: sa.Connection, surrogate: StoredSurrogate, request: NewSuggestions, fit: int | None
) -> dict[str, Any]:
    """Fix the strategy and the fit, and refuse what can be refused without a model."""
    request.check(surrogate.definition)
    strategy = request.strategy
    if request.fidelity is not None:
        fidelity_index(request.fidelity, surrogate.definition, "The request")
    if request.threshold is not None:
        strategy = "threshold"
    if strategy is None and (fit or _is_fitted(connection, surrogate)):
        strategy = (
            "optimise" if request.objectives else "posterior" if request.inference else "ivar"
        )
    elif strategy is None:
        goalless = dict.fromkeys(
            ("objectives", "constraints", "uncertain", "measurements", "discrepancy")
        )
        strategy, request = "sobol", request.model_copy(update=goalless)
    number = None if strategy in SPACE_FILLING else fits.served(connection, surrogate, fit).number
    if number and request.count > MOST_POINTS_FROM_A_FIT:
        raise TooLargeError(
            f"The strategy {strategy!r} gives at most {MOST_POINTS_FROM_A_FIT} points at a time. "
            "Ask for fewer, or use the strategy 'sobol'."
        )
    return {"request": request.model_dump() | {"strategy": strategy}, "fit": number}


def _is_fitted(connection: sa.Connection, surrogate: StoredSurrogate) -> bool:
    with suppress(ConflictError):
        return fits.served(connection, surrogate) is not None
    return False


def _admit(node: Node, connection: sa.Connection, surrogate: StoredSurrogate, count: int) -> None:
    node.queue.admit(connection, "analyses")
    ahead = suggestions.open_requests(connection, surrogate)
    if len(ahead) >= node.settings.max_queued_jobs:
        raise QueueFullError(
            f"{len(ahead)} requests for suggestions are waiting, which is the limit. Poll them, "
            "or raise GPSERVE_MAX_QUEUED_JOBS on the service."
        )
    held = suggestions.count(connection, surrogate, "pending")
    held += sum(each.parameters["request"]["count"] for each in ahead)
    if held + count > MOST_PENDING:
        raise TooLargeError(
            f"{held:,} points are pending, and {count:,} more would exceed the limit of "
            f"{MOST_PENDING:,}. Report some, or release them."
        )


async def answer(node: Node, name: str, request_id: int, wait: float) -> Suggestions:
    """The points of a request. Raises its error if it failed, and `Pending` if the wait ends."""
    deadline = time.monotonic() + wait
    while True:
        own, oldest = await to_thread.run_sync(_look, node, name, request_id)
        if own.state == "failed":
            raise job_failure(own.answer["status"], own.answer["detail"])
        if oldest is None:
            return Suggestions.model_validate(own.answer)
        analysis_id = await to_thread.run_sync(_start, node, name, oldest)
        try:
            with suppress(ServiceError):  # `_end` finds it, and keeps it for the right caller
                await analyses.wait_for(
                    node, name, analysis_id, max(deadline - time.monotonic(), 0)
                )
        except Pending as waiting:
            waiting.location = f"/v1/surrogates/{name}/suggestions/requests/{request_id}"
            if oldest.id != request_id:
                waiting.state, waiting.progress, waiting.fit = "queued", 0.0, own.parameters["fit"]
            raise
        await to_thread.run_sync(_end, node, name, oldest.id, analysis_id)


def _look(node: Node, name: str, request_id: int) -> tuple[Row, Row | None]:
    """A request and, while it is open, the one whose turn it is."""
    with node.read(name) as (connection, surrogate):
        own = suggestions.get_request(connection, surrogate, request_id)
        ahead = suggestions.open_requests(connection, surrogate) if own.state == "open" else []
        return own, next(iter(ahead), None)


def _start(node: Node, name: str, request: Row) -> int:
    """Have a request's points chosen. All who do this for one request share one analysis."""
    settle(node, name)
    with node.read(name) as (connection, surrogate):
        held = suggestions.in_state(connection, surrogate, "pending")
        # As they were suggested: once rounded, they might pass for other points.
        older = max(suggestions.count(connection, surrogate, "reported") - MOST_PENDING, 0)
        reported = suggestions.in_state(connection, surrogate, "reported", offset=older)
    asked = SuggestionParameters(
        request=request.parameters["request"],
        pending=[row.x for row in held],
        reported=[row.x for row in reported],
        pending_levels=[row.fidelity or 0 for row in held],
        reported_levels=[row.fidelity or 0 for row in reported],
    )
    fit, key = request.parameters["fit"], f"{request.surrogate_id}/{request.id}"
    models = asked.request.outputs(surrogate.definition)
    uses_fit = fit is not None
    analysis = Analysis(
        choose, asked, ("train", "test"), models, reads_fields=uses_fit, uses_fit=uses_fit, key=key
    )
    return analyses.start(node, name, analysis, fit)


def _end(node: Node, name: str, request_id: int, analysis_id: int) -> None:
    """Store the outcome of a request's analysis, unless another caller has."""
    with node.write(name) as (connection, surrogate):
        request = suggestions.get_request(connection, surrogate, request_id)
        if request.state != "open":
            return
        analysis = stored_analyses.get(connection, surrogate, analysis_id)
        if analysis.state == "failed":
            error = {"status": analysis.error_status, "detail": analysis.error}
            suggestions.end_request(connection, surrogate, request_id, "failed", error)
        elif analysis.state == "succeeded":
            reserved = _reserve(connection, surrogate, request, choose.read(analysis.content))
            suggestions.end_request(connection, surrogate, request_id, "succeeded", reserved)


def _reserve(
    connection: sa.Connection, surrogate: StoredSurrogate, request: Row, chosen: ChosenPoints
) -> dict[str, Any]:
    asked = request.parameters["request"]
    levels: Sequence[int | None] = chosen.levels or [None] * len(chosen.x)
    points = list(zip(chosen.x.tolist(), chosen.tolerance.tolist(), levels, strict=True))
    ids, expiry = suggestions.reserve(
        connection, surrogate, request.id, points, asked["expires_in"]
    )
    return {
        "ids": ids,
        "x": write_points(chosen.x, surrogate.definition),
        "fidelity": chosen.levels and [_name(surrogate.definition, k) for k in chosen.levels],
        "inputs": surrogate.definition.input_names,
        "strategy": asked["strategy"],
        "fit": request.parameters["fit"],
        "expires_at": expiry,
        "warnings": [each.model_dump() for each in chosen.warnings],
    }


def _name(definition: Definition, level: int | None) -> str | None:
    return definition.fidelities[level] if definition.fidelities and level is not None else None


def settle(node: Node, name: str) -> None:
    """End the pending points that runs have reported, and those whose time is up.

    Whatever reads pending points calls this first, so that storing a run need not know of them.
    """
    with node.read(name) as (connection, before):
        if not (points := suggestions.in_state(connection, before, "pending")):
            return
        compared = min(point.evaluation_id for point in points)
        newest, reports = blocks.last_id(connection, before), dict[int, int]()
        for first in range(compared + 1, newest + 1, _RUNS_AT_ONCE):
            if unreported := [point for point in points if point.id not in reports]:
                ids = np.arange(first, min(first + _RUNS_AT_ONCE, newest + 1))
                runs = blocks.read(connection, before, ("x", "fidelity"), ids) | {"id": ids}
                reports |= _reports(before.definition, unreported, runs)
    changes: list[tuple[int, SuggestionState, int]] = []
    for point in points:
        if point.id in reports:
            changes.append((point.id, "reported", reports[point.id]))
        elif point.overdue or point.evaluation_id < newest:
            changes.append((point.id, "expired" if point.overdue else "pending", newest))
    if changes:
        with node.write(name) as (connection, _):
            suggestions.update_pending(connection, before, changes)


def _reports(definition: Definition, points: Sequence[Row], runs: Records) -> dict[int, int]:
    """The id of the run that reports each point, by the point's id. They share their fidelity."""
    found: dict[int, int] = {}
    for level in {each.fidelity for each in points}:
        own, theirs = [k for k in points if k.fidelity == level], runs["fidelity"] == (level or 0)
        if not theirs.any():
            continue
        ids, compared = runs["id"][theirs], [point.evaluation_id for point in own]
        matched = match(
            points=np.array([point.x for point in own]),
            tolerance=np.array([point.tolerance for point in own]),
            runs=runs["x"][theirs],
            eligible=np.searchsorted(ids, compared, side="right"),
            periods=np.array([each.period or 0.0 for each in definition.inputs]),
        )
        found |= {own[point].id: int(ids[run]) for point, run in matched.items()}
    return found


def page(
    node: Node, name: str, state: SuggestionState, *, offset: int = 0, limit: int | None = None
) -> SuggestionPage:
    settle(node, name)
    with node.read(name) as (connection, surrogate):
        rows = suggestions.in_state(connection, surrogate, state, offset, limit)
        x = write_points(np.array([row.x for row in rows]), surrogate.definition)
        return SuggestionPage(
            total=suggestions.count(connection, surrogate, state),
            inputs=list(surrogate.definition.input_names),
            items=[
                Suggestion(
                    **{
                        **row._mapping,
                        "x": point,
                        "fidelity": _name(surrogate.definition, row.fidelity),
                    },
                    evaluation=row.evaluation_id if state == "reported" else None,
                )
                for row, point in zip(rows, x, strict=True)
            ],
        )


def release(node: Node, name: str, ids: Sequence[int] | None = None) -> Released:
    """Give up pending points, by default all. One that has already ended stays as it is."""
    settle(node, name)
    with node.write(name) as (connection, surrogate):
        if ids and max(ids) > suggestions.last_id(connection, surrogate):
            raise NotFoundError(f"Surrogate {name!r} has no suggestion with the id {max(ids)}.")
        return Released(released=suggestions.release(connection, surrogate, ids))
