"""The runs in an archive: rows of JSON as they are stored, and the values of fields as arrays."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field

from gpserve.errors import InvalidError
from gpserve.schemas.base import IF_SET, MAX_INTEGER, Number, Request
from gpserve.schemas.batches import check_gradients, read_gradients
from gpserve.schemas.evaluations import Label, Split
from gpserve.schemas.points import check_points
from gpserve.schemas.rows import FieldValues, Matrix, as_matrix
from gpserve.schemas.surrogates import Definition
from gpserve.storage import npz

# Counts the changes to the evaluations. There is room left for those still to come.
Revision = Annotated[int, Field(ge=0, le=MAX_INTEGER // 2)]
Time = Annotated[float, Field(ge=0, le=1e10)]  # seconds since 1970


class ArchivedRun(Request):
    """It belongs to each revision from `added_in` up to, but not including, `withdrawn_in`."""

    id: Number
    split: Split
    added_in: Revision
    withdrawn_in: Revision | None
    restored_as: Number | None = None
    x: list[Any]  # with the index of a level
    y: list[Any]  # with the mean of a field
    y_std: list[Any] | None
    fidelity: Annotated[int | None, IF_SET] = None  # its index
    gradients: Annotated[Annotated[list[list[Any]], Field(fail_fast=True)] | None, IF_SET] = None
    label: Label | None
    created_at: Time


def write_fields(fields: Mapping[str, FieldValues]) -> bytes:
    return npz.write(
        {"outputs": [{"name": name, **each._asdict()} for name, each in fields.items()]}
    )


def read_fields(content: bytes) -> dict[str, FieldValues]:
    try:
        with npz.reporting_damage():
            file = npz.Reader(content)
            found = file.with_arrays(orjson.loads(file.text))["outputs"]
            return {each["name"]: FieldValues(each["y"], each["y_std"]) for each in found}
    except InvalidError as error:
        raise InvalidError("The values of its fields cannot be read.") from error


def check_runs(
    runs: list[ArchivedRun], fields: Mapping[str, FieldValues], definition: Definition
) -> None:
    """Refuse whatever an upload could not have stored."""
    levels = range(len(definition.fidelities)) if definition.fidelities else [None]
    if not all(run.fidelity in levels for run in runs):
        raise InvalidError("A row has a fidelity that is not declared.")
    if fields.keys() != set(definition.field_names):
        raise InvalidError("It has not the values of each field.")
    if not runs:
        return
    inputs, outputs = definition.input_names, definition.output_names
    x = as_matrix([run.x for run in runs], inputs, "x")
    y = as_matrix([run.y for run in runs], outputs, "y", gaps=True)
    y_std = as_matrix([run.y_std for run in runs], outputs, "y_std", gaps=True)
    given = [run.gradients for run in runs if run.gradients is not None]
    if any(list(map(len, each)) != [len(inputs)] * len(outputs) for each in given):
        raise InvalidError("A row has not one derivative for each output and input.")
    check_points(x, definition)
    check_gradients(read_gradients(given, definition), definition)
    if (y_std < 0).any():
        raise InvalidError("A y_std is negative.")
    without_noise = [row for row, run in enumerate(runs) if run.y_std is None]
    for name, field in fields.items():
        shape = (len(runs), definition.output(name).width)
        if not _is_sound(field, shape, y[:, outputs.index(name)], without_noise):
            raise InvalidError(f"The values of {name!r} do not agree with its rows.")


def _is_sound(
    field: FieldValues, shape: tuple[int, int], means: Matrix, without_noise: list[int]
) -> bool:
    def is_whole(values: object) -> bool:
        return (
            isinstance(values, np.ndarray) and values.shape == shape and not np.isinf(values).any()
        )

    y, y_std = field
    if y_std is not None and not (
        is_whole(y_std) and not (y_std < 0).any() and np.isnan(y_std[without_noise]).all()
    ):
        return False
    return is_whole(y) and bool((np.isnan(y) == np.isnan(means)[:, None]).all())
