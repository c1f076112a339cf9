"""Copy all that belongs to a surrogate out of the tables, and into them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.schemas.rows import FieldValues
from gpserve.storage import blocks, field_values
from gpserve.storage.fits import load_model, model_bytes, save_model
from gpserve.storage.records import COLUMNS, Records
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE, fits

Record = dict[str, Any]
Numbers = Sequence[int] | None  # of fits; None stands for all that have ended


def read_runs(connection: sa.Connection, surrogate: StoredSurrogate) -> Records:
    """Every row of both splits, withdrawn or not."""
    ids = np.arange(1, blocks.last_id(connection, surrogate) + 1)
    return blocks.read(connection, surrogate, COLUMNS, ids)


def read_field(connection: sa.Connection, surrogate: StoredSurrogate, output: str) -> FieldValues:
    """Its values in every row, with the noise that the rows do not hold themselves."""
    rows = blocks.last_id(connection, surrogate)
    y, y_std = np.full((rows, surrogate.definition.output(output).width), np.nan), None
    for row, values, noise in field_values.read(connection, surrogate, output, range(1, rows + 1)):
        y[row] = values
        if noise is not None:
            y_std = np.full(y.shape, np.nan) if y_std is None else y_std
            y_std[row] = noise
    return FieldValues(y, y_std)


def _ended(surrogate: StoredSurrogate, numbers: Numbers) -> sa.ColumnElement[bool]:
    ended = (fits.c.surrogate_id == surrogate.id) & fits.c.state.not_in(ACTIVE)
    return ended if numbers is None else ended & fits.c.number.in_(numbers)


def read_fits(
    connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers, fields: Iterable[str]
) -> list[Record]:
    statement = sa.select(*(fits.c[field] for field in fields)).where(_ended(surrogate, numbers))
    return [dict(row) for row in connection.execute(statement.order_by(fits.c.number)).mappings()]


def _with_models(
    connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers
) -> dict[int, int]:
    """The id of each fit that has models, by its number."""
    statement = sa.select(fits.c.number, fits.c.id).filter_by(state="succeeded")
    found = connection.execute(statement.where(_ended(surrogate, numbers)).order_by(fits.c.number))
    return {row.number: row.id for row in found}


def least_bytes(connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers) -> int:
    """A lower bound on the size of the rows and the models, found without reading them."""
    of_models = model_bytes(connection, list(_with_models(connection, surrogate, numbers).values()))
    in_fields = sum(each.size or 0 for each in surrogate.definition.outputs)
    of_fields = 8 * in_fields * blocks.last_id(connection, surrogate)
    return blocks.dense_bytes(connection, surrogate) + of_fields + of_models


def read_models(
    connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers
) -> dict[int, bytes]:
    found = _with_models(connection, surrogate, numbers)
    return {number: load_model(connection, fit_id) for number, fit_id in found.items()}


def insert_fits(
    connection: sa.Connection,
    surrogate: StoredSurrogate,
    ended: Sequence[Record],
    contents: Mapping[int, bytes],
) -> None:
    for fit in ended:
        statement = sa.insert(fits).values(surrogate_id=surrogate.id, **fit).returning(fits.c.id)
        fit_id = connection.execute(statement).scalar_one()
        if fit["number"] in contents:
            save_model(connection, fit_id, contents[fit["number"]])
