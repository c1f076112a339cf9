"""Validation, and the learning curve."""

from typing import Literal

from gpserve.schemas.base import Answer

Source = Literal["leave_one_out", "test"]
Metric = Literal["relative_l2", "nrmse", "rmse"]


class Verdict(Answer):
    code: Literal["good", "over_confident", "too_few_runs", "no_skill"]
    message: str


class Interval(Answer):
    lower: float
    upper: float


class Calibration(Answer):
    nominal: list[float]
    """The share of runs that an interval promises to hold, from 5% to 99%."""
    empirical: list[float]
    """The share that it held. Less than promised is over-confident."""


class WorstRow(Answer):
    id: int
    label: str | None
    y: float
    mean: float
    std: float
    standardised_residual: float | None


class ClosedForm(Answer):
    relative_l2: float | None
    nrmse: float | None
    coverage_2sigma: float | None


class Scores(Answer):
    """How predictions compare with runs that the model did not see. null is undefined."""

    count: int
    verdict: Verdict
    relative_l2: float | None
    """norm(y - mean) / norm(y)."""
    nrmse: float | None
    """`rmse` over the standard deviation of y."""
    r2: float | None
    rmse: float
    max_error: float
    coverage_2sigma: float | None
    """The share of runs within two standard deviations of the mean. It should be near 0.954."""
    coverage_interval: Interval | None
    """The 95% sampling interval of `coverage_2sigma`."""
    coverage_95: float | None
    """The share between `lower` and `upper` of a prediction at the default level."""
    calibration: Calibration | None
    worst_rows: list[WorstRow]
    """The runs that are the most standard deviations from their prediction."""
    ids: list[int]
    standardised_residuals: list[float | None]
    """(y - mean) / std for each of `ids`."""


class LeaveOneOut(Scores):
    """Each training run, predicted from the others by a model that was chosen without it."""

    refits: int
    closed_form: ClosedForm
    """The textbook figures, with hyperparameters that have seen every run. They can flatter."""


class HeldOutTest(Scores):
    """The runs of the test split."""

    seen_in_training: int
    """How many have the inputs of a training run, and so test little."""


class OutputValidation(Answer):
    verdict: Verdict
    based_on: Source
    leave_one_out: LeaveOneOut
    test: HeldOutTest | None


class Validation(Answer):
    fit: int
    outputs: dict[str, OutputValidation]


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
    metric: Metric
    measured_on: Literal["test", "held_out"]
    rows: list[int]
    errors: list[float]
    """The error of a fit to each number of `rows`."""
    rate: float | None
    """The error falls as the number of runs to the power of minus this."""
    error_now: float | None
    error_at_double: float | None
    target: float | None
    runs_needed: RunsNeeded | None


class LearningCurves(Answer):
    fit: int
    outputs: dict[str, OutputLearningCurve]
