"""A surrogate: its name, its inputs and its outputs."""

import re
from datetime import datetime
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpserve.schemas.base import Answer, Number, Request, examples, require_distinct
from gpserve.schemas.distributions import Distribution

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
LONGEST_UNIT = 64


def _visible(name: str) -> str:
    if not name.strip():
        raise ValueError("a name cannot be blank")
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", name):
        raise ValueError("a name cannot hold control characters")
    return name


VariableName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_visible)]
Unit = Annotated[str, Field(max_length=LONGEST_UNIT)]
# Left out of an answer unless it is set, since older clients refuse a field that is new to them.
Bound = Annotated[float | None, Field(exclude_if=lambda bound: bound is None)]
Description = Annotated[str, Field(max_length=10_000)]


class Input(Request):
    name: VariableName
    unit: Unit | None = None
    distribution: Distribution | None = None
    """Without one, the input is taken as uniform over the range of its data."""


class Output(Request):
    name: VariableName
    unit: Unit | None = None
    lower: Bound = None
    """A bound that the output cannot pass, and may sit on. It holds in fits from then on."""
    upper: Bound = None

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"the lower bound of {self.name!r} must be below its upper bound")
        return self


class Definition(Request):
    """What a surrogate stands for."""

    model_config = examples(
        {
            "name": "bracket",
            "inputs": [
                {
                    "name": "load",
                    "unit": "kN",
                    "distribution": {"type": "normal", "mean": 5.0, "std": 0.5},
                },
                {"name": "thickness", "unit": "mm"},
            ],
            "outputs": [{"name": "stress", "unit": "MPa"}],
        }
    )

    name: Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
    """Up to 64 letters, digits, dots, hyphens and underscores."""
    description: Description | None = None
    inputs: Annotated[list[Input], Field(min_length=1, fail_fast=True)]
    outputs: Annotated[list[Output], Field(min_length=1, fail_fast=True)]

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        # A table holds inputs and outputs side by side, so they share one set of names.
        require_distinct(self.names)
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.input_names + self.output_names

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.inputs)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.outputs)


class InputChange(Input):
    new_name: VariableName | None = None
    """Renames it, in the fits that are stored too."""


class OutputChange(Output):
    new_name: VariableName | None = None
    """Renames it, in the fits that are stored too."""


class SurrogateChanges(Request):
    """Only what is given changes, and null clears it. Inputs and outputs are matched by name."""

    model_config = examples(
        {"inputs": [{"name": "xi1", "distribution": {"type": "normal", "mean": 0.0, "std": 1.0}}]}
    )

    description: Description | None = None
    inputs: list[InputChange] = Field([], fail_fast=True)
    outputs: list[OutputChange] = Field([], fail_fast=True)
    add_outputs: list[Output] = Field([], fail_fast=True)
    """They follow the other outputs, and are null in the rows so far."""
    default_fit: Number | None = None
    """Pins the fit that is served. With null, refits go live again."""


class EvaluationCounts(Answer):
    train: int
    test: int


class Surrogate(Answer):
    name: str
    description: str | None
    inputs: list[Input]
    outputs: list[Output]
    evaluations: EvaluationCounts
    default_fit: int | None
    """The pinned fit, if there is one."""
    served_fit: int | None
    """The fit that answers by default: the pinned one, else the newest that succeeded and
    lost no output."""
    latest_fit: int | None
    """The newest fit, whatever its state."""
    created_at: datetime


class SurrogateList(Answer):
    total: int
    items: list[Surrogate]
