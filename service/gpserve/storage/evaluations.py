"""Queries on evaluations. Those that write need the surrogate's lock."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.errors import NotFoundError
from gpserve.schemas.evaluations import Evaluation, Split
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Batch, Dataset, FieldValues, Matrix, unknown
from gpserve.schemas.surrogates import Definition, spans
from gpserve.storage import field_values, surrogates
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
    fidelity: int | None = None  # select only those of the fidelity with this index

    def condition(self) -> sa.ColumnElement[bool]:
        kept: sa.ColumnElement[bool] = table.c.withdrawn_in.is_(None)
        selected = (table.c.surrogate_id == self.surrogate.id) & (table.c.split == self.split)
        if self.fidelity is not None:
            selected &= table.c.fidelity == self.fidelity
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
    definition, y_std, gradients = surrogate.definition, batch.y_std, batch.gradients
    y = _one_number_each(batch.y, definition, field_values.means)
    if y_std is not None:
        y_std = _one_number_each(y_std, definition, field_values.common_noise)

    def record(index: int) -> dict[str, Any]:  # NaN is written as null
        slopes = None if gradients is None else gradients[index]
        return {
            "id": first_id + index,
            "x": batch.x[index].tolist(),
            "y": y[index].tolist(),
            "y_std": None if y_std is None else y_std[index].tolist(),
            "label": None if batch.labels is None else batch.labels[index],
            "fidelity": None if batch.fidelity is None else int(batch.fidelity[index]),
            "gradients": None if slopes is None or np.isnan(slopes).all() else slopes.tolist(),
        }

    revision = _revise(connection, surrogate)
    statement = sa.insert(table).values(
        surrogate_id=surrogate.id, split=split, added_in=revision, created_at=now()
    )
    for start in range(0, len(y), _BLOCK_ROWS):
        block = range(start, min(start + _BLOCK_ROWS, len(y)))
        connection.execute(statement, list(map(record, block)))
    for name in definition.field_names:
        columns = definition.columns[name]
        noise = None if batch.y_std is None else batch.y_std[:, columns]
        values = FieldValues(batch.y[:, columns], noise)
        field_values.insert(connection, surrogate, name, first_id, values)


def _one_number_each(
    values: Matrix, definition: Definition, summarise: Callable[[Matrix], Matrix]
) -> Matrix:
    """(n, outputs), from flat values."""
    cells = values[:, [columns.start for columns in definition.columns.values()]]
    for k, output in enumerate(definition.outputs):
        if output.is_field:
            cells[:, k] = summarise(values[:, definition.columns[output.name]])
    return cells


def withdraw(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> None:
    """Leave a row out of all revisions from a new one on."""
    _update(connection, surrogate, row_id, withdrawn_in=_revise(connection, surrogate))


def restore(
    connection: sa.Connection, surrogate: StoredSurrogate, row_id: int, copy_id: int
) -> None:
    """Store a copy of a withdrawn row as a new revision."""
    revision = _revise(connection, surrogate)
    anew = {"id": copy_id, "added_in": revision, "withdrawn_in": None, "created_at": now()}
    copy = {**_row(connection, surrogate, row_id)._mapping, **anew, "restored_as": None}
    connection.execute(sa.insert(table).values(copy))
    field_values.copy(connection, surrogate, row_id, copy_id)
    _update(connection, surrogate, row_id, restored_as=copy_id)


def _revise(connection: sa.Connection, surrogate: StoredSurrogate) -> int:
    surrogates.update(connection, surrogate.id, revision=surrogate.revision + 1)
    return surrogate.revision + 1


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


def count_with_gradients(connection: sa.Connection, rows: Selection) -> int:
    statement = sa.select(sa.func.count(table.c.gradients)).where(rows.condition())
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


def get(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> Evaluation:
    row = _row(connection, surrogate, row_id)
    return _described(connection, surrogate, [row], surrogate.definition.field_names)[0]


def _row(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> sa.Row[Any]:
    statement = sa.select(table).filter_by(surrogate_id=surrogate.id, id=row_id)
    if (row := connection.execute(statement).first()) is None:
        raise NotFoundError(f"Surrogate {surrogate.name!r} has no run with the id {row_id}.")
    return row


def page(
    connection: sa.Connection, rows: Selection, offset: int, limit: int, fields: Collection[str]
) -> list[Evaluation]:
    """Any field that is not among `fields` is given as its mean."""
    statement = sa.select(table).where(rows.condition()).order_by(table.c.id)
    found = connection.execute(statement.offset(offset).limit(limit)).all()
    return _described(connection, rows.surrogate, found, fields)


def _described(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    found: Sequence[sa.Row[Any]],
    fields: Collection[str],
) -> list[Evaluation]:
    definition, items = surrogate.definition, [dict(row._mapping) for row in found]
    for item, x in zip(items, write_points(_points(found, definition), definition), strict=True):
        fidelity = definition.fidelities and definition.fidelities[item["fidelity"]]
        item.update(x=x, fidelity=fidelity, withdrawn=item["withdrawn_in"] is not None)
    for name in fields:
        k, ids = definition.output_names.index(name), [row.id for row in found]
        for row, y, y_std in field_values.read(connection, surrogate, name, ids):
            items[row]["y"][k] = None if y is None else y.tolist()
            if y_std is not None:
                items[row]["y_std"][k] = [None if s != s else s for s in y_std.tolist()]
    return [Evaluation(**item) for item in items]


def _points(found: Sequence[sa.Row[Any]], definition: Definition) -> Matrix:
    return np.array([row.x for row in found], float).reshape(-1, len(definition.inputs))


def load(
    connection: sa.Connection,
    rows: Selection,
    fields: Collection[str] | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> Dataset:
    """The selected rows as arrays. With `fields`, any other field is read only as its mean."""
    definition = rows.surrogate.definition
    statement = sa.select(*table.c["id", "x", "y", "y_std", "label", "fidelity", "gradients"])
    statement = statement.where(rows.condition()).order_by(table.c.id).offset(offset).limit(limit)
    found = connection.execute(statement).all()
    ids, shape = [row.id for row in found], (len(found), len(definition.outputs))
    wanted = [name for name in definition.field_names if fields is None or name in fields]
    widths = {each.name: each.width if each.name in wanted else 1 for each in definition.outputs}
    columns, repeats = spans(widths), list(widths.values())

    y = np.repeat(_stacked([row.y for row in found], shape), repeats, axis=1)
    y_std = unknown(y.shape)
    if any(row.y_std for row in found):
        y_std = np.repeat(_stacked([row.y_std for row in found], shape), repeats, axis=1)
    for name in wanted:
        for row, values, noise in field_values.read(connection, rows.surrogate, name, ids):
            y[row, columns[name]] = values
            if noise is not None:
                y_std[row, columns[name]] = noise
    gradients = None
    if any(row.gradients for row in found):
        gradients = _stacked([row.gradients for row in found], (*shape, len(definition.inputs)))
    return Dataset(
        ids=np.array(ids, np.int64),
        x=_points(found, definition),
        y=y,
        y_std=y_std,
        labels=[row.label for row in found],
        fidelity=np.array([row.fidelity for row in found], np.intp)
        if definition.fidelities
        else None,
        gradients=gradients,
        columns=None if columns == definition.columns else columns,
    )


def _stacked(rows: list[Any], shape: tuple[int, ...]) -> Matrix:
    values = np.empty(shape)
    for index, row in enumerate(rows):
        values[index] = row  # None becomes NaN
    return values
