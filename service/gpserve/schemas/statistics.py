"""What the outputs do when the inputs follow their distributions, and which inputs matter."""

from typing import Annotated, Literal

from pydantic import Field

from gpserve.schemas.base import IF_SET, Answer, Caveat, Computed, Number, Seed, examples
from gpserve.schemas.overrides import Overrides

Summary = Literal["maximum", "minimum", "average"]
Measure = Literal["sobol", "shapley"]
Quantile = Annotated[float, Field(ge=0.001, le=0.999)]

MOST_QUANTILES = 100


class StatisticsRequest(Overrides):
    """The parameters of `GET /statistics`, and distributions for this answer only."""

    model_config = examples(
        {"threshold": 20.0, "inputs": {"xi1": {"type": "normal", "mean": 0.0, "std": 0.5}}}
    )

    output: Annotated[str, Field(max_length=200)] | None = None
    threshold: float | None = None
    quantile: Annotated[list[Quantile], Field(max_length=MOST_QUANTILES)] | Quantile | None = None
    include_noise: bool = True
    pointwise: bool = True
    seed: Seed = 0
    fit: Number | None = None
    wait: Annotated[float, Field(ge=0, le=300)] | None = None
    """This and `fit` may be given in the query instead."""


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


class DesignPoint(Answer):
    """Where the prediction, without noise, is likeliest to reach the threshold. Each by input."""

    x: dict[str, int | Computed | str]
    """Discrete inputs are held at their likeliest values on the rare side."""
    lower: dict[str, int | Computed | str]
    """The 95% interval of each value, for the surrogate's error."""
    upper: dict[str, int | Computed | str]
    importance: dict[str, Estimate | None]
    """Shares that sum to 1: the squared slope along each input's own normal score. Null if held."""
    form_index: Estimate
    """Hasofer and Lind's index: its distance in normal scores, given any discrete inputs."""
    extrapolated: bool

    def ranked(self) -> list[str]:
        """The inputs, the most important first and those that are held last."""
        shares = {name: each.value if each else -1 for name, each in self.importance.items()}
        return sorted(shares, key=lambda name: -shares[name])


class Reliability(Answer):
    """What a threshold adds; all null without one. For a field, it is a limit on the maximum."""

    probability_above: Estimate | None = None
    probability_below: Estimate | None = None
    """Or equal."""
    rare_side: Literal["above", "below"] | None = None
    """The side that the index and the design points are of."""
    reliability_index: Estimate | None = None
    """The generalised one: the normal score that is passed as rarely. null stands for infinity."""
    design_point: DesignPoint | None = None
    other_design_points: list[DesignPoint] | None = None
    """Those of further ways to pass the threshold."""
    design_point_note: str | None = None
    """Says why there is none, or that there are several."""


class OutputStatistics(Reliability):
    mean: Estimate
    std: Estimate
    quantiles: dict[str, Estimate]
    """By probability, such as "0.95"."""
    density: Curve | None
    """Null for a constant output."""
    warnings: list[Caveat]


class FieldStatistics(Reliability):
    """With `pointwise=false`, `mean`, `std` and `quantiles` are empty."""

    mean: Pointwise
    std: Pointwise
    quantiles: dict[str, Pointwise]
    overall: dict[Summary, OutputStatistics]
    """The statistics of the field's maximum, its minimum, and its average over its points."""
    warnings: list[Caveat]


class Statistics(Answer):
    fit: int
    outputs: dict[str, OutputStatistics | FieldStatistics]
    warnings: list[Caveat]
    threshold: float | None
    overrides: Annotated[Overrides | None, IF_SET] = None
    """The distributions that held for this answer only."""


class OutputSensitivity(Answer):
    """Each by input. The indices are null for a constant output."""

    measure: Measure = "sobol"
    """Correlated inputs have `shapley` effects, and their Sobol indices are null."""
    first_order: dict[str, Estimate | None]
    """The share of the output's variance that the input causes alone."""
    total: dict[str, Estimate | None]
    """The share in which the input has a part, alone or with others."""
    shapley: Annotated[dict[str, Estimate | None] | None, IF_SET] = None
    """Shares that sum to 1. What inputs cause together, or have in common, is split among them."""
    main_effects: dict[str, Curve]
    """The output's expectation when the input is at each value, and correlated ones follow it."""
    warnings: list[Caveat]

    def ranked(self) -> list[str]:
        """The inputs that have an index, by their Shapley effect or total index, largest first."""
        shares = {name: each.value for name, each in (self.shapley or self.total).items() if each}
        return sorted(shares, key=lambda name: -shares[name])


class PointwiseIndices(Answer):
    """Each by input. An index is null at a point that does not vary."""

    first_order: dict[str, Pointwise] = Field(default_factory=dict)
    total: dict[str, Pointwise] = Field(default_factory=dict)
    shapley: Annotated[dict[str, Pointwise] | None, IF_SET] = None


class FieldSensitivity(OutputSensitivity):
    """The indices share out the variance of all points together, so each counts by its variance.

    The main effects are those on the field's average over its points.
    """

    pointwise: PointwiseIndices


class Sensitivity(Answer):
    fit: int
    outputs: dict[str, FieldSensitivity | OutputSensitivity]
    warnings: list[Caveat]
