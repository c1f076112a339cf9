"""Predictions, and the benchmark simulator."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpserve.schemas.base import Answer, Request, Rows, examples

Values = list[float] | list[list[float]]


class PredictionOptions(Request):
    level: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """The probability that `lower` and `upper` enclose."""
    include_noise: bool = True
    """Whether `std` covers a new, noisy evaluation, or only the function behind it."""
    include: list[Literal["gradient", "covariance"]] = Field(default_factory=list, max_length=2)
    mean_only: bool = False
    """Leaves out `std`, `lower` and `upper`, which cost the most on a large model."""
    outputs: Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    """The outputs to predict. By default all."""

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
    """One item for each point. For a field, each item is a list with one for each value."""

    mean: Values
    std: Values | None = None
    lower: Values | None = None
    upper: Values | None = None
    gradient: list[list[float]] | list[list[list[float]]] | None = None
    """The gradient of the mean, whose last axis is that of the inputs."""
    covariance: list[list[float]] | None = None


class Predictions(Answer):
    fit: int
    extrapolated: list[bool]
    """For each point, whether it lies outside the training data."""
    outputs: dict[str, OutputPrediction]
    """Those that were asked for, or every output that was fitted."""
