"""Add, list, withdraw and restore the runs of a simulator."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.errors import ConflictError, InvalidError
from gpserve.formats.tables import records, repeats
from gpserve.formats.tables.reader import Files
from gpserve.runtime.node import Node
from gpserve.schemas.evaluations import Added, Evaluation, EvaluationPage, NewEvaluations, Split
from gpserve.schemas.rows import Batch, Dataset, as_matrix
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.tables import AddedRows
from gpserve.schemas.wording import counted
from gpserve.storage import evaluations, fits, receipts
from gpserve.storage.evaluations import Selection
from gpserve.storage.surrogates import StoredSurrogate


def read_batch(body: NewEvaluations, definition: Definition) -> Batch:
    outputs = definition.output_names
    return Batch(
        x=as_matrix(body.x, definition.input_names, "x"),
        y=as_matrix(body.y, outputs, "y", gaps=True),
        y_std=None if body.y_std is None else as_matrix(body.y_std, outputs, "y_std", gaps=True),
        labels=body.labels,
    )


def add(
    node: Node,
    name: str,
    split: Split,
    read: Callable[[Definition], Batch],
    key: str | None = None,
) -> Added:
    """Store the batch that `read` makes for this surrogate: all of it, or nothing."""
    with node.read(name) as (_, before):
        definition = before.definition
    return _add(node, before, split, read(definition), key)


def add_table(
    node: Node, name: str, split: Split, files: Files, key: str | None = None
) -> AddedRows:
    """Store the runs in a table, and say what it left out and whether it repeats earlier runs."""
    with node.read(name) as (connection, before):
        rows = Selection(before, split)
        # Reading what is stored should cost no more than reading the largest table would.
        is_small = evaluations.count(connection, rows) <= node.settings.max_batch_rows
        stored = evaluations.load(connection, rows) if is_small else None
    batch, left_out = records.read_runs(files, before.definition, node.settings)
    added = _add(node, before, split, batch, key)
    if stored is not None:
        left_out["notes"] += repeats.remarks(batch, stored, added.first_id)
    return AddedRows(**added.model_dump(), **left_out)


def _add(node: Node, before: StoredSurrogate, split: Split, batch: Batch, key: str | None) -> Added:
    """The batch was read outside the transaction, so that no writer had to wait for that."""
    _check(batch, before.definition)
    node.settings.enforce("max_batch_rows", len(batch.x), "rows", "Send them in several requests")
    with node.write(before.name) as (connection, surrogate):
        if (surrogate.id, surrogate.definition.names) != (before.id, before.definition.names):
            raise ConflictError(
                f"{before.name!r} was made again, or its variables changed, during this request."
            )

        def store() -> dict[str, Any]:
            first_id = _insert(node, connection, surrogate, split, batch)
            total = evaluations.count(connection, Selection(surrogate, split))
            return {"added": len(batch.x), "total": total, "first_id": first_id}

        return Added(**receipts.once(connection, surrogate, "add", key, (split, batch), store))


def _insert(
    node: Node, connection: sa.Connection, surrogate: StoredSurrogate, split: Split, batch: Batch
) -> int:
    """Store a batch, and return the id of its first row."""
    stored = evaluations.last_id(connection, surrogate)
    remedy = "Start another surrogate"
    node.settings.enforce("max_stored_rows", stored + len(batch.x), "stored rows", remedy)
    evaluations.insert(connection, surrogate, split, batch, first_id=stored + 1)
    return stored + 1


def _check(batch: Batch, definition: Definition) -> None:
    for field, values in (("y", batch.y), ("y_std", batch.y_std), ("labels", batch.labels)):
        if values is not None and len(values) != len(batch.x):
            raise InvalidError(
                f"x has {counted(len(batch.x), 'row')}, but {field} has {len(values)}. "
                "Give one of each for every run."
            )
    if batch.y_std is not None and (batch.y_std < 0).any():
        row, column = np.argwhere(batch.y_std < 0)[0]
        raise InvalidError(
            f"Row y_std[{row}], column {definition.output_names[column]!r}, is "
            f"{batch.y_std[row, column]}. A standard deviation cannot be negative."
        )


def page(
    node: Node,
    name: str,
    split: Split,
    *,
    offset: int = 0,
    limit: int = 1_000,
    fit: int | None = None,
    withdrawn: bool = False,
) -> EvaluationPage:
    """Rows in order of id: those there now, or those there when `fit` was requested."""
    with node.read(name) as (connection, surrogate):
        rows = _select(connection, surrogate, split, fit, withdrawn)
        total = evaluations.count(connection, rows)
        _check_answer_size(node, surrogate, min(limit, total - offset))
        return EvaluationPage(total=total, items=evaluations.page(connection, rows, offset, limit))


def load(
    node: Node, name: str, split: Split, *, fit: int | None = None, withdrawn: bool = False
) -> tuple[Definition, Dataset]:
    """The same rows as `page`, all at once and as arrays."""
    with node.read(name) as (connection, surrogate):
        rows = _select(connection, surrogate, split, fit, withdrawn)
        _check_answer_size(node, surrogate, evaluations.count(connection, rows))
        return surrogate.definition, evaluations.load(connection, rows)


def _select(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    split: Split,
    fit: int | None,
    withdrawn: bool,
) -> Selection:
    revision = None if fit is None else fits.get(connection, surrogate, fit).revision
    return Selection(surrogate, split, revision, withdrawn)


def _check_answer_size(node: Node, surrogate: StoredSurrogate, row_count: int) -> None:
    values = row_count * (len(surrogate.definition.inputs) + len(surrogate.definition.outputs))
    node.settings.enforce("max_answer_values", values, "values", "Ask for a page at a time")


def get(node: Node, name: str, row_id: int) -> Evaluation:
    with node.read(name) as (connection, surrogate):
        return evaluations.get(connection, surrogate, row_id)


def locate(node: Node, name: str, row_id: int) -> tuple[Evaluation, int]:
    """A run, under the id that it has now, and its offset in the list that holds it."""
    with node.read(name) as (connection, surrogate):
        row = _as_it_is_now(connection, surrogate, row_id)
        rows = Selection(surrogate, row.split, withdrawn=row.withdrawn)
        return row, evaluations.count(connection, rows, before=row.id)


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
        run = records.as_dataset(surrogate.definition, [row])
        batch = Batch(run.x, run.y, None if row.y_std is None else run.y_std, run.labels)
        copy_id = _insert(node, connection, surrogate, row.split, batch)
        evaluations.mark_restored(connection, surrogate, row.id, copy_id)
        return evaluations.get(connection, surrogate, copy_id)
