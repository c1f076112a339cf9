"""The values of the runs' fields, as bytes and apart from the rows, so that those stay small.

In a row's own `y`, a field has its mean; and in its `y_std` a number, if that holds for all values.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from gpserve.schemas.rows import FieldValues, Matrix
from gpserve.storage.records import FieldRow
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import field_values as table

_BLOCK_ROWS, _BLOCK_VALUES = 2_000, 1_000_000


def insert(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    output: str,
    first_id: int,
    values: FieldValues,
) -> None:
    """One field of the rows from `first_id` on."""
    y, y_std = values
    statement = sa.insert(table).values(_owner(surrogate, output))
    for block in _blocks(surrogate, output, len(y)):
        rows = [
            {
                "evaluation_id": first_id + row,
                "y": _packed(y[row]),
                "y_std": None if y_std is None or np.ptp(y_std[row]) == 0 else _packed(y_std[row]),
            }
            for row in block
        ]
        connection.execute(statement, rows)


def read(
    connection: sa.Connection, surrogate: StoredSurrogate, output: str, ids: Sequence[int]
) -> Iterator[FieldRow]:
    statement = sa.select(table.c.evaluation_id, table.c.y, table.c.y_std)
    statement = statement.filter_by(**_owner(surrogate, output))
    for block in _blocks(surrogate, output, len(ids)):
        places = {ids[place]: place for place in block}
        found = connection.execute(statement.where(table.c.evaluation_id.in_(places))).all()
        for row_id, y, y_std in found:
            yield places[row_id], _unpacked(y), _unpacked(y_std)


def copy(connection: sa.Connection, surrogate: StoredSurrogate, row_id: int, copy_id: int) -> None:
    statement = sa.select(table).filter_by(surrogate_id=surrogate.id, evaluation_id=row_id)
    for row in connection.execute(statement).mappings().all():
        connection.execute(sa.insert(table).values({**row, "evaluation_id": copy_id}))


def _owner(surrogate: StoredSurrogate, output: str) -> dict[str, int]:
    return {"surrogate_id": surrogate.id, "output": surrogate.definition.output_names.index(output)}


def _blocks(surrogate: StoredSurrogate, output: str, count: int) -> Iterator[range]:
    size = surrogate.definition.output(output).width
    step = min(_BLOCK_ROWS, 1 + _BLOCK_VALUES // size)
    return (range(start, min(start + step, count)) for start in range(0, count, step))


def _packed(values: Matrix) -> bytes | None:
    return None if np.isnan(values).all() else values.astype("<f8", copy=False).tobytes()


def _unpacked(content: bytes | None) -> Matrix | None:
    return None if content is None else np.frombuffer(content, "<f8")
