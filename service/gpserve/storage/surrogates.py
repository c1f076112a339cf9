"""Queries on surrogates."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.errors import NotFoundError
from gpserve.schemas.surrogates import (
    NAME_PATTERN,
    Definition,
    EvaluationCounts,
    SplitCounts,
    Surrogate,
)
from gpserve.storage import blocks, definitions
from gpserve.storage.database import now, upsert
from gpserve.storage.tables import DELETED, evaluation_blocks, fits, surrogates


@dataclass(frozen=True)
class StoredSurrogate:
    id: int
    definition: Definition
    default_fit: int | None
    revision: int
    outline: definitions.Outline

    @property
    def name(self) -> str:
        return self.definition.name


def insert(connection: sa.Connection, definition: Definition) -> bool:
    """Store a new surrogate. False means that its name is taken."""
    outline = definitions.outline_of(definition)
    statement = (
        upsert(connection, surrogates)
        .values(name=definition.name, definition=outline, created_at=now())
        .on_conflict_do_nothing()
        .returning(surrogates.c.id)
    )
    if (surrogate_id := connection.scalar(statement)) is not None:
        definitions.save_coordinates(connection, surrogate_id, definition)
    return surrogate_id is not None


def redefine(connection: sa.Connection, surrogate_id: int, definition: Definition) -> None:
    definitions.save_coordinates(connection, surrogate_id, definition)
    update(connection, surrogate_id, definition=definitions.outline_of(definition))


_BY_NAME = sa.select(surrogates).where(surrogates.c.name == sa.bindparam("name"))
_BY_NAME_LOCKED = _BY_NAME.with_for_update()


def get(connection: sa.Connection, name: str, *, lock: bool = False) -> StoredSurrogate:
    """With `lock`, other writers to this surrogate wait until the transaction ends."""
    row = None
    if re.fullmatch(NAME_PATTERN, name):
        row = connection.execute(_BY_NAME_LOCKED if lock else _BY_NAME, {"name": name}).first()
    if row is None:
        raise NotFoundError(f"There is no surrogate named {name[:100]!r}.")
    return _stored(connection, row)


def get_by_id(connection: sa.Connection, surrogate_id: int) -> StoredSurrogate:
    statement = sa.select(surrogates).where(surrogates.c.id == surrogate_id)
    return _stored(connection, connection.execute(statement).one())


def _stored(connection: sa.Connection, row: sa.Row[Any]) -> StoredSurrogate:
    definition = definitions.read(connection, row.id, row.definition)
    return StoredSurrogate(row.id, definition, row.default_fit, row.revision, row.definition)


def update(connection: sa.Connection, surrogate_id: int, **values: Any) -> None:
    connection.execute(sa.update(surrogates).where(surrogates.c.id == surrogate_id).values(values))


def delete(connection: sa.Connection, surrogate_id: int) -> None:
    """Delete a surrogate and, through the foreign keys, all that belongs to it."""
    connection.execute(sa.delete(surrogates).where(surrogates.c.id == surrogate_id))


def _rows_in(split: str) -> sa.Label[int]:
    total = sa.func.coalesce(sa.func.sum(evaluation_blocks.c[split]), 0)
    return sa.select(total).where(evaluation_blocks.c.surrogate_id == surrogates.c.id).label(split)


# The fit of a surrogate that is served, unless one is pinned.
LIVE_FIT = (
    sa.select(fits.c.number)
    .where(fits.c.state == "succeeded")
    .order_by(fits.c.held_back, fits.c.number.desc())
    .limit(1)
)
_LATEST_FIT = sa.select(sa.func.max(fits.c.number)).where(fits.c.state != DELETED)
_OWNED = fits.c.surrogate_id == surrogates.c.id
_OVERVIEW = sa.select(
    surrogates,
    _rows_in("train"),
    _rows_in("test"),
    _LATEST_FIT.where(_OWNED).label("latest_fit"),
    LIVE_FIT.where(_OWNED).label("live_fit"),
)


def describe(connection: sa.Connection, surrogate_id: int) -> Surrogate:
    row = connection.execute(_OVERVIEW.where(surrogates.c.id == surrogate_id)).one()
    return _described(connection, row, definitions.read(connection, row.id, row.definition))


def describe_all(connection: sa.Connection) -> list[Surrogate]:
    """Without coordinates, and in order of name. Sorted here, as databases' collations differ."""
    found = [
        _described(connection, row, definitions.read_without_coordinates(row.definition))
        for row in connection.execute(_OVERVIEW).all()
    ]
    return sorted(found, key=lambda each: each.name.lower())


def _described(connection: sa.Connection, row: sa.Row[Any], definition: Definition) -> Surrogate:
    stored = StoredSurrogate(row.id, definition, row.default_fit, row.revision, row.definition)
    by_fidelity = _count_by_fidelity(connection, stored) if definition.fidelities else None
    return Surrogate(
        **{field: getattr(definition, field) for field in Definition.model_fields},
        evaluations=EvaluationCounts(train=row.train, test=row.test, by_fidelity=by_fidelity),
        default_fit=row.default_fit,
        served_fit=row.default_fit or row.live_fit,
        latest_fit=row.latest_fit,
        created_at=row.created_at,
    )


def _count_by_fidelity(connection: sa.Connection, owner: StoredSurrogate) -> dict[str, SplitCounts]:
    rows = blocks.read_all(connection, owner, ("is_test", "fidelity", "withdrawn_in"))
    kept, counts = rows["withdrawn_in"] == 0, {}
    for index, name in enumerate(owner.definition.fidelities or ()):
        own = kept & (rows["fidelity"] == index)
        test = int(np.count_nonzero(own & rows["is_test"]))
        counts[name] = SplitCounts(train=int(np.count_nonzero(own)) - test, test=test)
    return counts
