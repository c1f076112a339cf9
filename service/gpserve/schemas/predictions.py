"""Predictions, and the benchmark simulator."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpserve.schemas.base import Answer, Request, Rows, examples


class PredictionOptions(Request):
    level: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """The probability that `lower` and `upper` enclose."""
    include_noise: bool = True
    """Whether `std` covers a new, noisy evaluation, or only the function behind it."""
    include: list[Literal["gradient", "covariance"]] = Field(default_factory=list, max_length=2)
    mean_only: bool = False
    """Leaves out `std`, `lower` and `upper`, which cost the most on a large model."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.mean_only and "covariance" in self.include:
            raise ValueError("mean_only contradicts the covariance in include; drop one of them")
        return self


class PredictionRequest(PredictionOptions):
    model_config = examples({"x": [[0.5, -1.0, 0.2]]})

    x: Rows
    """The points. Each is an array in declared order, or an object keyed by name."""


class OutputPrediction(Answer):
    mean: list[float]
    std: list[float] | None = None
    lower: list[float] | None = None
    upper: list[float] | None = None
    gradient: list[list[float]] | None = None
    """The gradient of the mean, one row a point."""
    covariance: list[list[float]] | None = None


class Predictions(Answer):
    fit: int
    extrapolated: list[bool]
    """For each point, whether it lies outside the training data."""
    outputs: dict[str, OutputPrediction]
    """Every output that was fitted."""


class BeamRequest(Request):
    model_config = examples({"x": [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0]]})

    x: Annotated[
        list[Annotated[list[float], Field(min_length=1, max_length=12, fail_fast=True)]],
        Field(min_length=1, fail_fast=True),
    ]
    """One row a beam: the standard normal coefficients of its 1 to 12 Karhunen-Loève terms."""


class BeamOutputs(Answer):
    tip_deflection: list[float]
    integrated_stress: list[float]
    max_curvature: list[float]


class BeamAnswer(Answer):
    outputs: BeamOutputs
