"""Queries on analyses."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from gpserve.errors import NotFoundError
from gpserve.storage.database import now, upsert
from gpserve.storage.jobs import Job
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import analyses as table

SERIES = "series"  # in place of a task: the request lists "steps", and each has its own

# An ended analysis stays at least this long, so that those who wait for it find it.
_GRACE_SECONDS = 60
# A failure that the request did not cause is reported for this long; then it is tried afresh.
_RETRY_SECONDS = 10
_FREE_SLOT_SECONDS = 0.5  # in which a worker that has one takes a job

_NEWEST_FIRST = (table.c.ended_at.desc(), table.c.id.desc())
_WORTH_RETRYING = (table.c.error_status >= 500) & (table.c.ended_at < now() - _RETRY_SECONDS)


def job(analysis_id: int) -> Job:
    return Job(table.name, analysis_id)


def states(
    connection: sa.Connection, surrogate: StoredSurrogate, keys: Collection[str]
) -> dict[str, sa.Row[Any]]:
    """The `id` and `state` of those that there is no need to start."""
    statement = sa.select(table.c.key, table.c.id, table.c.state).where(
        table.c.surrogate_id == surrogate.id, table.c.key.in_(keys), _WORTH_RETRYING.is_not(True)
    )
    return {row.key: row for row in connection.execute(statement)}


def contents(
    connection: sa.Connection, surrogate: StoredSurrogate, keys: Collection[str]
) -> dict[str, bytes]:
    """The results of those that have succeeded."""
    statement = sa.select(table.c.key, table.c.content).where(
        table.c.surrogate_id == surrogate.id, table.c.key.in_(keys), table.c.state == "succeeded"
    )
    return dict(connection.execute(statement).all())


def keep(connection: sa.Connection, surrogate: StoredSurrogate, key: str, **values: Any) -> None:
    """Store a result of a series, which ends any job for the same. Needs the surrogate's lock."""
    values |= {"state": "succeeded", "progress": 1, "ended_at": now()}
    values |= dict.fromkeys(("claim", "stage", "error", "error_status"))
    new = {
        "surrogate_id": surrogate.id,
        "key": key,
        "queue": "",
        "request": {},
        "created_at": now(),
    }
    statement, unique = upsert(connection, table).values(new | values), ["surrogate_id", "key"]
    connection.execute(statement.on_conflict_do_update(index_elements=unique, set_=values))


def is_awaited(connection: sa.Connection, analysis_id: int) -> bool:
    """Whether another has been waiting in this one's queue for longer than a free slot takes."""
    own = table.alias()
    queue = sa.select(own.c.queue).filter_by(id=analysis_id).scalar_subquery()
    others = sa.select(table.c.id).filter_by(state="queued", queue=queue)
    overdue = others.where(table.c.created_at < now() - _FREE_SLOT_SECONDS)
    return connection.scalar(overdue.limit(1)) is not None


def insert(connection: sa.Connection, surrogate: StoredSurrogate, key: str, **values: Any) -> int:
    """Store a queued analysis, in place of any that has ended. Needs the surrogate's lock."""
    connection.execute(sa.delete(table).where(_has_key(surrogate, key)))
    statement = sa.insert(table).values(
        surrogate_id=surrogate.id, key=key, state="queued", created_at=now(), **values
    )
    analysis_id: int = connection.execute(statement.returning(table.c.id)).scalar_one()
    return analysis_id


def _has_key(surrogate: StoredSurrogate, key: str) -> sa.ColumnElement[bool]:
    return (table.c.surrogate_id == surrogate.id) & (table.c.key == key)


def row(connection: sa.Connection, analysis_id: int) -> sa.Row[Any]:
    return connection.execute(sa.select(table).where(table.c.id == analysis_id)).one()


def get(connection: sa.Connection, surrogate: StoredSurrogate, analysis_id: int) -> sa.Row[Any]:
    statement = sa.select(table).where(
        table.c.surrogate_id == surrogate.id, table.c.id == analysis_id
    )
    if (found := connection.execute(statement).first()) is None:
        raise NotFoundError(
            f"Surrogate {surrogate.name!r} keeps no analysis {analysis_id}. "
            "Repeat the request that started it."
        )
    return found


def answered(
    connection: sa.Connection, surrogate: StoredSurrogate, task: str, analysis_id: int | None
) -> sa.Row[Any] | None:
    """One of this task that has succeeded; by default the newest."""
    statement = sa.select(table).filter_by(surrogate_id=surrogate.id, task=task, state="succeeded")
    statement = statement if analysis_id is None else statement.filter_by(id=analysis_id)
    return connection.execute(statement.order_by(*_NEWEST_FIRST).limit(1)).first()


def renew(connection: sa.Connection, analysis_id: int) -> None:
    """Count one that has ended as ending now."""
    connection.execute(sa.update(table).filter_by(id=analysis_id).values(ended_at=now()))


def surplus(connection: sa.Connection, max_count: int, max_bytes: int) -> list[int]:
    """The oldest ended analyses, without which the rest are within the bounds."""
    ranked = (
        sa.select(
            table.c.id,
            table.c.ended_at,
            sa.func.row_number().over(order_by=_NEWEST_FIRST).label("place"),
            sa.func.sum(table.c.size).over(order_by=_NEWEST_FIRST).label("total"),
        )
        .where(table.c.state.in_(("succeeded", "failed")))
        .subquery()
    )
    statement = (
        sa.select(ranked.c.id)
        .where((ranked.c.place > max_count) | (ranked.c.total > max_bytes))
        .where(ranked.c.ended_at < now() - _GRACE_SECONDS)
    )
    return list(connection.scalars(statement.limit(10_000)))


def delete(connection: sa.Connection, ids: list[int]) -> None:
    connection.execute(sa.delete(table).where(table.c.id.in_(ids)))
