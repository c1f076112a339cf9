"""All that is on record of some runs, as one array for each column. It needs no database.

Most columns are blank in most surrogates. Such a column takes no room in a table, in an archive or
in memory, where it is one value that is broadcast.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpserve.schemas.surrogates import Definition

Records = dict[str, NDArray[Any]]  # by column; the first axis of each is that of the runs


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
