"""What to run next."""

import operator
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpserve.errors import InvalidError
from gpserve.schemas.base import IF_SET, Answer, Caveat, Request, Seed, examples
from gpserve.schemas.inferences import Measurements, NewInference
from gpserve.schemas.optimum import Constraints, Goal, Objective, Objectives, Uncertain
from gpserve.schemas.points import Cell
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition, VariableName

Strategy = Literal[
    "sobol",
    "latin_hypercube",
    "random",
    "ivar",
    "cholesky",
    "minimise",
    "maximise",
    "optimise",
    "threshold",
    "posterior",
]
SuggestionState = Literal["pending", "reported", "released", "expired"]

SPACE_FILLING: tuple[Strategy, ...] = ("sobol", "latin_hypercube", "random")
GOAL_SEEKING: tuple[Strategy, ...] = ("minimise", "maximise", "threshold")

MOST_POINTS = 10_000
MOST_POINTS_FROM_A_FIT = 500
MOST_PENDING = 20_000
DAY = 86_400


class NewSuggestions(Request):
    model_config = examples({"count": 5})

    count: Annotated[int, Field(ge=1, le=MOST_POINTS)]
    """How many points. The strategies that use a fit give at most 500 at a time."""
    strategy: Strategy | None = None
    """By default `sobol` before any fit and `ivar` after one; `threshold` if one is given,
    `optimise` for `objectives`, and `posterior` for `measurements`."""
    output: VariableName | None = None
    """The output to choose for. `ivar` and `cholesky` serve all outputs unless one is named."""
    threshold: float | None = None
    """The limit whose boundary the `threshold` strategy refines, in the output's units."""
    objectives: Annotated[Objectives | None, IF_SET] = None
    """As for an optimum. One objective is the same as `minimise` or `maximise` with its output."""
    constraints: Annotated[Constraints | None, IF_SET] = None
    uncertain: Annotated[Uncertain | None, IF_SET] = None
    """Inputs that a design cannot choose. A run gets the values of them that teach most."""
    measurements: Annotated[Measurements | None, IF_SET] = None
    """As for an inference. The points lower the surrogate's error where its posterior lies."""
    discrepancy: Annotated[bool | None, IF_SET] = None
    keep_relations: Annotated[bool, Field(exclude_if=operator.not_)] = False
    """Stay on a relation that all runs obey, such as b = 2a. By default points leave it."""
    fidelity: Annotated[str | None, IF_SET] = None
    """The fidelity of all the points. By default the last, or with `costs` the best for each."""
    seed: Seed = 0
    expires_in: Annotated[float, Field(gt=0, le=365 * DAY)] = 7 * DAY
    """The seconds for which the points stay pending if they are not reported or released."""

    @model_validator(mode="after")
    def _threshold_suits_strategy(self) -> Self:
        if self.strategy == "threshold" and self.threshold is None:
            raise ValueError("the strategy 'threshold' needs a threshold")
        if self.threshold is not None and self.strategy not in (None, "threshold"):
            raise ValueError(f"the strategy {self.strategy!r} takes no threshold")
        return self

    @model_validator(mode="after")
    def _goal_suits_strategy(self) -> Self:
        if self.objectives:
            others = self.output is not None or self.threshold is not None
            if others or self.strategy not in (None, "optimise"):
                raise ValueError(
                    "objectives take the place of a strategy, an output and a threshold"
                )
        elif self.strategy == "optimise":
            raise ValueError("the strategy 'optimise' needs objectives")
        elif (self.constraints or self.uncertain) and self.strategy not in ("minimise", "maximise"):
            raise ValueError("constraints and uncertain inputs need objectives")
        return self

    @model_validator(mode="after")
    def _measurements_suit_strategy(self) -> Self:
        if not self.measurements and (self.strategy == "posterior" or self.discrepancy is not None):
            raise ValueError("the strategy 'posterior' and a discrepancy need measurements")
        others = self.output, self.threshold, self.objectives, self.keep_relations or None
        is_alone = self.strategy in (None, "posterior") and all(each is None for each in others)
        if self.measurements and not is_alone:
            raise ValueError(
                "measurements go with no other strategy, output, threshold, objective or relation"
            )
        return self

    @property
    def inference(self) -> NewInference | None:
        """That whose posterior the points are to refine."""
        if not self.measurements:
            return None
        return NewInference(measurements=self.measurements, discrepancy=self.discrepancy)

    def goal(self, definition: Definition) -> Goal | None:
        """What makes a design good, if the points are to improve on one."""
        objectives = self.objectives
        if self.strategy == "minimise" or self.strategy == "maximise":
            output = self.output or definition.output_names[0]
            objectives = [Objective(output=output, goal=self.strategy)]
        if not objectives:
            return None
        return Goal(
            objectives=objectives,
            constraints=self.constraints or [],
            uncertain=self.uncertain or [],
            keep_relations=self.keep_relations,
        )

    def outputs(self, definition: Definition) -> list[str] | None:
        """Those that the points are chosen for. With None, all that have a model."""
        if goal := self.goal(definition):
            return goal.outputs
        if self.inference:
            return list(self.inference.outputs(definition))
        return None if self.output is None else [self.output]

    def check(self, definition: Definition) -> None:
        """Refuse what can be refused without a model."""
        outputs = definition.output_names
        strategy = self.strategy if self.threshold is None else "threshold"
        if self.output is not None and self.output not in outputs:
            raise InvalidError(f"There is no output {self.output!r}. There is {quoted(outputs)}.")
        if strategy in GOAL_SEEKING and self.output is None and len(outputs) > 1:
            raise InvalidError(
                f"The strategy {strategy!r} needs an output: one of {quoted(outputs)}."
            )
        if goal := self.goal(definition):
            goal.check(definition)
        if self.inference:
            self.inference.check(definition)


class Suggestions(Answer):
    """Points that are now reserved for the caller."""

    ids: list[int]
    x: list[list[Cell]]
    """One row for each point, in the order of `inputs`."""
    fidelity: Annotated[list[str] | None, IF_SET] = None
    """At which to run each point, if the surrogate has fidelities."""
    inputs: list[str]
    strategy: Strategy
    fit: int | None
    """The fit that the points were chosen with, if the strategy uses one."""
    expires_at: datetime
    warnings: list[Caveat]


class Suggestion(Answer):
    id: int
    x: list[Cell]
    fidelity: Annotated[str | None, IF_SET] = None
    state: SuggestionState
    evaluation: int | None
    """The id of the evaluation that reported it."""
    created_at: datetime
    expires_at: datetime


class SuggestionPage(Answer):
    total: int
    inputs: list[str]
    items: list[Suggestion]


class Released(Answer):
    released: int
    """How many points were pending and no longer are."""
