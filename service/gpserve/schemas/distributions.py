"""The distribution of an input. Every parameter describes the variable itself, in its units."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gpserve.schemas.base import IF_SET, Request

_FEW = Field(min_length=1, max_length=200, fail_fast=True)
_Shift = Annotated[float, Field(exclude_if=lambda shift: shift == 0)]


def _require_width(lower: float, upper: float) -> None:
    if not 0 < upper - lower < float("inf"):
        raise ValueError(f"lower ({lower}) must be below upper ({upper}), by a finite amount")


class _Bounded(Request):
    lower: float
    upper: float

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        _require_width(self.lower, self.upper)
        return self


class Normal(Request):
    type: Literal["normal"]
    mean: float
    std: PositiveFloat


class Uniform(_Bounded):
    type: Literal["uniform"]


class Lognormal(Request):
    """`mean` and `std` are those of the variable, not of its logarithm."""

    type: Literal["lognormal"]
    mean: float
    std: PositiveFloat
    shift: _Shift = 0.0
    """The value that it stays above. `mean` includes it."""

    @model_validator(mode="after")
    def _mean_is_above_shift(self) -> Self:
        if self.mean <= self.shift:
            raise ValueError(f"mean ({self.mean}) must be greater than the shift ({self.shift:g})")
        return self


class Loguniform(_Bounded):
    type: Literal["loguniform"]
    lower: PositiveFloat
    upper: PositiveFloat


class Triangular(_Bounded):
    type: Literal["triangular"]
    mode: float

    @model_validator(mode="after")
    def _mode_is_inside(self) -> Self:
        if not self.lower <= self.mode <= self.upper:
            raise ValueError(f"mode ({self.mode}) must lie between lower and upper")
        return self


class TruncatedNormal(Request):
    """A normal distribution of this `mean` and `std`, then cut at `lower`, `upper` or both."""

    type: Literal["truncated_normal"]
    mean: float
    std: PositiveFloat
    lower: Annotated[float | None, IF_SET] = None
    upper: Annotated[float | None, IF_SET] = None

    @model_validator(mode="after")
    def _is_cut(self) -> Self:
        if self.lower is None and self.upper is None:
            raise ValueError("a truncated normal needs lower, upper or both")
        if self.lower is not None and self.upper is not None:
            _require_width(self.lower, self.upper)
        return self


class Gumbel(Request):
    """The distribution of largest values, by its own `mean` and `std`."""

    type: Literal["gumbel"]
    mean: float
    std: PositiveFloat


class Weibull(Request):
    type: Literal["weibull"]
    shape: PositiveFloat
    scale: PositiveFloat
    shift: _Shift = 0.0
    """The value that it stays above."""


class Beta(_Bounded):
    type: Literal["beta"]
    alpha: PositiveFloat
    beta: PositiveFloat
    lower: float = 0.0
    upper: float = 1.0


class Discrete(Request):
    """Only these values, or these levels of a categorical input."""

    type: Literal["discrete"]
    values: Annotated[list[float], _FEW] | Annotated[list[str], _FEW]
    weights: Annotated[list[NonNegativeFloat], _FEW] | None = None
    """In proportion to the values' probabilities, which are otherwise equal."""

    @model_validator(mode="after")
    def _weights_suit_values(self) -> Self:
        if len(set(self.values)) < len(self.values):
            raise ValueError("values must differ from each other")
        if self.weights is not None and len(self.weights) != len(self.values):
            raise ValueError(f"there are {len(self.values)} values, and each needs one weight")
        if self.weights and not any(self.weights):
            raise ValueError("some weight must be above 0")
        return self


class Constant(Request):
    """Always this value, or this level of a categorical input."""

    type: Literal["constant"]
    value: float | str

    @property
    def values(self) -> list[float | str]:
        return [self.value]


Distribution = Annotated[
    Normal
    | Uniform
    | Lognormal
    | Loguniform
    | Triangular
    | TruncatedNormal
    | Gumbel
    | Weibull
    | Beta
    | Discrete
    | Constant,
    Field(discriminator="type"),
]
