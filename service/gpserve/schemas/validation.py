"""Validation."""

from typing import Annotated, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from gpserve.schemas.base import IF_SET, Answer, Computed

Source = Literal["leave_one_out", "test"]
Metric = Literal["relative_l2", "nrmse", "rmse"]

_LONG = ("worst_rows", "ids", "standardised_residuals", "pointwise")


class Verdict(Answer):
    code: Literal["good", "over_confident", "too_few_runs", "limited_design", "no_skill"]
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
    mean: Computed
    std: Computed
    standardised_residual: float | None
    point: Annotated[int | None, IF_SET] = None
    """Of a field: the index of the run's worst point, to which the four numbers above belong."""
    rmse: Annotated[float | None, IF_SET] = None
    """Of a field: the run's error over all of its points."""


class PointwiseScores(Answer):
    """A number for each point of a field, over the runs."""

    rmse: list[Computed]
    std: list[Computed]
    """The root mean square of the predicted std, which `rmse` should be close to."""
    coverage_2sigma: list[Computed]
    """null where every run has the same value, as predicted."""


class ClosedForm(Answer):
    relative_l2: float | None
    nrmse: float | None
    coverage_2sigma: float | None


class Scores(Answer):
    """How predictions compare with runs that the model did not see. null is undefined.

    Those of a field are over all of its values.
    """

    count: int
    """The number of runs."""
    rmse: Computed
    max_error: Computed
    relative_l2: float | None
    """norm(y - mean) / norm(y)."""
    nrmse: float | None
    """`rmse` over the standard deviation of y; for a field, that about the runs' mean field."""
    r2: float | None
    coverage_2sigma: float | None
    """The share of runs within two standard deviations of the mean. It should be near 0.954."""
    coverage_interval: Interval | None
    """The 95% sampling interval of `coverage_2sigma`."""
    coverage_95: float | None
    """The share between `lower` and `upper` of a prediction at the default level."""
    calibration: Calibration | None
    verdict: Verdict
    worst_rows: list[WorstRow]
    """The runs that are the most standard deviations from their prediction."""
    ids: list[int]
    standardised_residuals: list[float | None]
    """(y - mean) / std for each of `ids`; for a field, its root mean square over the points."""
    pointwise: Annotated[PointwiseScores | None, IF_SET] = None

    # With a return type, the OpenAPI document would show that in place of the fields.
    @model_serializer(mode="wrap")
    def _rows_last(self, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Or thousands of numbers would hide the fields that a subclass adds."""
        fields = write(self)
        for name in [name for name in fields if name in _LONG]:
            fields[name] = fields.pop(name)
        return fields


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
