"""A surrogate: its name, its inputs and its outputs."""

from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from gpserve.errors import InvalidError
from gpserve.schemas.base import IF_SET, Answer, Number, Request, examples, require_distinct
from gpserve.schemas.correlations import Correlation, Correlations, require_pairs
from gpserve.schemas.rows import quoted

# The definition is one import away, with its parts.
from gpserve.schemas.variables import LONGEST_UNIT as LONGEST_UNIT
from gpserve.schemas.variables import Input as Input
from gpserve.schemas.variables import InputChange, Names, OutputChange
from gpserve.schemas.variables import Output as Output
from gpserve.schemas.variables import VariableName as VariableName

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"

Description = Annotated[str, Field(max_length=10_000)]
Costs = Annotated[list[PositiveFloat], Field(fail_fast=True)]
_IF_ANY = Field(exclude_if=lambda items: not items)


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
    fidelities: Annotated[Names | None, IF_SET] = None
    """Two or more, cheapest first. The last is the default of a run, and what is predicted."""
    costs: Annotated[Costs | None, IF_SET] = None
    """Of one run at each fidelity, in any unit. With them, suggestions choose the fidelity."""
    correlations: Annotated[Correlations | None, _IF_ANY] = None

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        # A table holds inputs and outputs side by side, so they share one set of names.
        require_distinct(self.names)
        return self

    @model_validator(mode="after")
    def _correlations_pair_inputs(self) -> Self:
        require_pairs(self.correlations or (), self.inputs)
        return self

    @model_validator(mode="after")
    def _costs_suit_the_fidelities(self) -> Self:
        if self.fidelities is not None and len(self.fidelities) < 2:
            raise ValueError("fidelities needs at least two names; for one, leave it out")
        if self.costs is not None and len(self.costs) != len(self.fidelities or ()):
            raise ValueError("costs needs fidelities, and one number for each of them")
        if self.costs is not None and self.costs != sorted(self.costs):
            raise ValueError("costs must not fall, as fidelities go from cheapest to dearest")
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

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.outputs if variable.is_field)

    @cached_property
    def discrete_columns(self) -> tuple[int, ...]:
        """The places of the integer and the categorical inputs."""
        return tuple(j for j, each in enumerate(self.inputs) if each.type != "continuous")

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each output is in a flat y, in which a field's values follow each other."""
        return spans({each.name: each.width for each in self.outputs})

    @cached_property
    def width(self) -> int:
        """The length of a flat y."""
        return sum(each.width for each in self.outputs)

    @property
    def dearest(self) -> int:
        """The index of the last fidelity."""
        return len(self.fidelities) - 1 if self.fidelities else 0

    def with_inputs(self, names: Collection[str]) -> "Definition":
        """One whose points hold only these inputs."""
        inputs = [each for each in self.inputs if each.name in names]
        return Definition.model_construct(name=self.name, inputs=inputs, outputs=self.outputs)

    def output(self, name: str) -> Output:
        if name not in self.columns:
            known = quoted(self.output_names)
            raise InvalidError(f"There is no output named {name[:200]!r}. The outputs are {known}.")
        return self.outputs[self.output_names.index(name)]


def spans(widths: dict[str, int]) -> dict[str, slice]:
    """The columns of each, if they stand side by side."""
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: slice(end - width, end) for (name, width), end in ends}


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
    costs: Costs | None = None
    correlations: Correlations | None = None
    """Replaces them all, with no refit. They name the inputs as they are after this change."""
    default_fit: Number | None = None
    """Pins the fit that is served. With null, refits go live again."""


class SplitCounts(Answer):
    train: int
    test: int


class EvaluationCounts(SplitCounts):
    by_fidelity: Annotated[dict[str, SplitCounts] | None, IF_SET] = None

    @property
    def dearest(self) -> SplitCounts:
        """Those of the last fidelity, by which a fit is judged."""
        return [self, *(self.by_fidelity or {}).values()][-1]


class Surrogate(Answer):
    name: str
    description: str | None
    inputs: list[Input]
    outputs: list[Output]
    fidelities: Annotated[list[str] | None, IF_SET] = None
    costs: Annotated[list[float] | None, IF_SET] = None
    correlations: Annotated[list[Correlation] | None, _IF_ANY] = None
    evaluations: EvaluationCounts
    default_fit: int | None
    """The pinned fit, if there is one."""
    served_fit: int | None
    """The fit that answers by default: the pinned one, else the newest that succeeded and
    lost no output."""
    latest_fit: int | None
    """The newest fit, whatever its state."""
    created_at: datetime

    @cached_property
    def definition(self) -> Definition:
        return Definition(**{field: getattr(self, field) for field in Definition.model_fields})


class SurrogateList(Answer):
    total: int
    items: list[Surrogate]
