"""Sample paths."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from gpserve.schemas.base import Answer, Number, Request, Rows, Seed, examples
from gpserve.schemas.fits import Kernel
from gpserve.schemas.variables import Names


class SampleRequest(Request):
    model_config = examples({"x": [[-1.0, 0.0, 0.0], [0.0, 0.0, 0.0], [1.0, 0.0, 0.0]], "count": 2})

    x: Rows
    """The points at which each path is given."""
    count: Number
    source: Literal["posterior", "prior"] = "posterior"
    outputs: Names | None = None
    """By default, all. An output's paths are the same whichever others are drawn."""
    seed: Seed = 0
    """The same seed gives the same paths."""
    kernel: Kernel | None = None
    """With `length_scales`, a prior of mean 0 in place of the fit's. It needs no fit."""
    length_scales: Annotated[list[PositiveFloat], Field(min_length=1, fail_fast=True)] | None = None
    variance: PositiveFloat | None = None
    """The variance of that prior; by default 1."""

    @model_validator(mode="after")
    def _prior_is_whole(self) -> Self:
        if self.kernel is None and self.length_scales is None and self.variance is None:
            return self
        if self.kernel is None or self.length_scales is None:
            raise ValueError("a prior of your own needs both kernel and length_scales")
        if self.source != "prior":
            raise ValueError('kernel and length_scales describe a prior: add "source": "prior"')
        return self


class Samples(Answer):
    fit: int | None
    """null for a prior that the request describes."""
    outputs: dict[str, list[list[float]] | list[list[list[float]]]]
    """For each output [paths][points], and for a field [paths][points][size]. Free of noise."""
