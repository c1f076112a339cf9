"""Evaluations move from a row each, in JSON, to blocks of columns, in bytes. No number changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_BLOCK_VALUES, _MOST_ROWS = 2**15, 4_096
_JSON = ("x", "y", "y_std", "gradients", "label")
_WHOLE = ("fidelity", "added_in", "withdrawn_in", "restored_as")
_FLAGS = ("is_test", "has_y_std", "has_gradients")

_surrogates = sa.table("surrogates", sa.column("id"), sa.column("definition", sa.JSON))
_rows = sa.table(
    "evaluations",
    *map(sa.column, ("surrogate_id", "id", "split", "created_at", *_WHOLE)),
    *(sa.column(name, sa.JSON) for name in _JSON),
)


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    owner = sa.ForeignKey("surrogates.id", ondelete="CASCADE")
    counts = ("first_id", "first_revision", "train", "test")
    blocks = op.create_table(
        "evaluation_blocks",
        sa.Column("surrogate_id", key, owner, primary_key=True),
        sa.Column("last_id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in counts),
        *(sa.Column(name, sa.LargeBinary) for name in (*_FLAGS, *_WHOLE, "created_at", *_JSON)),
    )
    op.add_column("fits", sa.Column("new_names", sa.JSON))
    connection = op.get_bind()
    for surrogate_id, definition in connection.execute(sa.select(_surrogates)).all():
        own = _rows.c.surrogate_id == surrogate_id
        inputs, outputs = len(definition["inputs"]), len(definition["outputs"])
        step = int(np.clip(_BLOCK_VALUES // (inputs + outputs), 1, _MOST_ROWS))
        statement, last = sa.select(_rows).where(own).order_by(_rows.c.id).limit(step), 0
        while rows := connection.execute(statement.where(_rows.c.id > last)).all():
            connection.execute(sa.insert(blocks), _block(rows))
            last = rows[-1].id
    op.drop_table("evaluations")


def _block(rows: Sequence[sa.Row[Any]]) -> dict[str, object]:
    """A column in which no row has anything is null."""
    cells: dict[str, Any] = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
    kept = [row.split for row in rows if row.withdrawn_in is None]
    block = {
        "surrogate_id": rows[0].surrogate_id,
        "first_id": rows[0].id,
        "last_id": rows[-1].id,
        "first_revision": rows[0].added_in,
        "train": kept.count("train"),
        "test": kept.count("test"),
        "created_at": np.array(cells["created_at"], "<f8").tobytes(),
    }
    if any(label is not None for label in cells["label"]):
        block["label"] = orjson.dumps(cells["label"])
    small = {name: np.array([each or 0 for each in cells[name]], "<i4") for name in _WHOLE}
    small["is_test"] = np.array(cells["split"]) == "test"
    for name in ("y_std", "gradients"):
        small[f"has_{name}"] = np.array([each is not None for each in cells[name]])
    block |= {name: values.tobytes() for name, values in small.items() if values.any()}
    for name in ("x", "y", "y_std", "gradients"):
        if given := [row for row, each in enumerate(cells[name]) if each is not None]:
            known = np.array([cells[name][row] for row in given], "<f8")  # null becomes NaN
            values = np.full((len(rows), *known.shape[1:]), np.nan, "<f8")
            values[given] = known
            block[name] = values.tobytes()
    return block
