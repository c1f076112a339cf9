"""Queries on evaluations. Those that write need the surrogate's lock."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.errors import NotFoundError
from gpserve.schemas.evaluations import Evaluation, Split
from gpserve.schemas.rows import Batch, Dataset
from gpserve.storage import surrogates
from gpserve.storage.database import now
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import evaluations as table

_BLOCK_ROWS = 2_000


@dataclass(frozen=True)
class Selection:
    """The rows of one split: as they are now, or as they were at a `revision`."""

    surrogate: StoredSurrogate
    split: Split
    revision: int | None = None
    withdrawn: bool = False  # select instead the rows that were withdrawn, and not restored

    def condition(self) -> sa.ColumnElement[bool]:
        kept: sa.ColumnElement[bool] = table.c.withdrawn_in.is_(None)
        selected = (table.c.surrogate_id == self.surrogate.id) & (table.c.split == self.split)
        if self.revision is not None:
            selected &= table.c.added_in <= self.revision
            kept |= table.c.withdrawn_in > self.revision
        elif self.withdrawn:
            selected &= table.c.restored_as.is_(None)
        return selected & (~kept if self.withdrawn else kept)


def last_id(connection: sa.Connection, surrogate: StoredSurrogate) -> int:
    """The highest id given out, which is also the number of rows ever stored."""
    statement = sa.select(sa.func.max(table.c.id)).where(table.c.surrogate_id == surrogate.id)
    return connection.scalar(statement) or 0


def insert(
    connection: sa.Connection, surrogate: StoredSurrogate, split: Split, batch: Batch, first_id: int
) -> None:
    """Store a batch as a new revision, with ids from `first_id` on."""
    revision = surrogate.revision + 1
    surrogates.update(connection, surrogate.id, revision=revision)
    statement = sa.insert(table).values(
        surrogate_id=surrogate.id, split=split, added_in=revision, created_at=now()
    )
    for start in range(0, len(batch.x), _BLOCK_ROWS):
        block = [
            {
                "id": first_id + index,
                "x": batch.x[index].tolist(),
                "y": batch.y[index].tolist(),  # NaN is written as null
                "y_std": None if batch.y_std is None else batch.y_std[index].tolist(),
                "label": None if batch.labels is None else batch.labels[index],
            }
            for index in range(start, min(start + _BLOCK_ROWS, len(batch.x)))
        ]
        connection.execute(statement, block)


def get(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> Evaluation:
    statement = sa.select(table).where(table.c.surrogate_id == surrogate.id, table.c.id == row_id)
    if (row := connection.execute(statement).first()) is None:
        raise NotFoundError(f"Surrogate {surrogate.name!r} has no run with the id {row_id}.")
    return _described(row)


def withdraw(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> None:
    """Leave a row out of all revisions from a new one on."""
    revision = surrogate.revision + 1
    surrogates.update(connection, surrogate.id, revision=revision)
    _update(connection, surrogate, row_id, withdrawn_in=revision)


def mark_restored(
    connection: sa.Connection, surrogate: StoredSurrogate, row_id: int, copy_id: int
) -> None:
    _update(connection, surrogate, row_id, restored_as=copy_id)


def _update(
    connection: sa.Connection, surrogate: StoredSurrogate, row_id: int, **values: int
) -> None:
    statement = sa.update(table).filter_by(surrogate_id=surrogate.id, id=row_id)
    connection.execute(statement.values(values))


def count(connection: sa.Connection, rows: Selection, *, before: int | None = None) -> int:
    """The number of rows, or of those whose id is less than `before`."""
    statement = sa.select(sa.func.count()).where(rows.condition())
    if before is not None:
        statement = statement.where(table.c.id < before)
    return connection.execute(statement).scalar_one()


def count_difference(connection: sa.Connection, rows: Selection, others: Selection) -> int:
    """How many of `rows` are not among `others`."""
    statement = sa.select(sa.func.count()).where(rows.condition(), others.condition().is_not(True))
    return connection.execute(statement).scalar_one()


def last_change(connection: sa.Connection, surrogate: StoredSurrogate, split: Split) -> int:
    """The revision in which this split last changed."""
    statement = sa.select(sa.func.max(sa.func.coalesce(table.c.withdrawn_in, table.c.added_in)))
    in_split = statement.where(table.c.surrogate_id == surrogate.id, table.c.split == split)
    return connection.scalar(in_split) or 0


def page(connection: sa.Connection, rows: Selection, offset: int, limit: int) -> list[Evaluation]:
    statement = sa.select(table).where(rows.condition()).order_by(table.c.id)
    return [_described(row) for row in connection.execute(statement.offset(offset).limit(limit))]


def _described(row: sa.Row[Any]) -> Evaluation:
    return Evaluation(**row._mapping, withdrawn=row.withdrawn_in is not None)


def load(connection: sa.Connection, rows: Selection) -> Dataset:
    """The selected rows as arrays."""
    definition = rows.surrogate.definition
    columns = sa.select(table.c.id, table.c.x, table.c.y, table.c.y_std, table.c.label)
    found = connection.execute(columns.where(rows.condition()).order_by(table.c.id)).all()
    x = np.empty((len(found), len(definition.inputs)))
    y, y_std = np.empty((2, len(found), len(definition.outputs)))
    for index, row in enumerate(found):
        x[index], y[index], y_std[index] = row.x, row.y, row.y_std  # None becomes NaN
    ids = np.array([row.id for row in found], dtype=np.int64)
    return Dataset(ids, x, y, y_std, [row.label for row in found])
