"""Copy all that belongs to a surrogate out of the tables, and into them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from gpserve.storage.fits import save_model
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE, evaluations, fits, models

Record = dict[str, Any]

_BLOCK_ROWS = 2_000


def read_runs(
    connection: sa.Connection, surrogate: StoredSurrogate, fields: Iterable[str]
) -> list[Record]:
    """Every row of both splits, withdrawn or not."""
    statement = sa.select(*(evaluations.c[field] for field in fields))
    owned = statement.where(evaluations.c.surrogate_id == surrogate.id).order_by(evaluations.c.id)
    return [dict(row) for row in connection.execute(owned).mappings()]


def _ended(surrogate: StoredSurrogate, number: int | None) -> sa.ColumnElement[bool]:
    ended = (fits.c.surrogate_id == surrogate.id) & fits.c.state.not_in(ACTIVE)
    return ended if number is None else ended & (fits.c.number == number)


def read_fits(
    connection: sa.Connection, surrogate: StoredSurrogate, number: int | None, fields: Iterable[str]
) -> list[Record]:
    """The fits that have ended, or only fit `number`."""
    statement = sa.select(*(fits.c[field] for field in fields)).where(_ended(surrogate, number))
    return [dict(row) for row in connection.execute(statement.order_by(fits.c.number)).mappings()]


def model_bytes(connection: sa.Connection, surrogate: StoredSurrogate, number: int | None) -> int:
    size = sa.select(sa.func.sum(sa.func.length(models.c.content))).select_from(models.join(fits))
    return int(connection.scalar(size.where(_ended(surrogate, number))) or 0)


def read_models(
    connection: sa.Connection, surrogate: StoredSurrogate, number: int | None
) -> dict[int, bytes]:
    statement = sa.select(fits.c.number, models.c.content).select_from(models.join(fits))
    found = connection.execute(statement.where(_ended(surrogate, number)).order_by(fits.c.number))
    return {row.number: row.content for row in found}


def insert_runs(
    connection: sa.Connection, surrogate: StoredSurrogate, runs: Iterable[Record]
) -> None:
    statement, rest = sa.insert(evaluations).values(surrogate_id=surrogate.id), iter(runs)
    while block := list(islice(rest, _BLOCK_ROWS)):
        connection.execute(statement, block)


def insert_fits(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    ended: Sequence[Record],
    contents: Mapping[int, bytes],
) -> None:
    for fit in ended:
        statement = sa.insert(fits).values(surrogate_id=surrogate.id, **fit).returning(fits.c.id)
        fit_id = connection.execute(statement).scalar_one()
        if fit["number"] in contents:
            save_model(connection, fit_id, contents[fit["number"]])
