"""Queries on suggested points and their requests. Those that write need the surrogate's lock."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from gpserve.errors import NotFoundError
from gpserve.schemas.suggestions import SuggestionState
from gpserve.storage import evaluations
from gpserve.storage.database import now
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import suggestion_requests as requests
from gpserve.storage.tables import suggestions as points

Row = sa.Row[*tuple[Any, ...]]


def add_request(
    connection: sa.Connection, surrogate: StoredSurrogate, parameters: Mapping[str, Any]
) -> int:
    request_id = _next_id(connection, surrogate, requests)
    statement = sa.insert(requests).values(
        surrogate_id=surrogate.id, id=request_id, state="open", created_at=now()
    )
    connection.execute(statement.values(parameters=parameters))
    return request_id


def get_request(connection: sa.Connection, surrogate: StoredSurrogate, request_id: int) -> Row:
    statement = sa.select(requests).filter_by(surrogate_id=surrogate.id, id=request_id)
    if (found := connection.execute(statement).first()) is None:
        raise NotFoundError(
            f"Surrogate {surrogate.name!r} has no request for suggestions with the id {request_id}."
        )
    return found


def open_requests(connection: sa.Connection, surrogate: StoredSurrogate) -> Sequence[Row]:
    """Oldest first."""
    statement = sa.select(requests).filter_by(surrogate_id=surrogate.id, state="open")
    return connection.execute(statement.order_by(requests.c.id)).all()


def end_request(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    request_id: int,
    state: str,
    answer: Mapping[str, Any],
) -> None:
    statement = sa.update(requests).filter_by(surrogate_id=surrogate.id, id=request_id)
    connection.execute(statement.values(state=state, answer=answer))


def reserve(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    request_id: int,
    chosen: Sequence[tuple[list[float], list[float], int | None]],
    seconds: float,
) -> tuple[list[int], float]:
    """Store points with their tolerances and fidelities, as pending. Returns ids and expiry."""
    first, started = _next_id(connection, surrogate, points), connection.scalar(sa.select(now()))
    assert started is not None
    statement = sa.insert(points).values(
        surrogate_id=surrogate.id,
        request_id=request_id,
        state="pending",
        evaluation_id=evaluations.last_id(connection, surrogate),
        created_at=started,
        expires_at=started + seconds,
    )
    rows = [
        {"id": k, "x": x, "tolerance": near, "fidelity": level}
        for k, (x, near, level) in enumerate(chosen, first)
    ]
    connection.execute(statement, rows)
    return list(range(first, first + len(rows))), started + seconds


def in_state(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    state: SuggestionState,
    offset: int = 0,
    limit: int | None = None,
) -> Sequence[Row]:
    """Oldest first. Each row also says whether it is `overdue`."""
    statement = sa.select(points, (points.c.expires_at <= now()).label("overdue"))
    statement = statement.where(_has_state(surrogate, state)).order_by(points.c.id)
    return connection.execute(statement.offset(offset).limit(limit)).all()


def count(connection: sa.Connection, surrogate: StoredSurrogate, state: SuggestionState) -> int:
    statement = sa.select(sa.func.count()).where(_has_state(surrogate, state))
    return connection.execute(statement).scalar_one()


def last_id(connection: sa.Connection, surrogate: StoredSurrogate) -> int:
    return _next_id(connection, surrogate, points) - 1


def update_pending(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    changes: Sequence[tuple[int, SuggestionState, int]],
) -> None:
    """Give points a state and an `evaluation_id`, unless they have ended meanwhile."""
    statement = sa.update(points).where(
        _has_state(surrogate, "pending"),
        points.c.id == sa.bindparam("point"),
        points.c.evaluation_id <= sa.bindparam("run"),
    )
    connection.execute(
        statement.values(state=sa.bindparam("new"), evaluation_id=sa.bindparam("run")),
        [{"point": point, "new": state, "run": run} for point, state, run in changes],
    )


def release(
    connection: sa.Connection, surrogate: StoredSurrogate, ids: Sequence[int] | None
) -> int:
    """Release these points, or all. Returns how many were pending."""
    statement = sa.update(points).where(_has_state(surrogate, "pending")).values(state="released")
    if ids is not None:
        statement = statement.where(points.c.id.in_(ids))
    return connection.execute(statement).rowcount


def _has_state(surrogate: StoredSurrogate, state: SuggestionState) -> sa.ColumnElement[bool]:
    return (points.c.surrogate_id == surrogate.id) & (points.c.state == state)


def _next_id(connection: sa.Connection, surrogate: StoredSurrogate, table: sa.Table) -> int:
    statement = sa.select(sa.func.max(table.c.id)).where(table.c.surrogate_id == surrogate.id)
    return (connection.scalar(statement) or 0) + 1
