"""All that is on record of some runs, as one array for each column. It needs no database.

Most columns are blank in most surrogates. Such a column takes no room in a table, in an archive or
in memory, where it is one value that is broadcast.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpserve.schemas.evaluations import Split
from gpserve.schemas.rows import Batch, Dataset, FieldValues, Matrix, unknown
from gpserve.schemas.surrogates import Definition, spans

Records = dict[str, NDArray[Any]]  # by column; the first axis of each is that of the runs
# A place among some runs, and that run's y and y_std (size,) where its record does not hold them.
FieldRow = tuple[int, Matrix | None, Matrix | None]


class Column(NamedTuple):
    dtype: str
    blank: object


COLUMNS = {
    "is_test": Column("|b1", False),
    "fidelity": Column("<i4", 0),  # its index
    # A run belongs to every revision from `added_in` up to, but not including, `withdrawn_in`; so
    # one number, a fit's `revision`, says which runs that fit saw. `added_in` never falls.
    "added_in": Column("<i4", 0),
    "withdrawn_in": Column("<i4", 0),
    "restored_as": Column("<i4", 0),  # the id of the copy that took a withdrawn run's place
    "created_at": Column("<f8", 0),
    "x": Column("<f8", np.nan),  # with the index of a level
    "y": Column("<f8", np.nan),  # one number for each output; see `field_values`
    "has_y_std": Column("|b1", False),
    "y_std": Column("<f8", np.nan),
    "has_gradients": Column("|b1", False),
    "gradients": Column("<f8", np.nan),
    "label": Column("O", None),
}


def row_shape(name: str, definition: Definition) -> tuple[int, ...]:
    inputs, outputs = len(definition.inputs), len(definition.outputs)
    shapes = {"x": (inputs,), "y": (outputs,), "y_std": (outputs,), "gradients": (outputs, inputs)}
    return shapes.get(name, ())


def blank(name: str, rows: int, definition: Definition) -> NDArray[Any]:
    """Read-only."""
    dtype, value = COLUMNS[name]
    return np.broadcast_to(np.array(value, dtype), (rows, *row_shape(name, definition)))


def is_blank(name: str, values: NDArray[Any]) -> bool:
    value = COLUMNS[name].blank
    values = values if values.strides[0] else values[:1]
    return bool((values == value if value == value else np.isnan(values)).all())


def completed(given: Records, definition: Definition) -> Records:
    """With every column, each of its own type."""
    rows = len(given["x"])
    return {
        name: np.asarray(given[name], dtype) if name in given else blank(name, rows, definition)
        for name, (dtype, _) in COLUMNS.items()
    }


def has_any(gradients: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which runs (n,) have a derivative."""
    return np.asarray(~np.isnan(gradients).all(axis=(1, 2)))


def from_batch(batch: Batch, split: Split, definition: Definition) -> Records:
    """The columns that new runs fill, but for those of their history."""
    rows = len(batch.x)
    given: Records = {
        "is_test": np.full(rows, split == "test"),
        "x": batch.x,
        "y": _one_number_each(batch.y, definition, _means),
    }
    if batch.y_std is not None:
        y_std = _one_number_each(batch.y_std, definition, _common_noise)
        given |= {"y_std": y_std, "has_y_std": np.full(rows, True)}
    if batch.gradients is not None:
        given |= {"gradients": batch.gradients, "has_gradients": has_any(batch.gradients)}
    if batch.fidelity is not None:
        given["fidelity"] = batch.fidelity
    if batch.labels is not None:
        given["label"] = np.array(batch.labels, object)
    return given


def fields_of(batch: Batch, definition: Definition) -> dict[str, FieldValues]:
    y, y_std, columns = batch.y, batch.y_std, definition.columns
    return {
        name: FieldValues(y[:, columns[name]], None if y_std is None else y_std[:, columns[name]])
        for name in definition.field_names
    }


def to_dataset(
    ids: NDArray[np.int64],
    found: Records,
    fields: Mapping[str, Iterable[FieldRow]],
    definition: Definition,
) -> Dataset:
    """Any field that is not among `fields` has only its mean."""
    widths = {each.name: each.width if each.name in fields else 1 for each in definition.outputs}
    columns, repeats = spans(widths), list(widths.values())

    y = np.repeat(found["y"], repeats, axis=1)
    y_std = unknown(y.shape)
    if not is_blank("y_std", found["y_std"]):
        y_std = np.repeat(found["y_std"], repeats, axis=1)
    for name, rows in fields.items():
        for row, values, noise in rows:
            y[row, columns[name]] = values
            if noise is not None:
                y_std = y_std if y_std.flags.writeable else y_std.copy()
                y_std[row, columns[name]] = noise
    return Dataset(
        ids=ids,
        x=found["x"],
        y=y,
        y_std=y_std,
        labels=found["label"].tolist(),
        fidelity=found["fidelity"].astype(np.intp) if definition.fidelities else None,
        gradients=None if is_blank("gradients", found["gradients"]) else found["gradients"],
        columns=None if columns == definition.columns else columns,
    )


def _one_number_each(
    values: Matrix, definition: Definition, summarise: Callable[[Matrix], Matrix]
) -> Matrix:
    """(n, outputs), from flat values."""
    cells = values[:, [columns.start for columns in definition.columns.values()]]
    for k, output in enumerate(definition.outputs):
        if output.is_field:
            cells[:, k] = summarise(values[:, definition.columns[output.name]])
    return cells


def _means(y: Matrix) -> Matrix:
    """(n,), from fields (n, size). Dividing first keeps the sum from overflowing."""
    return np.array([np.sum(row / len(row)) for row in y])


def _common_noise(y_std: Matrix) -> Matrix:
    """(n,): the one number that each row (n, size) holds throughout, or else NaN."""
    return np.where((y_std == y_std[:, :1]).all(axis=1), y_std[:, 0], np.nan)
