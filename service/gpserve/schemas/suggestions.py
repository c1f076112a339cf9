"""What to run next."""

import operator
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpserve.schemas.base import IF_SET, Answer, Caveat, Request, Seed, examples
from gpserve.schemas.points import Cell
from gpserve.schemas.surrogates import VariableName

Strategy = Literal[
    "sobol", "latin_hypercube", "random", "ivar", "cholesky", "minimise", "maximise", "threshold"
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
    """By default `sobol` before any fit and `ivar` after one; `threshold` if one is given."""
    output: VariableName | None = None
    """The output to choose for. `ivar` and `cholesky` serve all outputs unless one is named."""
    threshold: float | None = None
    """The limit whose boundary the `threshold` strategy refines, in the output's units."""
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
