"""What the outputs do when the inputs follow their distributions, and which inputs matter."""

from typing import Literal

from gpserve.schemas.base import Answer, Caveat, Computed

Summary = Literal["maximum", "minimum", "average"]


class Estimate(Answer):
    """A value with its 95% interval, which covers the surrogate's error and that of sampling."""

    value: Computed
    lower: Computed
    upper: Computed


class Curve(Answer):
    """An estimate at each of the points `at`."""

    at: list[int] | list[Computed] | list[str]
    """For a categorical input, its levels."""
    value: list[Computed]
    lower: list[Computed]
    upper: list[Computed]


class Pointwise(Answer):
    """An estimate at each point of a field, in the order of its coordinates. null is undefined."""

    value: list[Computed]
    lower: list[Computed]
    upper: list[Computed]


class OutputStatistics(Answer):
    mean: Estimate
    std: Estimate
    quantiles: dict[str, Estimate]
    """By probability, such as "0.95"."""
    density: Curve | None
    """Null for a constant output."""
    probability_above: Estimate | None
    """Null without a threshold."""
    probability_below: Estimate | None
    warnings: list[Caveat]


class FieldStatistics(Answer):
    """With `pointwise=false`, `mean`, `std` and `quantiles` are empty."""

    mean: Pointwise
    std: Pointwise
    quantiles: dict[str, Pointwise]
    probability_above: Estimate | None
    """That the field's maximum is above the threshold. Null without a threshold."""
    probability_below: Estimate | None
    """That the whole field stays at or below it."""
    overall: dict[Summary, OutputStatistics]
    """The statistics of the field's maximum, its minimum, and its average over its points."""
    warnings: list[Caveat]


class Statistics(Answer):
    fit: int
    outputs: dict[str, OutputStatistics | FieldStatistics]
    warnings: list[Caveat]
    threshold: float | None


class OutputSensitivity(Answer):
    """Each by input. The indices are null for a constant output."""

    first_order: dict[str, Estimate | None]
    """The share of the output's variance that the input causes alone."""
    total: dict[str, Estimate | None]
    """The share in which the input has a part, alone or with others."""
    main_effects: dict[str, Curve]
    """The output's expectation when the input is held at each value."""
    warnings: list[Caveat]


class PointwiseIndices(Answer):
    """Each by input. An index is null at a point that does not vary."""

    first_order: dict[str, Pointwise]
    total: dict[str, Pointwise]


class FieldSensitivity(OutputSensitivity):
    """The indices share out the variance of all points together, so each counts by its variance.

    The main effects are those on the field's average over its points.
    """

    pointwise: PointwiseIndices


class Sensitivity(Answer):
    fit: int
    outputs: dict[str, FieldSensitivity | OutputSensitivity]
    warnings: list[Caveat]
