"""Add, list and withdraw the runs of a simulator."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.errors import ConflictError, InvalidError
from gpserve.runtime.node import Node
from gpserve.schemas.evaluations import Added, Evaluation, EvaluationPage, NewEvaluations, Split
from gpserve.schemas.rows import Batch, Dataset, as_matrix
from gpserve.schemas.surrogates import Definition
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
    batch = read(definition)  # outside the transaction, so that no writer waits for it
    _check(batch, definition)
    node.settings.enforce("max_batch_rows", len(batch.x), "rows", "Send them in several requests")

    with node.write(name) as (connection, surrogate):
        if surrogate.id != before.id:
            raise ConflictError(f"{name!r} was deleted and made again during this request.")

        def store() -> dict[str, Any]:
            stored = evaluations.last_id(connection, surrogate)
            remedy = "Start another surrogate"
            node.settings.enforce("max_stored_rows", stored + len(batch.x), "stored rows", remedy)
            evaluations.insert(connection, surrogate, split, batch, first_id=stored + 1)
            total = evaluations.count(connection, Selection(surrogate, split))
            return {"added": len(batch.x), "total": total, "first_id": stored + 1}

        return Added(**receipts.once(connection, surrogate, "add", key, (split, batch), store))


def _check(batch: Batch, definition: Definition) -> None:
    for field, values in (("y", batch.y), ("y_std", batch.y_std), ("labels", batch.labels)):
        if values is not None and len(values) != len(batch.x):
            raise InvalidError(
                f"x has {len(batch.x)} rows, but {field} has {len(values)}. "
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


def withdraw(node: Node, name: str, row_id: int) -> None:
    """Keep a row out of later fits. Earlier fits do not change, and the row stays on record."""
    with node.write(name) as (connection, surrogate):
        if not evaluations.get(connection, surrogate, row_id).withdrawn:
            evaluations.withdraw(connection, surrogate, row_id)
