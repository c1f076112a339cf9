"""Queries on evaluations. Those that write need the surrogate's lock."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from gpserve.errors import NotFoundError
from gpserve.schemas.evaluations import Evaluation, Split
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Batch, Dataset, Matrix
from gpserve.storage import blocks, field_values, surrogates
from gpserve.storage.blocks import Ids
from gpserve.storage.blocks import last_id as last_id
from gpserve.storage.database import now
from gpserve.storage.records import COLUMNS, Records, completed, fields_of, from_batch, to_dataset
from gpserve.storage.surrogates import StoredSurrogate


@dataclass(frozen=True)
class Selection:
    """The rows of one split: as they are now, or as they were at a `revision`."""

    surrogate: StoredSurrogate
    split: Split
    revision: int | None = None
    withdrawn: bool = False  # select instead the rows that were withdrawn, and not restored
    fidelity: int | None = None  # select only those of the fidelity with this index

    def flags(self, connection: sa.Connection) -> NDArray[np.bool_]:
        """For every id from 1 on, whether its row is selected. No value of a run is read."""
        columns = ("is_test", "fidelity", "withdrawn_in", "restored_as")
        rows = blocks.read_all(connection, self.surrogate, columns)
        selected, is_out = rows["is_test"] == (self.split == "test"), rows["withdrawn_in"] > 0
        if self.fidelity is not None:
            selected &= rows["fidelity"] == self.fidelity
        if self.revision is not None:
            selected[blocks.last_id_at(connection, self.surrogate, self.revision) :] = False
            is_out &= rows["withdrawn_in"] <= self.revision
        elif self.withdrawn:
            selected &= rows["restored_as"] == 0
        return np.asarray(selected & (is_out == self.withdrawn))

    def ids(self, connection: sa.Connection) -> Ids:
        ids = np.flatnonzero(self.flags(connection))
        ids += 1
        return ids


def insert(
    connection: sa.Connection, surrogate: StoredSurrogate, split: Split, batch: Batch, first_id: int
) -> None:
    """Store a batch as a new revision. `first_id` is the next one."""
    definition = surrogate.definition
    _append(connection, surrogate, from_batch(batch, split, definition))
    for name, values in fields_of(batch, definition).items():
        field_values.insert(connection, surrogate, name, first_id, values)


def withdraw(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> None:
    """Leave a row out of all revisions from a new one on."""
    blocks.amend(connection, surrogate, row_id, "withdrawn_in", _revise(connection, surrogate))


def restore(
    connection: sa.Connection, surrogate: StoredSurrogate, row_id: int, copy_id: int
) -> None:
    """Store a copy of a withdrawn row as a new revision. `copy_id` is the next id."""
    kept = COLUMNS.keys() - {"withdrawn_in", "restored_as"}
    _append(connection, surrogate, blocks.read(connection, surrogate, kept, np.array([row_id])))
    field_values.copy(connection, surrogate, row_id, copy_id)
    blocks.amend(connection, surrogate, row_id, "restored_as", copy_id)


def _append(connection: sa.Connection, surrogate: StoredSurrogate, given: Records) -> None:
    rows = len(given["x"])
    stamps = {
        "added_in": np.full(rows, _revise(connection, surrogate)),
        "created_at": np.full(rows, connection.scalar(sa.select(now()))),
    }
    blocks.append(connection, surrogate, completed(given | stamps, surrogate.definition))


def _revise(connection: sa.Connection, surrogate: StoredSurrogate) -> int:
    surrogates.update(connection, surrogate.id, revision=surrogate.revision + 1)
    return surrogate.revision + 1


def count(connection: sa.Connection, rows: Selection) -> int:
    return int(np.count_nonzero(rows.flags(connection)))


def count_with_gradients(connection: sa.Connection, rows: Selection) -> int:
    [have] = blocks.read_all(connection, rows.surrogate, ["has_gradients"]).values()
    return int(np.count_nonzero(have & rows.flags(connection)))


def last_change(connection: sa.Connection, surrogate: StoredSurrogate, split: Split) -> int:
    """The revision in which this split last changed."""
    rows = blocks.read_all(connection, surrogate, ("is_test", "withdrawn_in"))
    if not (own := rows["is_test"] == (split == "test")).any():
        return 0
    newest = len(own) - own[::-1].argmax(keepdims=True)
    [added_in] = blocks.read(connection, surrogate, ["added_in"], newest)["added_in"]
    return int(rows["withdrawn_in"].max(where=own, initial=added_in))


def get(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int) -> Evaluation:
    if not 0 < row_id <= last_id(connection, surrogate):
        raise NotFoundError(f"Surrogate {surrogate.name!r} has no run with the id {row_id}.")
    return describe(connection, surrogate, np.array([row_id]), surrogate.definition.field_names)[0]


def describe(
    connection: sa.Connection, surrogate: StoredSurrogate, ids: Ids, fields: Collection[str]
) -> list[Evaluation]:
    """Any field that is not among `fields` is given as its mean."""
    definition = surrogate.definition
    found = blocks.read(connection, surrogate, COLUMNS.keys() - {"gradients"}, ids)
    items: list[dict[str, Any]] = [
        {
            "id": int(ids[row]),
            "split": "test" if found["is_test"][row] else "train",
            "x": x,
            "y": _with_nulls(found["y"][row]),
            "y_std": _with_nulls(found["y_std"][row]) if found["has_y_std"][row] else None,
            "label": found["label"][row],
            "fidelity": definition.fidelities and definition.fidelities[found["fidelity"][row]],
            "withdrawn": bool(found["withdrawn_in"][row]),
            "restored_as": int(found["restored_as"][row]) or None,
            "created_at": float(found["created_at"][row]),
        }
        for row, x in enumerate(write_points(found["x"], definition))
    ]
    rows = np.flatnonzero(found["has_gradients"])
    gradients = blocks.read(connection, surrogate, ["gradients"], ids[rows])["gradients"]
    for row, slopes in zip(rows.tolist(), gradients, strict=True):
        items[row]["gradients"] = list(map(_with_nulls, slopes))
    for name in fields:
        k = definition.output_names.index(name)
        for row, y, y_std in field_values.read(connection, surrogate, name, ids.tolist()):
            items[row]["y"][k] = None if y is None else y.tolist()
            if y_std is not None:
                items[row]["y_std"][k] = _with_nulls(y_std)
    return [Evaluation(**item) for item in items]


def _with_nulls(values: Matrix) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def load(
    connection: sa.Connection, rows: Selection, fields: Collection[str] | None = None
) -> Dataset:
    """The selected rows as arrays. With `fields`, any other field is read only as its mean."""
    return read(connection, rows.surrogate, rows.ids(connection), fields)


def read(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    ids: Ids,
    fields: Collection[str] | None = None,
) -> Dataset:
    """As `load`, the rows with these ids, which must rise."""
    definition, needed = surrogate.definition, ("x", "y", "y_std", "gradients", "label", "fidelity")
    found = blocks.read(connection, surrogate, needed, ids)
    values = {
        name: field_values.read(connection, surrogate, name, ids.tolist())
        for name in definition.field_names
        if fields is None or name in fields
    }
    return to_dataset(ids, found, values, definition)
