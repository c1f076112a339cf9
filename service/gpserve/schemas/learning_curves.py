"""Learning curves."""

from typing import Literal

from gpserve.schemas.base import Answer, Computed
from gpserve.schemas.validation import Metric


class RunsNeeded(Answer):
    """Runs in all, counting today's. null is more than 20 times as many."""

    value: int | None
    lower: int | None
    upper: int | None


class OutputLearningCurve(Answer):
    """Every error is in `metric`."""

    message: str
    more_runs_help: bool | None
    """null if the runs are too few to tell."""
    rate: float | None
    """The error falls as the number of runs to the power of minus this."""
    error_now: float | None
    error_at_double: float | None
    target: float | None
    runs_needed: RunsNeeded | None
    metric: Metric
    measured_on: Literal["test", "held_out"]
    rows: list[int]
    errors: list[Computed]
    """The error of a fit to each number of `rows`."""


class LearningCurves(Answer):
    fit: int
    outputs: dict[str, OutputLearningCurve]
