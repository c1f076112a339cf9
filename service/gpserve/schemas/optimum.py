"""The best design."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpserve.errors import InvalidError
from gpserve.schemas.base import IF_SET, Answer, Caveat, Request, Seed, examples
from gpserve.schemas.points import Cell
from gpserve.schemas.predictions import OutputPrediction
from gpserve.schemas.rows import quoted
from gpserve.schemas.statistics import Estimate, Summary
from gpserve.schemas.surrogates import Definition, VariableName

MOST_OBJECTIVES = 4
MOST_CONSTRAINTS = 32
Bound = Annotated[float, Field(ge=-1e100, le=1e100)]


class Objective(Request):
    output: VariableName
    goal: Literal["minimise", "maximise"]
    summary: Annotated[Summary | None, IF_SET] = None
    """Which number stands for a field. By default its maximum."""

    @property
    def label(self) -> str:
        return _label(self.output, self.summary)


class Constraint(Request):
    output: VariableName
    lower: Bound | None = None
    upper: Bound | None = None
    probability: Annotated[float, Field(ge=0.01, le=1 - 1e-6)] = 0.95
    """With which it must hold, given the uncertain inputs, the noise and the surrogate's error."""
    summary: Annotated[Summary | None, IF_SET] = None
    """Which number stands for a field. By default the bounds hold at all of its points."""

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.lower is None and self.upper is None:
            raise ValueError(f"the constraint on {self.output!r} needs a lower or an upper bound")
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(
                f"the lower bound of {self.output!r} must be below its upper one; "
                "to hit a value, allow a tolerance on either side"
            )
        return self

    @property
    def label(self) -> str:
        lower = "" if self.lower is None else f"{self.lower:.12g} <= "
        upper = "" if self.upper is None else f" <= {self.upper:.12g}"
        return f"{lower}{_label(self.output, self.summary)}{upper}"


def _label(output: str, summary: Summary | None) -> str:
    return f"{summary}({output})" if summary else output


Objectives = Annotated[list[Objective], Field(min_length=1, max_length=MOST_OBJECTIVES)]
Constraints = Annotated[list[Constraint], Field(max_length=MOST_CONSTRAINTS)]
Uncertain = Annotated[list[VariableName], Field(max_length=1_000)]


class Goal(Request):
    objectives: Objectives
    """One, or up to four to be traded off."""
    constraints: Constraints = Field(default_factory=list)
    uncertain: Uncertain = Field(default_factory=list)
    """Inputs that follow their distributions, and are not chosen. An objective is then a mean."""
    keep_relations: bool = False
    """Stay on a relation that all runs obey, such as b = 2a. By default designs may leave it."""

    @property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(each.output for each in self._terms))

    @property
    def _terms(self) -> list[Objective | Constraint]:
        return [*self.objectives, *self.constraints]

    def check(self, definition: Definition) -> None:
        """Refuse what can be refused without a model."""
        for each in self._terms:
            if not definition.output(each.output).is_field and each.summary:
                raise InvalidError(f"{each.output!r} is one number, and so has no {each.summary}.")
        fields = definition.field_names
        stated = {
            (k.output, k.summary or "maximum" * (k.output in fields)) for k in self.objectives
        }
        if len(stated) < len(self.objectives):
            raise InvalidError("Two objectives are the same number. Give it one goal.")
        names = definition.input_names
        if unknown := [each for each in self.uncertain if each not in names]:
            raise InvalidError(
                f"uncertain names {quoted(unknown)}, but the inputs are {quoted(names)}."
            )
        if self.uncertain and set(self.uncertain) == set(names):
            raise InvalidError(
                "Every input is uncertain, so there is nothing to choose. Ask for statistics."
            )
        if self.uncertain and self.keep_relations:
            raise InvalidError("Uncertain inputs cannot keep to a relation: drop one of the two.")


class NewOptimum(Goal):
    model_config = examples(
        {
            "objectives": [{"output": "tip_deflection", "goal": "minimise"}],
            "constraints": [{"output": "tip_deflection", "lower": 5.0}],
        }
    )

    count: Annotated[int, Field(ge=MOST_OBJECTIVES, le=500)] = 100
    """With several objectives, the most designs to give."""
    seed: Seed = 0


class Optimum(Answer):
    """One design; or with several objectives the Pareto set, from the best in the first."""

    id: int
    """Of this answer, for its figure."""
    fit: int
    inputs: list[str]
    x: list[list[Cell]]
    """One row for each design, in the order of `inputs`. Uncertain ones are at their medians."""
    outputs: dict[str, OutputPrediction]
    """The prediction at each row."""
    extrapolated: list[bool]
    objectives: list[list[Estimate]]
    """For each design, each objective: with uncertain inputs, its mean over them."""
    constraints: list[list[float]]
    """For each design, the probability that each constraint holds."""
    feasible: list[float]
    """For each design, the probability that all constraints hold."""
    look_at: list[Cell] | None
    """The new run that would help most, if nothing is feasible yet or a better design is likely."""
    warnings: list[Caveat]
