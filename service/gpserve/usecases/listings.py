"""List the stored runs: a page at a time, or as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from gpserve.formats.npz_runs import text_values
from gpserve.runtime.node import Node
from gpserve.schemas.batches import count_values, fidelity_index
from gpserve.schemas.evaluations import EvaluationPage, Split
from gpserve.schemas.rows import Dataset
from gpserve.storage import evaluations, fits
from gpserve.storage.blocks import Ids
from gpserve.storage.evaluations import Selection
from gpserve.storage.surrogates import StoredSurrogate

_PAGE_ROWS, _PAGE_VALUES = 1_000, 1_000_000
_PART_VALUES, _FEWEST_PART_ROWS = 200_000, 16  # a part costs something for each column too


def page(
    node: Node,
    name: str,
    split: Split,
    *,
    offset: int = 0,
    limit: int | None = None,
    fit: int | None = None,
    withdrawn: bool = False,
    fidelity: str | None = None,
    fields: bool = True,
) -> EvaluationPage:
    """Rows in order of id: those there now, or those there when `fit` was requested.

    Without `fields`, a field's mean stands in the place of its values.
    """
    with node.read(name) as (connection, surrogate):
        rows = _select(connection, surrogate, split, fit, withdrawn, fidelity)
        definition = surrogate.definition
        width = definition.width if fields else len(definition.outputs)
        if limit is None:
            limit = min(_PAGE_ROWS, max(1, _PAGE_VALUES // width))
        ids = rows.ids(connection)
        total, ids = len(ids), ids[offset : offset + limit]
        _check_answer_size(node, len(ids) * (len(definition.inputs) + width))
        whole = definition.field_names if fields else ()
        items = evaluations.describe(connection, surrogate, ids, whole)
    return EvaluationPage(total=total, items=items)


@dataclass(frozen=True)
class Listing:
    """Rows that are chosen, but not yet read. Their values never change, so that can wait."""

    node: Node
    surrogate: StoredSurrogate
    total: int  # before any offset and limit
    ids: Ids
    values_a_row: int

    @property
    def values(self) -> int:
        return len(self.ids) * self.values_a_row

    def whole(self) -> Dataset:
        _check_answer_size(self.node, self.values)
        rows = self._read(self.ids)
        texts = len(rows) * text_values(self.surrogate.definition, rows.labels)
        _check_answer_size(self.node, self.values + texts)
        return rows

    def parts(self) -> Iterator[Dataset]:
        """At least one. Each is read in a transaction of its own."""
        step = max(_PART_VALUES // self.values_a_row, _FEWEST_PART_ROWS)
        return map(self._read, np.split(self.ids, range(step, len(self.ids), step)))

    def _read(self, ids: Ids) -> Dataset:
        with self.node.database.read() as connection:
            return evaluations.read(connection, self.surrogate, ids)


def choose(
    node: Node,
    name: str,
    split: Split,
    *,
    offset: int = 0,
    limit: int | None = None,
    fit: int | None = None,
    withdrawn: bool = False,
    fidelity: str | None = None,
) -> Listing:
    """The same rows as `page`, to be read as arrays, and by default all of them."""
    with node.read(name) as (connection, surrogate):
        rows = _select(connection, surrogate, split, fit, withdrawn, fidelity)
        ids = rows.ids(connection)
        chosen = ids[offset:][:limit]
        return Listing(node, surrogate, len(ids), chosen, values_a_row(connection, rows))


def values_a_row(connection: sa.Connection, rows: Selection) -> int:
    definition, have = rows.surrogate.definition, evaluations.count_with_gradients(connection, rows)
    return len(definition.inputs) + count_values(1, definition, gradients=have > 0)


def _select(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    split: Split,
    fit: int | None,
    withdrawn: bool,
    fidelity: str | None,
) -> Selection:
    revision = None if fit is None else fits.get(connection, surrogate, fit).revision
    index = (
        None if fidelity is None else fidelity_index(fidelity, surrogate.definition, "The query")
    )
    return Selection(surrogate, split, revision, withdrawn, index)


def _check_answer_size(node: Node, values: int) -> None:
    node.settings.enforce("max_answer_values", values, "values", "Ask for a page at a time")
