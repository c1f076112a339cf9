"""The runs in an archive: an array for each column that is not blank, and the values of fields."""

import io
from collections.abc import Iterator, Mapping
from typing import Annotated

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from gpserve.errors import InvalidError
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.batches import check_gradients
from gpserve.schemas.evaluations import Label, Split
from gpserve.schemas.points import check_points
from gpserve.schemas.rows import Batch, FieldValues, Matrix, unknown
from gpserve.schemas.surrogates import Definition
from gpserve.storage import npz
from gpserve.storage.records import (
    COLUMNS,
    FieldRow,
    Records,
    completed,
    fields_of,
    from_batch,
    has_any,
    is_blank,
    row_shape,
)

_LATEST_TIME = 1e10
# Counts the changes to the evaluations. There is room left for those still to come.
Revision = Annotated[int, Field(ge=0, le=MAX_INTEGER // 2)]
Time = Annotated[float, Field(ge=0, le=_LATEST_TIME)]  # seconds since 1970

_ARRAYS = {
    name: f"evaluations/{name}.npy" for name in COLUMNS if name not in ("label", "has_gradients")
}
_LABELS = "evaluations/labels.json"
_LABEL_LIST: TypeAdapter[list[str | None]] = TypeAdapter(
    Annotated[list[Label | None], Field(fail_fast=True)]
)


def from_batches(
    batches: Mapping[Split, Batch], definition: Definition, now: float
) -> tuple[Records, dict[str, FieldValues]]:
    """As a service would hold them, had each been sent in turn. They share no memory."""
    parts = []
    for revision, (split, batch) in enumerate(batches.items(), 1):
        stamps = {"added_in": revision, "created_at": now}
        history = {name: np.full(len(batch.x), value) for name, value in stamps.items()}
        parts.append(completed(from_batch(batch, split, definition) | history, definition))
    used = [name for name in COLUMNS if not all(is_blank(name, each[name]) for each in parts)]
    runs = {name: np.concatenate([each[name] for each in parts]) for name in used}

    def joined(values: list[FieldValues]) -> FieldValues:
        noise = [unknown(y.shape) if y_std is None else y_std for y, y_std in values]
        is_stated = any(each.y_std is not None for each in values)
        return FieldValues(
            np.vstack([y for y, _ in values]), np.vstack(noise) if is_stated else None
        )

    fields = [fields_of(batch, definition) for batch in batches.values()]
    whole = {name: joined([each[name] for each in fields]) for name in definition.field_names}
    return completed(runs, definition), whole


def field_rows(field: FieldValues, ids: NDArray[np.int64]) -> Iterator[FieldRow]:
    for place, row in enumerate(ids - 1):
        noise = None if field.y_std is None else field.y_std[row]
        yield place, field.y[row], None if noise is None or np.isnan(noise).all() else noise


def write_runs(runs: Records) -> Iterator[tuple[str, bytes]]:
    """The members, one at a time."""
    for name, member in _ARRAYS.items():
        if name == "x" or not is_blank(name, runs[name]):
            np.save(out := io.BytesIO(), np.ascontiguousarray(runs[name]), allow_pickle=False)
            yield member, out.getvalue()
    if not is_blank("label", runs["label"]):
        yield _LABELS, orjson.dumps(runs["label"].tolist())


def read_runs(members: Mapping[str, bytes]) -> Records:
    """The columns that are there, for `checked`. They are views of the members."""
    columns = {}
    for name, member in _ARRAYS.items():
        if member in members:
            try:
                columns[name] = npz.read_array(members[member])
            except ValueError as error:
                raise InvalidError(f"{member} cannot be read: {error}.") from error
            if columns[name].dtype != COLUMNS[name].dtype:
                raise InvalidError(f"{member} has not the dtype {COLUMNS[name].dtype}.")
    if "x" not in columns or columns["x"].ndim != 2:
        raise InvalidError(f"{_ARRAYS['x']} is missing, or is not a matrix.")
    if _LABELS in members:
        try:
            columns["label"] = np.array(_LABEL_LIST.validate_json(members[_LABELS]), object)
        except ValidationError as error:
            raise InvalidError(f"{_LABELS} is not a list of labels.") from error
    return columns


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


def checked(
    columns: Records, fields: Mapping[str, FieldValues], definition: Definition, revision: int
) -> Records:
    """With every column, unless they hold what uploads up to this revision could not store."""
    rows = len(columns["x"])
    for name, values in columns.items():
        if values.shape != (needed := (rows, *row_shape(name, definition))):
            raise InvalidError(f"Its {name} has the shape {values.shape}, and not {needed}.")
        if values.dtype == float and np.isinf(values).any():
            raise InvalidError(f"Its {name} holds infinity.")
    if "gradients" in columns:
        check_gradients(columns["gradients"], definition)
        columns = columns | {"has_gradients": has_any(columns["gradients"])}
    runs = completed(columns, definition)
    _check_history(runs, revision)
    if np.isnan(runs["x"]).any():
        raise InvalidError("Its x holds NaN.")
    check_points(runs["x"], definition)
    if not _within(runs["fidelity"], 0, definition.dearest):
        raise InvalidError("A row has a fidelity that is not declared.")
    if "y_std" in columns and not _is_noise(runs["y_std"], runs["has_y_std"]):
        raise InvalidError("A y_std is negative, or is that of a row that has none.")
    if fields.keys() != set(definition.field_names):
        raise InvalidError("It has not the values of each field.")
    for name, field in fields.items():
        means = runs["y"][:, definition.output_names.index(name)]
        if not _is_sound(field, (rows, definition.output(name).width), means, runs["has_y_std"]):
            raise InvalidError(f"The values of {name!r} do not agree with its rows.")
    return runs


def _check_history(runs: Records, revision: int) -> None:
    added_in = runs["added_in"]
    if not (_within(added_in, 1, revision) and _within(runs["withdrawn_in"], 0, revision)):
        raise InvalidError("Its rows are of other revisions than its manifest.")
    if (added_in[1:] < added_in[:-1]).any():
        raise InvalidError("Its rows are not in the order in which they were added.")
    if not _within(runs["restored_as"], 0, len(added_in)):
        raise InvalidError("A row is restored as one that is not there.")
    if not _within(runs["created_at"], 0, _LATEST_TIME):
        raise InvalidError("A row has no valid time.")


def _within(values: NDArray[np.number], lowest: float, highest: float) -> bool:
    return bool(((values >= lowest) & (values <= highest)).all())


def _is_noise(y_std: Matrix, is_stated: NDArray[np.bool_]) -> bool:
    return not (y_std < 0).any() and bool(np.isnan(y_std)[~is_stated].all())


def _is_sound(
    field: FieldValues, shape: tuple[int, int], means: Matrix, has_y_std: NDArray[np.bool_]
) -> bool:
    def is_whole(values: object) -> bool:
        return (
            isinstance(values, np.ndarray) and values.shape == shape and not np.isinf(values).any()
        )

    y, y_std = field
    if y_std is not None and not (is_whole(y_std) and _is_noise(y_std, has_y_std)):
        return False
    return is_whole(y) and bool((np.isnan(y) == np.isnan(means)[:, None]).all())
