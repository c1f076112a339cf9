"""What the outputs do when the inputs follow their distributions, and which inputs matter."""

from gpserve.schemas.base import Answer, Caveat, Computed


class Estimate(Answer):
    """A value with its 95% interval, which covers the surrogate's error and that of sampling."""

    value: Computed
    lower: Computed
    upper: Computed


class Curve(Answer):
    """An estimate at each of the points `at`."""

    at: list[Computed]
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


class Statistics(Answer):
    fit: int
    outputs: dict[str, OutputStatistics]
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


class Sensitivity(Answer):
    fit: int
    outputs: dict[str, OutputSensitivity]
    warnings: list[Caveat]
