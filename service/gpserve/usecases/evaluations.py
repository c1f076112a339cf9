"""Add, find, withdraw and restore the runs of a simulator."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from gpserve.errors import ConflictError
from gpserve.formats.tables import records, repeats
from gpserve.formats.tables.reader import Files
from gpserve.runtime.node import Node
from gpserve.schemas.base import to_json
from gpserve.schemas.batches import checked
from gpserve.schemas.evaluations import Added, Evaluation, Split
from gpserve.schemas.rows import Batch, Dataset, Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.tables import AddedRows
from gpserve.storage import blocks, evaluations, receipts
from gpserve.storage.evaluations import Selection
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.usecases.limits import check_stored_size
from gpserve.usecases.listings import values_a_row

_VALUES_AT_ONCE = 1_000_000


def add(
    node: Node,
    name: str,
    split: Split,
    read: Callable[[Definition], Batch],
    key: str | None = None,
    fidelity: str | None = None,
) -> Added:
    """Store the batch that `read` makes for this surrogate: all of it, or nothing."""
    with node.read(name) as (_, before):
        definition = before.definition
    return _add(node, before, split, checked(read(definition), definition, fidelity), key)


def add_table(
    node: Node,
    name: str,
    split: Split,
    files: Files,
    key: str | None = None,
    fidelity: str | None = None,
) -> AddedRows:
    """Store the runs in a table, and say what it left out and whether it repeats earlier runs."""
    with node.read(name) as (_, before):
        definition = before.definition
    batch, left_out = records.read_runs(files, definition, node.settings)
    batch = checked(batch, definition, fidelity)
    # First, so that a failure to read cannot be taken for a failure to store.
    stored = _at_the_same_points(node, Selection(before, split), batch.x)
    added = _add(node, before, split, batch, key)
    left_out["notes"] += repeats.remarks(batch, stored, added.first_id)
    return AddedRows(**added.model_dump(), **left_out)


def _at_the_same_points(node: Node, rows: Selection, x: Matrix) -> Dataset:
    """Stored runs that new ones may repeat: the newest, up to the cost of the largest table."""
    surrogate, most_values = rows.surrogate, node.settings.max_request_values
    offered, step = repeats.digests(x), 1 + _VALUES_AT_ONCE // x.shape[1]
    with node.database.read() as connection:
        ids = rows.ids(connection)[-1 - most_values // x.shape[1] :]
        digests = [
            repeats.digests(blocks.read(connection, surrogate, ["x"], part)["x"])
            for part in np.split(ids, range(step, len(ids), step))
        ]
        ids = ids[np.isin(np.concatenate(digests), offered, kind="sort")]
        most = min(node.settings.max_batch_rows, 1 + most_values // values_a_row(connection, rows))
        return evaluations.read(connection, surrogate, ids[-most:])


def _add(node: Node, before: StoredSurrogate, split: Split, batch: Batch, key: str | None) -> Added:
    """The batch was read outside the transaction, so that no writer had to wait for that."""
    node.settings.enforce("max_batch_rows", len(batch.x), "rows", "Send them in several requests")
    content = key and (split, _identity(batch))
    with node.write(before.name) as (connection, surrogate):
        if (surrogate.id, surrogate.definition.names) != (before.id, before.definition.names):
            raise ConflictError(
                f"{before.name!r} was made again, or its variables changed, during this request."
            )

        def store() -> dict[str, Any]:
            first_id = _next_id(node, connection, surrogate, len(batch.x))
            evaluations.insert(connection, surrogate, split, batch, first_id)
            total = evaluations.count(connection, Selection(surrogate, split))
            return {"added": len(batch.x), "total": total, "first_id": first_id}

        return Added(**receipts.once(connection, surrogate, "add", key, content, store))


def _identity(batch: Batch) -> orjson.Fragment:
    """Stored receipts knew only these four parts, in this order, and must still match."""
    first = {part: getattr(batch, part) for part in ("x", "y", "y_std", "labels")}
    given = {part: values for part, values in vars(batch).items() if values is not None}
    return orjson.Fragment(to_json(first | given))


def _next_id(node: Node, connection: sa.Connection, surrogate: StoredSurrogate, rows: int) -> int:
    """The id of the first of this many new rows, if there is room for them."""
    stored = evaluations.last_id(connection, surrogate)
    check_stored_size(surrogate.definition, stored + rows, node.settings)
    return stored + 1


def get(node: Node, name: str, row_id: int) -> Evaluation:
    with node.read(name) as (connection, surrogate):
        return evaluations.get(connection, surrogate, row_id)


def locate(node: Node, name: str, row_id: int) -> tuple[Evaluation, int]:
    """A run, under the id that it has now, and its offset in the list that holds it."""
    with node.read(name) as (connection, surrogate):
        row = _as_it_is_now(connection, surrogate, row_id)
        rows = Selection(surrogate, row.split, withdrawn=row.withdrawn)
        return row, int(np.count_nonzero(rows.flags(connection)[: row.id - 1]))


def _as_it_is_now(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> Evaluation:
    row = evaluations.get(connection, surrogate, row_id)
    while row.restored_as and row.restored_as > row.id:  # an archive could hold a cycle
        row = evaluations.get(connection, surrogate, row.restored_as)
    return row


def withdraw(node: Node, name: str, row_id: int) -> None:
    """Keep a row out of later fits. Earlier fits do not change, and the row stays on record."""
    with node.write(name) as (connection, surrogate):
        if not (row := _as_it_is_now(connection, surrogate, row_id)).withdrawn:
            evaluations.withdraw(connection, surrogate, row.id)


def restore(node: Node, name: str, row_id: int) -> Evaluation:
    """Bring a withdrawn run back. It gets a new id, so that each fit still has its own rows."""
    with node.write(name) as (connection, surrogate):
        row = _as_it_is_now(connection, surrogate, row_id)
        if not row.withdrawn:
            return row
        copy_id = _next_id(node, connection, surrogate, 1)
        evaluations.restore(connection, surrogate, row.id, copy_id)
        return evaluations.get(connection, surrogate, copy_id)
