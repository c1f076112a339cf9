"""The stored form of a definition, its outline, in which a digest stands for any coordinates.

Nearly every request reads a definition, and a field's coordinates can take megabytes. So they are
stored apart, and read once by each process.
"""

import hashlib
from typing import Any

import orjson
import sqlalchemy as sa

from gpserve.schemas.surrogates import Definition, Output
from gpserve.storage.database import upsert
from gpserve.storage.tables import coordinates as table

Outline = dict[str, Any]
Axes = dict[str, list[float]]

_MOST_KEPT_NUMBERS = 4_000_000
_kept: dict[str, Axes] = {}  # by digest, so it holds for any surrogate in any database


def outline_of(definition: Definition) -> Outline:
    outline = definition.model_dump()
    for output in outline["outputs"]:
        if "coordinates" in output:
            output["coordinates"] = _digest(output["coordinates"])
    return outline


def save_coordinates(connection: sa.Connection, surrogate_id: int, definition: Definition) -> None:
    statement = upsert(connection, table).on_conflict_do_nothing()
    for axes in filter(None, (each.coordinates for each in definition.outputs)):
        row = {"surrogate_id": surrogate_id, "digest": _digest(axes), "axes": axes}
        connection.execute(statement, row)


def read(connection: sa.Connection, surrogate_id: int, outline: Outline) -> Definition:
    def whole(output: dict[str, Any]) -> Output | dict[str, Any]:
        if "coordinates" not in output:
            return output
        axes = _axes(connection, surrogate_id, output["coordinates"])
        return _bare(output).model_copy(update={"coordinates": axes})  # checked when stored

    return Definition.model_validate(outline | {"outputs": list(map(whole, outline["outputs"]))})


def read_without_coordinates(outline: Outline) -> Definition:
    return Definition.model_validate(outline | {"outputs": list(map(_bare, outline["outputs"]))})


def _bare(output: dict[str, Any]) -> Output:
    return Output.model_validate(output | {"coordinates": None})


def _digest(axes: Axes) -> str:
    return hashlib.sha256(orjson.dumps(axes)).hexdigest()


def _axes(connection: sa.Connection, surrogate_id: int, digest: str) -> Axes:
    if (axes := _kept.get(digest)) is None:
        statement = sa.select(table.c.axes).filter_by(surrogate_id=surrogate_id, digest=digest)
        axes = connection.execute(statement).scalar_one()
        numbers = sum(len(axis) for each in list(_kept.values()) for axis in each.values())
        if numbers > _MOST_KEPT_NUMBERS:
            _kept.clear()
        _kept[digest] = axes
    return axes
