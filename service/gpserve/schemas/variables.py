"""The inputs and the outputs of a surrogate."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from gpserve.schemas.base import IF_SET, Number, Request, require_distinct
from gpserve.schemas.distributions import Distribution

LONGEST_UNIT = 64
MOST_AXES = 4


def _visible(name: str) -> str:
    if not name.strip():
        raise ValueError("a name cannot be blank")
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", name):
        raise ValueError("a name cannot hold control characters")
    return name


def _distinct(names: list[str]) -> list[str]:
    require_distinct(names)
    return names


VariableName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_visible)]
Names = Annotated[
    list[VariableName], Field(min_length=1, fail_fast=True), AfterValidator(_distinct)
]
Unit = Annotated[str, Field(max_length=LONGEST_UNIT)]
Bound = Annotated[float | None, IF_SET]
InputKind = Literal["continuous", "integer", "categorical"]
Axis = Annotated[list[float], Field(min_length=1, fail_fast=True)]
Coordinates = Annotated[dict[VariableName, Axis], Field(min_length=1, max_length=MOST_AXES)]


class _InputFields(Request):
    name: VariableName
    unit: Unit | None = None
    distribution: Distribution | None = None
    """Without one, the input is taken as uniform over the range of its data, or its levels."""
    type: Annotated[InputKind, Field(exclude_if=lambda kind: kind == "continuous")] = "continuous"
    levels: Annotated[Names | None, IF_SET] = None
    """The values of a categorical input. In requests and answers, its cell is a level's text."""
    period: Annotated[PositiveFloat | None, IF_SET] = None
    """The input wraps round, as an angle does: x and x + period are the same."""


class Input(_InputFields):
    @model_validator(mode="before")
    @classmethod
    def _levels_tell_the_type(cls, data: Any) -> Any:
        has_levels = isinstance(data, dict) and data.get("levels") is not None
        return {"type": "categorical", **data} if has_levels else data

    @model_validator(mode="after")
    def _suits_its_type(self) -> Self:
        if self.type == "categorical" and self.levels is None:
            raise ValueError(f"{self.name!r} is categorical, so it needs levels")
        if self.type != "categorical" and self.levels is not None:
            raise ValueError(f"{self.name!r} is {self.type}; only a categorical input has levels")
        if self.type != "continuous" and self.period is not None:
            raise ValueError(f"{self.name!r} is {self.type}; only a continuous input has a period")
        if fault := self._fault_in_distribution():
            raise ValueError(f"{self.name!r} is {self.type}, so its distribution must {fault}")
        return self

    def _fault_in_distribution(self) -> str | None:
        given = self.distribution
        if given is None:
            return None
        if given.type == "discrete" or given.type == "constant":
            wrong = next((each for each in given.values if not self._can_be(each)), None)
            return None if wrong is None else f"not hold {wrong!r:.200}, which it cannot be"
        if self.type == "categorical":
            return "be discrete, with levels as its values, or constant"
        # Any other distribution of an integer is rounded.
        is_empty = given.type == "uniform" and math.ceil(given.lower) > given.upper
        return "hold an integer" if self.type == "integer" and is_empty else None

    def _can_be(self, value: str | float) -> bool:
        if self.levels is not None:
            return value in self.levels
        return not isinstance(value, str) and (self.type != "integer" or value % 1 == 0)


class _OutputFields(Request):
    name: VariableName
    unit: Unit | None = None
    lower: Bound = None
    """A bound that the output cannot pass, and may sit on. It holds in fits from then on."""
    upper: Bound = None
    size: Annotated[Number | None, IF_SET] = None
    """Makes it a field, a curve or a map: its cell of `y` is a list of this many values."""
    coordinates: Annotated[Coordinates | None, IF_SET] = None
    """Where a field's values lie: for each axis, one number for each value. They give `size`.
    The list of all surrogates leaves them out."""


class Output(_OutputFields):
    @model_validator(mode="before")
    @classmethod
    def _coordinates_tell_the_size(cls, data: Any) -> Any:
        match data:
            case {"coordinates": dict(axes)} if axes and data.get("size") is None:
                first = next(iter(axes.values()))
                return data | {"size": len(first)} if first and isinstance(first, list) else data
        return data

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"the lower bound of {self.name!r} must be below its upper bound")
        for axis, values in (self.coordinates or {}).items():
            if len(values) != self.size:
                raise ValueError(
                    f"{self.name!r} has {self.size:,} values, but its axis {axis!r} has "
                    f"{len(values):,}. Each axis gives one number for each value, even on a grid"
                )
        return self

    @property
    def is_field(self) -> bool:
        return self.size is not None

    @property
    def width(self) -> int:
        """How many values one run gives of it."""
        return self.size or 1


class InputChange(_InputFields):
    """`levels` may grow at the end. `type` and `period` cannot change."""

    new_name: VariableName | None = None
    """Renames it, in the fits that are stored too."""


class OutputChange(_OutputFields):
    """`size` and `coordinates` cannot change."""

    new_name: VariableName | None = None
    """Renames it, in the fits that are stored too."""
