"""Copy all that belongs to a surrogate out of the tables, and into them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from gpserve.schemas.rows import FieldValues
from gpserve.storage import field_values
from gpserve.storage.evaluations import last_id
from gpserve.storage.fits import save_model
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.storage.tables import ACTIVE, evaluations, fits, models

Record = dict[str, Any]
Numbers = Sequence[int] | None  # of fits; None stands for all that have ended

_BLOCK_ROWS = 2_000
_LEAST_BYTES_PER_RUN = 100  # in JSON, beside its values


def read_runs(
    connection: sa.Connection, surrogate: StoredSurrogate, fields: Iterable[str]
) -> list[Record]:
    """Every row of both splits, withdrawn or not."""
    statement = sa.select(*(evaluations.c[field] for field in fields))
    owned = statement.where(evaluations.c.surrogate_id == surrogate.id).order_by(evaluations.c.id)
    return [dict(row) for row in connection.execute(owned).mappings()]


def read_field(
    connection: sa.Connection, surrogate: StoredSurrogate, output: str, rows: int
) -> FieldValues:
    """Its values in every row, with the noise that the rows do not hold themselves."""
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


def least_bytes(connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers) -> int:
    """A lower bound on the size of the rows and the models, found without reading them."""
    values = (evaluations.c[field] for field in ("x", "y", "y_std", "gradients", "label"))
    sizes = (sa.func.sum(sa.func.length(sa.cast(column, sa.Text))) for column in values)
    of_runs = sa.select(sa.func.count() * _LEAST_BYTES_PER_RUN, *sizes)
    of_runs = of_runs.where(evaluations.c.surrogate_id == surrogate.id)
    of_models = sa.select(sa.func.sum(sa.func.length(models.c.content)))
    of_models = of_models.select_from(models.join(fits)).where(_ended(surrogate, numbers))
    in_fields = sum(each.size or 0 for each in surrogate.definition.outputs)
    of_fields = 8 * in_fields * last_id(connection, surrogate)
    found = (*connection.execute(of_runs).one(), connection.scalar(of_models), of_fields)
    return sum(int(size or 0) for size in found)


def read_models(
    connection: sa.Connection, surrogate: StoredSurrogate, numbers: Numbers
) -> dict[int, bytes]:
    statement = sa.select(fits.c.number, models.c.content).select_from(models.join(fits))
    found = connection.execute(statement.where(_ended(surrogate, numbers)).order_by(fits.c.number))
    return {row.number: row.content for row in found}


def insert_runs(
    connection: sa.Connection, surrogate: StoredSurrogate, runs: Iterable[Record]
) -> None:
    statement, rest = sa.insert(evaluations).values(surrogate_id=surrogate.id), iter(runs)
    while block := list(islice(rest, _BLOCK_ROWS)):
        connection.execute(statement, block)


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
