"""Queries on fits and their models."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from gpserve.errors import ConflictError, NotFoundError
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.storage.database import now
from gpserve.storage.jobs import Job
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import fits as table
from gpserve.storage.tables import models


@dataclass(frozen=True)
class StoredFit:
    """What identifies a fit, without its report."""

    id: int
    number: int
    state: str
    revision: int  # of the evaluations that it sees

    @property
    def job(self) -> Job:
        return Job(table.name, self.id)


_IDENTITY = (table.c.id, table.c.number, table.c.state, table.c.revision)


def insert(
    connection: sa.Connection, surrogate: StoredSurrogate, request: FitRequest, row_count: int
) -> StoredFit:
    """Store a queued fit of the rows as they are now. Needs the surrogate's lock."""
    newest = sa.select(sa.func.max(table.c.number)).where(table.c.surrogate_id == surrogate.id)
    statement = sa.insert(table).values(
        surrogate_id=surrogate.id,
        number=(connection.scalar(newest) or 0) + 1,
        revision=surrogate.revision,
        row_count=row_count,
        options=request.model_dump(exclude_unset=True),
        state="queued",
        created_at=now(),
    )
    return StoredFit(*connection.execute(statement.returning(*_IDENTITY)).one())


def get(connection: sa.Connection, surrogate: StoredSurrogate, number: int) -> StoredFit:
    statement = sa.select(*_IDENTITY).where(
        table.c.surrogate_id == surrogate.id, table.c.number == number
    )
    if (row := connection.execute(statement).first()) is None:
        raise NotFoundError(
            f"Surrogate {surrogate.name!r} has no fit {number}. "
            f"GET /v1/surrogates/{surrogate.name}/fits lists them."
        )
    return StoredFit(*row)


_NEWEST_SUCCESS = (
    sa.select(*_IDENTITY)
    .where(table.c.surrogate_id == sa.bindparam("surrogate_id"), table.c.state == "succeeded")
    .order_by(table.c.number.desc())
    .limit(1)
)


def served(
    connection: sa.Connection, surrogate: StoredSurrogate, number: int | None = None
) -> StoredFit:
    """The fit to answer with: `number`, else the pinned one, else the newest that succeeded."""
    if (number := number or surrogate.default_fit) is not None:
        fit = get(connection, surrogate, number)
        if fit.state != "succeeded":
            raise ConflictError(
                f"Fit {number} of {surrogate.name!r} has no model: its state is {fit.state}. "
                "Choose a fit that has succeeded."
            )
        return fit
    if (row := connection.execute(_NEWEST_SUCCESS, {"surrogate_id": surrogate.id}).first()) is None:
        raise ConflictError(
            f"No fit of {surrogate.name!r} has succeeded yet. Add evaluations, then "
            f"POST /v1/surrogates/{surrogate.name}/fits and wait for it."
        )
    return StoredFit(*row)


def row(connection: sa.Connection, fit_id: int) -> sa.Row[Any]:
    return connection.execute(sa.select(table).where(table.c.id == fit_id)).one()


def describe(connection: sa.Connection, fit_id: int) -> Fit:
    return described(row(connection, fit_id))


def page(
    connection: sa.Connection, surrogate: StoredSurrogate, offset: int, limit: int
) -> tuple[int, list[Fit]]:
    """The number of fits, and some of them, newest first."""
    owned = table.c.surrogate_id == surrogate.id
    total = connection.execute(sa.select(sa.func.count()).where(owned)).scalar_one()
    statement = sa.select(table).where(owned).order_by(table.c.number.desc())
    found = connection.execute(statement.offset(offset).limit(limit))
    return total, [described(row) for row in found]


def described(row: sa.Row[Any]) -> Fit:
    return Fit.model_validate({**row._mapping, "rows": row.row_count, "outputs": row.outputs or {}})


def save_model(connection: sa.Connection, fit_id: int, content: bytes) -> None:
    connection.execute(sa.insert(models).values(fit_id=fit_id, content=content))


def load_model(connection: sa.Connection, fit_id: int) -> bytes:
    """The fit's models, in `model_format`."""
    statement = sa.select(models.c.content).where(models.c.fit_id == fit_id)
    content: bytes | None = connection.scalar(statement)
    if content is None:
        raise NotFoundError("The surrogate has just been deleted.")
    return content
