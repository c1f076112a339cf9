"""Queries on fits and their models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.storage import model_format
from gpserve.storage.database import now
from gpserve.storage.jobs import Job
from gpserve.storage.surrogates import LIVE_FIT, StoredSurrogate
from gpserve.storage.tables import ACTIVE, DELETED, analyses, models
from gpserve.storage.tables import fits as table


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


def _kept(surrogate: StoredSurrogate) -> sa.ColumnElement[bool]:
    return (table.c.surrogate_id == surrogate.id) & (table.c.state != DELETED)


def get(connection: sa.Connection, surrogate: StoredSurrogate, number: int) -> StoredFit:
    statement = sa.select(*_IDENTITY).where(_kept(surrogate), table.c.number == number)
    if (row := connection.execute(statement).first()) is None:
        raise NotFoundError(f"Surrogate {surrogate.name!r} has no fit {number}.")
    return StoredFit(*row)


_LIVE = LIVE_FIT.with_only_columns(*_IDENTITY).where(
    table.c.surrogate_id == sa.bindparam("surrogate_id")
)


def served(
    connection: sa.Connection, surrogate: StoredSurrogate, number: int | None = None
) -> StoredFit:
    """The fit to answer with: `number`, else the pinned one, else the newest that went live."""
    if (number := number or surrogate.default_fit) is not None:
        fit = get(connection, surrogate, number)
        if fit.state != "succeeded":
            raise ConflictError(
                f"Fit {number} of {surrogate.name!r} has no model: its state is {fit.state}. "
                "Choose a fit that has succeeded."
            )
        return fit
    if (row := connection.execute(_LIVE, {"surrogate_id": surrogate.id}).first()) is None:
        raise ConflictError(
            f"No fit of {surrogate.name!r} has succeeded yet. Add runs, then start a fit "
            f"(POST /v1/surrogates/{surrogate.name}/fits) and wait for it."
        )
    return StoredFit(*row)


def hold_back_if_poorer(connection: sa.Connection, fit_id: int) -> None:
    """Keep a fit that has just succeeded from going live, if predictions would lose an output."""
    new = row(connection, fit_id)
    older = (table.c.surrogate_id == new.surrogate_id) & (table.c.number < new.number)
    reports = connection.scalar(LIVE_FIT.with_only_columns(table.c.outputs).where(older)) or {}
    if _fitted_outputs(reports) - _fitted_outputs(new.outputs):
        update(connection, fit_id, held_back=True)


def _fitted_outputs(reports: dict[str, Any]) -> set[str]:
    return {name for name, report in reports.items() if report["state"] == "succeeded"}


def origin(connection: sa.Connection, surrogate: StoredSurrogate, number: int) -> sa.Row[Any]:
    """The fit that chose this one's hyperparameters, through any `from_fit`, deleted or not."""
    owned = sa.select(table).filter_by(surrogate_id=surrogate.id)
    found = row(connection, get(connection, surrogate, number).id)
    while 0 < (source := found.options.get("from_fit") or 0) < found.number:
        if (older := connection.execute(owned.filter_by(number=source)).first()) is None:
            break  # the surrogate came from the archive of a single fit
        found = older
    return found


def tuning_request(
    connection: sa.Connection, surrogate: StoredSurrogate, number: int
) -> FitRequest:
    """The options of this fit's `origin`."""
    return FitRequest.model_validate(origin(connection, surrogate, number).options)


def rows(
    connection: sa.Connection, surrogate: StoredSurrogate, *, active: bool = False
) -> Sequence[sa.Row[Any]]:
    """All fits, the deleted ones too; or those that have yet to end."""
    owned = sa.select(table).filter_by(surrogate_id=surrogate.id)
    return connection.execute(owned.where(table.c.state.in_(ACTIVE)) if active else owned).all()


def update(connection: sa.Connection, fit_id: int, **values: Any) -> None:
    connection.execute(sa.update(table).filter_by(id=fit_id).values(values))


def delete(connection: sa.Connection, surrogate: StoredSurrogate, fit_id: int) -> None:
    """Drop the models and the report of a fit that has ended. Its number is never used again."""
    connection.execute(sa.delete(models).filter_by(fit_id=fit_id))
    update(connection, fit_id, state=DELETED, outputs=None)
    # Those that have yet to end would miss the models. The others age out, like any kept result.
    owned = sa.select(analyses.c.id, analyses.c.request).filter_by(surrogate_id=surrogate.id)
    active = connection.execute(owned.where(analyses.c.state.in_(ACTIVE)))
    orphans = [each.id for each in active if each.request["fit_id"] == fit_id]
    connection.execute(sa.delete(analyses).where(analyses.c.id.in_(orphans)))


def row(connection: sa.Connection, fit_id: int) -> sa.Row[Any]:
    return connection.execute(sa.select(table).where(table.c.id == fit_id)).one()


def describe(connection: sa.Connection, fit_id: int) -> Fit:
    return described(row(connection, fit_id))


def page(
    connection: sa.Connection, surrogate: StoredSurrogate, offset: int, limit: int
) -> tuple[int, list[Fit]]:
    """The number of fits, and some of them, newest first."""
    owned = _kept(surrogate)
    total = connection.execute(sa.select(sa.func.count()).where(owned)).scalar_one()
    statement = sa.select(table).where(owned).order_by(table.c.number.desc())
    found = connection.execute(statement.offset(offset).limit(limit))
    return total, [described(row) for row in found]


def described(row: sa.Row[Any]) -> Fit:
    if row.state == DELETED:
        raise NotFoundError(f"Fit {row.number} has just been deleted.")
    return Fit.model_validate({**row._mapping, "rows": row.row_count, "outputs": row.outputs or {}})


def save_model(connection: sa.Connection, fit_id: int, content: bytes) -> None:
    connection.execute(sa.insert(models).values(fit_id=fit_id, content=content))


def load_model(connection: sa.Connection, fit_id: int) -> bytes:
    """The fit's models, in `model_format`, under the names that their variables have now."""
    statement = sa.select(models.c.content, table.c.new_names).select_from(models.join(table))
    if (found := connection.execute(statement.where(table.c.id == fit_id)).first()) is None:
        raise NotFoundError("The fit, or its surrogate, has just been deleted.")
    content: bytes = found.content
    if found.new_names:
        with suppress(InvalidError):  # a damaged model is reported by whatever decodes it
            return model_format.rename(content, found.new_names)
    return content


def model_bytes(connection: sa.Connection, fit_ids: Sequence[int]) -> int:
    """The size of these fits' stored models, found without reading them."""
    statement = sa.select(sa.func.sum(sa.func.length(models.c.content)))
    return int(connection.scalar(statement.where(models.c.fit_id.in_(fit_ids))) or 0)
