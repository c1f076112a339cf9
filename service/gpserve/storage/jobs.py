"""The life of a job, which is a row of `fits` or of `analyses`.

    queued -> running -> succeeded | failed | cancelled

Each change is one conditional update, so a job ends once, however often it is delivered.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from gpserve.errors import ServiceError
from gpserve.storage.database import now
from gpserve.storage.tables import ACTIVE, analyses, fits, metadata, surrogates


@dataclass(frozen=True)
class Job:
    table_name: str
    id: int

    @property
    def table(self) -> sa.Table:
        return metadata.tables[self.table_name]


@dataclass(frozen=True)
class Claim:
    """The right to run a job. A later claim, a cancellation or a deletion voids it."""

    job: Job
    token: str
    attempt: int


def claim(connection: sa.Connection, job: Job) -> Claim | None:
    """Start a job, or take it over. None if it has ended or is gone."""
    table, token = job.table, uuid.uuid4().hex
    attempt = connection.scalar(
        sa.update(table)
        .where(_is_active(job))
        .values(state="running", claim=token, attempts=table.c.attempts + 1)
        .values(progress=0, stage=None, started_at=now())
        .returning(table.c.attempts)
    )
    return None if attempt is None else Claim(job, token, attempt)


def holds(connection: sa.Connection, claim: Claim) -> bool:
    return connection.scalar(sa.select(claim.job.table.c.id).where(_is_held(claim))) is not None


def holds_with_owner(connection: sa.Connection, claim: Claim) -> bool:
    """`holds`, with the lock on the job's surrogate, so that neither can be deleted meanwhile."""
    owner = sa.select(claim.job.table.c.surrogate_id).filter_by(id=claim.job.id).scalar_subquery()
    connection.execute(sa.select(surrogates.c.id).filter_by(id=owner).with_for_update())
    return holds(connection, claim)


def is_active(connection: sa.Connection, job: Job) -> bool:
    return connection.scalar(sa.select(job.table.c.id).where(_is_active(job))) is not None


def report(connection: sa.Connection, claim: Claim, progress: float, stage: str | None) -> None:
    _update(connection, claim.job, _is_held(claim), progress=progress, stage=stage)


def release(connection: sa.Connection, claim: Claim, **values: Any) -> bool:
    """Hand a job back, with no attempt counted against it. False if the claim was void."""
    values |= {"state": "queued", "claim": None, "progress": 0, "stage": None, "started_at": None}
    return _update(connection, claim.job, _is_held(claim), attempts=claim.attempt - 1, **values)


def succeed(connection: sa.Connection, claim: Claim, **values: Any) -> bool:
    """False if the claim was void, in which case the result must be dropped."""
    return _end(connection, claim.job, _is_held(claim), "succeeded", progress=1, **values)


def fail(connection: sa.Connection, claim: Claim, error: ServiceError, **values: Any) -> None:
    values |= {"error": str(error), "error_status": error.status}
    _end(connection, claim.job, _is_held(claim), "failed", **values)


def cancel(connection: sa.Connection, job: Job) -> None:
    _end(connection, job, _is_active(job), "cancelled")


def _is_active(job: Job) -> sa.ColumnElement[bool]:
    return (job.table.c.id == job.id) & job.table.c.state.in_(ACTIVE)


def _is_held(claim: Claim) -> sa.ColumnElement[bool]:
    return (claim.job.table.c.id == claim.job.id) & (claim.job.table.c.claim == claim.token)


def _end(
    connection: sa.Connection, job: Job, where: sa.ColumnElement[bool], state: str, **values: Any
) -> bool:
    values = {"seconds": now() - job.table.c.started_at, **values}
    return _update(
        connection, job, where, state=state, claim=None, stage=None, ended_at=now(), **values
    )


def _update(
    connection: sa.Connection, job: Job, where: sa.ColumnElement[bool], **values: Any
) -> bool:
    return connection.execute(sa.update(job.table).where(where).values(values)).rowcount == 1


def active(connection: sa.Connection) -> dict[Job, tuple[str, int]]:
    """Each job that has not ended, oldest first, with its queue and its attempts so far."""
    found = {}
    for table, queue in ((fits, sa.literal("fits")), (analyses, analyses.c.queue)):
        statement = sa.select(table.c.id, queue, table.c.attempts).where(table.c.state.in_(ACTIVE))
        for job_id, name, attempts in connection.execute(statement.order_by(table.c.id)):
            found[Job(table.name, job_id)] = name, attempts
    return found


def count_active(connection: sa.Connection, table_name: str) -> dict[str, int]:
    """How many jobs are queued, and how many are running."""
    state = metadata.tables[table_name].c.state
    found = connection.execute(
        sa.select(state, sa.func.count()).where(state.in_(ACTIVE)).group_by(state)
    )
    return dict.fromkeys(ACTIVE, 0) | dict(found.all())
