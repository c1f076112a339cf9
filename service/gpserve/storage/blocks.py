"""A surrogate's `Records` in the database: blocks of consecutive ids, each column as raw bytes.

A million runs are a few hundred rows of the table, and pass through no Python loop.
Ids count from 1 without a gap. The functions that write need the surrogate's lock.
"""

from collections.abc import Collection, Iterator
from typing import Any, Protocol

import numpy as np
import orjson
import sqlalchemy as sa
from numpy.typing import NDArray

from gpserve.errors import NotFoundError
from gpserve.schemas.surrogates import Definition
from gpserve.storage.records import COLUMNS, Records, blank, is_blank
from gpserve.storage.tables import evaluation_blocks as table

Ids = NDArray[np.int64]

# Any read takes at least a block. `_MOST_ROWS` also bounds the search for one, so it cannot shrink.
_BLOCK_BYTES, _MOST_ROWS = 2**18, 4_096
# Runs that come one at a time share a block until it is an eighth full. Each time it is rewritten.
_SHARED_FRACTION = 8
_BLOCKS_A_QUERY = 16  # PostgreSQL's driver holds a whole answer in memory


class Owner(Protocol):
    """A stored surrogate."""

    @property
    def id(self) -> int: ...

    @property
    def definition(self) -> Definition: ...


def last_id(connection: sa.Connection, owner: Owner) -> int:
    """The highest id given out, which is also the number of runs ever stored."""
    statement = sa.select(sa.func.max(table.c.last_id)).where(table.c.surrogate_id == owner.id)
    return connection.scalar(statement) or 0


def last_id_at(connection: sa.Connection, owner: Owner, revision: int) -> int:
    """The highest id given out up to and including a revision."""
    statement = sa.select(table.c.first_id, table.c.added_in).filter_by(surrogate_id=owner.id)
    statement = statement.where(table.c.first_revision <= revision)
    if (block := connection.execute(_last_of(statement)).first()) is None:
        return 0
    added_in = np.frombuffer(block.added_in, COLUMNS["added_in"].dtype)
    return int(block.first_id - 1 + added_in.searchsorted(revision, "right"))


def append(connection: sa.Connection, owner: Owner, records: Records) -> None:
    """Store runs, with every column, under the next ids."""
    statement = sa.select(table.c.first_id, table.c.last_id).filter_by(surrogate_id=owner.id)
    first, last = connection.execute(_last_of(statement)).first() or (1, 0)
    if last and last - first + len(records["x"]) < _block_rows(records) // _SHARED_FRACTION:
        earlier = read(connection, owner, COLUMNS, np.arange(first, last + 1))
        records = {name: np.concatenate([earlier[name], records[name]]) for name in COLUMNS}
        connection.execute(sa.delete(table).filter_by(surrogate_id=owner.id, last_id=last))
        last = first - 1
    step = _block_rows(records)
    for start in range(0, len(records["x"]), step):
        block = {name: values[start : start + step] for name, values in records.items()}
        place = {
            "surrogate_id": owner.id,
            "first_id": last + start + 1,
            "last_id": last + start + len(block["x"]),
            "first_revision": int(block["added_in"][0]),
        }
        connection.execute(sa.insert(table), place | _packed(block))


def amend(connection: sa.Connection, owner: Owner, row_id: int, column: str, value: int) -> None:
    """Note when a run was withdrawn, or as which it was restored."""
    statement = sa.select(table.c.first_id, table.c.last_id)
    first, last = connection.execute(statement.where(_holding(owner, row_id, row_id))).one()
    columns = {"is_test", "withdrawn_in", column}
    block = read(connection, owner, columns, np.arange(first, last + 1))
    block[column] = block[column].copy()
    block[column][row_id - first] = value
    own = sa.update(table).filter_by(surrogate_id=owner.id, last_id=last)
    connection.execute(own.values(_packed(block)))


def read(connection: sa.Connection, owner: Owner, columns: Collection[str], ids: Ids) -> Records:
    """These columns of the runs with these ids, which must rise. Blank ones are read-only."""
    records = {name: blank(name, len(ids), owner.definition) for name in columns}
    for block, places in _blocks_holding(connection, owner, columns, ids):
        rows, count = ids[places] - block.first_id, block.last_id - block.first_id + 1
        for name, content in zip(columns, block, strict=False):
            if content is None:
                continue
            if not records[name].flags.writeable:
                records[name] = records[name].copy()
            target, values = records[name][places], _unpacked(name, content)
            if target.ndim > 1:  # the block may be older than an output, or newer than `owner`
                values = values.reshape(count, -1, *target.shape[2:])[:, : target.shape[1]]
                target = target[:, : values.shape[1]]
            target[:] = values if len(rows) == count else values[rows]
    return records


def read_all(connection: sa.Connection, owner: Owner, columns: Collection[str]) -> Records:
    """Columns of every run, where a blank is 0. Only the blocks that hold anything are read."""
    rows, wanted = last_id(connection, owner), [table.c[name] for name in columns]
    records = {name: np.zeros(rows, COLUMNS[name].dtype) for name in columns}
    statement = sa.select(table.c.first_id, table.c.last_id, *wanted)
    is_filled = sa.or_(*(column.is_not(None) for column in wanted))
    found = connection.execute(statement.where(table.c.surrogate_id == owner.id, is_filled))
    for first, last, *contents in found:
        for name, content in zip(columns, contents, strict=True):
            if content is not None:
                records[name][first - 1 : last] = _unpacked(name, content)
    return records


def dense_bytes(connection: sa.Connection, owner: Owner) -> int:
    """The size of all runs, if each column that any has is filled in for all, as `read` does."""
    sizes = (sa.func.sum(sa.func.length(table.c[name])) for name in COLUMNS)
    found = connection.execute(sa.select(*sizes).where(table.c.surrogate_id == owner.id)).one()
    rows = last_id(connection, owner)
    return sum(
        int(size) if name == "label" else blank(name, rows, owner.definition).nbytes
        for name, size in zip(COLUMNS, found, strict=True)
        if size
    )


def _blocks_holding(
    connection: sa.Connection, owner: Owner, columns: Collection[str], ids: Ids
) -> Iterator[tuple[sa.Row[*tuple[Any, ...]], slice]]:
    """Each block, which begins with these columns, and the places in `ids` of its runs."""
    statement = sa.select(*(table.c[name] for name in columns), table.c.first_id, table.c.last_id)
    statement, done = statement.order_by(table.c.last_id).limit(_BLOCKS_A_QUERY), 0
    while done < len(ids):
        rest = _holding(owner, int(ids[done]), int(ids[-1]))
        if not (found := connection.execute(statement.where(rest)).all()):
            raise NotFoundError(f"Surrogate {owner.definition.name!r} has just been deleted.")
        for block in found:
            start, done = done, int(ids.searchsorted(block.last_id, "right"))
            if done > start:
                yield block, slice(start, done)


def _holding(owner: Owner, first: int, last: int) -> sa.ColumnElement[bool]:
    within_reach = table.c.last_id.between(first, last + _MOST_ROWS)  # what the index can answer
    return (table.c.surrogate_id == owner.id) & within_reach & (table.c.first_id <= last)


def _last_of(statement: sa.Select[Any, Any]) -> sa.Select[Any, Any]:
    return statement.order_by(table.c.last_id.desc()).limit(1)


def _block_rows(records: Records) -> int:
    row_bytes = sum(each[:1].nbytes for name, each in records.items() if not is_blank(name, each))
    return int(np.clip(_BLOCK_BYTES // max(row_bytes, 1), 1, _MOST_ROWS))


def _packed(block: Records) -> dict[str, object]:
    kept = block["is_test"][block["withdrawn_in"] == 0]
    cells: dict[str, object] = {"train": int((~kept).sum()), "test": int(kept.sum())}
    for name, values in block.items():
        if is_blank(name, values):
            cells[name] = None
        else:
            cells[name] = orjson.dumps(values.tolist()) if name == "label" else values.tobytes()
    return cells


def _unpacked(name: str, content: bytes) -> NDArray[Any]:
    if name == "label":
        return np.array(orjson.loads(content), object)
    return np.frombuffer(content, COLUMNS[name].dtype)
