"""Answers as arrays."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from gpserve.schemas.rows import Matrix
from gpserve.schemas.suggestions import Suggestions


@dataclass(frozen=True)
class OutputPrediction:
    """One output at n points. What was not asked for is None."""

    mean: Matrix  # (n,), or of a field (n, size)
    std: Matrix | None = None
    lower: Matrix | None = None
    upper: Matrix | None = None
    gradient: Matrix | None = None  # the shape of the mean, and then the inputs
    covariance: Matrix | None = None  # (n, n)


@dataclass(frozen=True)
class Predictions:
    """`predictions["stress"].mean` is one output's mean, and `predictions.mean` that of each."""

    fit: int
    extrapolated: NDArray[np.bool_]  # (n,)
    outputs: dict[str, OutputPrediction]  # those asked for, or all that were fitted, in order

    def __getitem__(self, output: str) -> OutputPrediction:
        return self.outputs[output]

    @property
    def mean(self) -> Matrix:
        """(n, outputs), where a field's values follow each other in its place."""
        return self._stacked("mean")

    @property
    def std(self) -> Matrix:
        """As `mean`."""
        return self._stacked("std")

    @property
    def lower(self) -> Matrix:
        """As `mean`."""
        return self._stacked("lower")

    @property
    def upper(self) -> Matrix:
        """As `mean`."""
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


def read_members(content: bytes) -> dict[str, NDArray[Any]]:
    """The arrays of an answer that is a .npz file, by their paths, which `numpy.load` may alter."""
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {
            member.orig_filename.removesuffix(".npy"): np.lib.format.read_array(file.open(member))
            for member in file.infolist()
        }


def _as_points(rows: list[list[Any]]) -> NDArray[Any]:
    has_levels = any(isinstance(cell, str) for row in rows[:1] for cell in row)
    return np.array(rows, object if has_levels else np.float64)


Points = Annotated[
    NDArray[Any], PlainValidator(_as_points), PlainSerializer(lambda array: array.tolist())
]


class SuggestedPoints(Suggestions):
    x: Points  # type: ignore[assignment]
    """(count, inputs). If an input is categorical, an array of objects with its levels' texts."""
