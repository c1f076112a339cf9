"""Arrays and data frames in, arrays out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PlainSerializer, PlainValidator

from gpserve.errors import InvalidError
from gpserve.formats.tables.names import match_columns
from gpserve.schemas.rows import Matrix, as_matrix, quoted
from gpserve.schemas.suggestions import Suggestions


class Frame(Protocol):
    """A data frame of pandas, Polars or the like."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


# Rows in declared order; or, matched by name, a data frame, a dict of columns or a list of dicts.
Rows = ArrayLike | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def to_matrix(rows: Any, names: Sequence[str], field: str, *, gaps: bool = False) -> Matrix:
    """An array (n, len(names)). With `gaps`, None and NaN are allowed and give NaN."""
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        rows = {key: [_value(row, key, field) for row in rows] for key in rows[0]}
    elif hasattr(rows, "to_dict") and np.ndim(rows) == 1 and len(names) > 1:
        rows = rows.to_dict()  # one row of a data frame
    try:
        if hasattr(rows, "columns") or isinstance(rows, Mapping):
            keys = list(getattr(rows, "columns", rows))
            unnamed = keys == list(range(len(names)))  # as pandas labels a bare array
            found = match_columns(names if unnamed else list(map(str, keys)), names)
            rows = np.column_stack([np.asarray(rows[keys[j]], float) for j in found.values()])
        matrix = np.asarray(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidError(
            f"{field} must be rows of numbers, all of one length: {error}"
        ) from error
    if matrix.ndim < 2:
        matrix = matrix.reshape((-1, 1) if len(names) == 1 else (1, -1))
    if matrix.ndim > 2 or matrix.shape[1] != len(names) or not len(matrix):
        raise InvalidError(
            f"{field} has the shape {matrix.shape}. It needs at least one row, "
            f"and a column for each of {quoted(names)}."
        )
    if (np.isinf(matrix) if gaps else ~np.isfinite(matrix)).any():
        as_matrix(matrix.tolist(), names, field, gaps=gaps)  # raises, with the row and the column
    return np.ascontiguousarray(matrix)


def _value(row: Mapping[str, Any], key: str, field: str) -> Any:
    if key not in row:
        raise InvalidError(f"Some rows of {field} have a value for {key!r}, and some have none.")
    return row[key]


@dataclass(frozen=True)
class OutputPrediction:
    """One output at n points. What was not asked for is None."""

    mean: Matrix  # (n,)
    std: Matrix | None = None
    lower: Matrix | None = None
    upper: Matrix | None = None
    gradient: Matrix | None = None  # (n, inputs)
    covariance: Matrix | None = None  # (n, n)


@dataclass(frozen=True)
class Predictions:
    """`predictions["stress"].mean` is one output's mean, and `predictions.mean` that of each."""

    fit: int
    extrapolated: NDArray[np.bool_]  # (n,)
    outputs: dict[str, OutputPrediction]  # every output that was fitted, in declared order

    def __getitem__(self, output: str) -> OutputPrediction:
        return self.outputs[output]

    @property
    def mean(self) -> Matrix:
        """(n, outputs)."""
        return self._stacked("mean")

    @property
    def std(self) -> Matrix:
        """(n, outputs)."""
        return self._stacked("std")

    @property
    def lower(self) -> Matrix:
        """(n, outputs)."""
        return self._stacked("lower")

    @property
    def upper(self) -> Matrix:
        """(n, outputs)."""
        return self._stacked("upper")

    def arrays(self) -> dict[str, dict[str, Matrix]]:
        """The quantities that were asked for, by output."""
        return {
            name: {
                quantity: values for quantity, values in vars(output).items() if values is not None
            }
            for name, output in self.outputs.items()
        }

    def _stacked(self, quantity: str) -> Matrix:
        columns = [getattr(output, quantity) for output in self.outputs.values()]
        if columns[0] is None:
            raise ValueError(f"These predictions were made with mean_only, and have no {quantity}.")
        return np.column_stack(columns)

    @classmethod
    def joined(cls, answers: Sequence[Mapping[str, Any]]) -> "Predictions":
        """From the service's answers for consecutive parts of the points."""
        outputs = {
            name: OutputPrediction(
                **{q: np.concatenate([a["outputs"][name][q] for a in answers]) for q in quantities}
            )
            for name, quantities in answers[0]["outputs"].items()
        }
        extrapolated = np.concatenate([answer["extrapolated"] for answer in answers])
        return cls(answers[0]["fit"], extrapolated, outputs)


Array = Annotated[
    Matrix,
    PlainValidator(lambda values: np.array(values, dtype=np.float64)),
    PlainSerializer(lambda array: array.tolist()),
]


class SuggestedPoints(Suggestions):
    x: Array  # type: ignore[assignment]
    """(count, inputs)."""
