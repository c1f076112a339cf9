"""Fits: the options that a caller may set, and what a fit reports."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gpserve.schemas.base import IF_SET, Answer, Caveat, Number, Request, Seed, examples

# Spelt out, so that the client need not import the engine. A test holds it to the engine's list.
Kernel = Literal[
    "matern52", "matern32", "squared_exponential", "matern52_product", "matern52_anova"
]
Trend = Literal["zero", "constant", "linear"]
FitState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class ShiftedLog(Request):
    """The log of the distance from `origin`, continued as a straight line away from the data."""

    type: Literal["shifted_log"]
    origin: float


Transform = Literal["none", "log"] | ShiftedLog
_PerInput = Annotated[list[PositiveFloat], Field(min_length=1, fail_fast=True)]


class Options(Request):
    """How to fit one output. Numbers are in its own units, or in natural logs under a log."""

    kernel: Literal["auto", Kernel] = "auto"
    trend: Literal["auto", Trend] = "auto"
    output_transform: Literal["auto", "none", "log"] | ShiftedLog = "auto"
    input_transform: (
        Literal["auto", "none", "log"]
        | ShiftedLog
        | Annotated[list[Transform], Field(min_length=1, fail_fast=True)]
    ) = "auto"
    """One transform for all inputs, or a list with one for each."""
    noise: Literal["auto", "none", "fit", "varying"] | NonNegativeFloat = "auto"
    """Observation noise. `varying` lets it depend on the inputs; a number fixes its std."""
    variance: PositiveFloat | None = None
    """Fixes the variance of the process, which is otherwise fitted."""
    length_scales: _PerInput | None = None
    """Fixes the length scales, one for each input, which are otherwise fitted."""
    initial_length_scales: _PerInput | None = None
    """Where the search for the length scales starts."""
    length_scale_bounds: Annotated[_PerInput, Field(min_length=2, max_length=2)] | None = None
    """[lower, upper], for every length scale."""
    nugget: NonNegativeFloat | None = None
    """Added to the diagonal of K so that it can be factorised. It is not noise."""
    calibrate: bool = True
    """false gives the textbook posterior standard deviation."""
    outliers: Literal["auto", "keep"] = "auto"
    """`auto` sets aside runs that the others flatly contradict, and names them."""
    approximation: Literal["auto", "none"] = "auto"
    """`auto` approximates above 4,000 rows; above 10,000 with a `kernel` or without `calibrate`."""
    restarts: Annotated[int, Field(ge=0, le=100)] | None = None
    """Further starts of the optimiser, from seeded random points."""
    seed: Seed | None = None
    """The default is fixed, so the same data give the same model."""


class FitRequest(Options):
    """Every option may be left out, and is then chosen from the data."""

    model_config = examples({}, {"kernel": "matern52", "trend": "constant", "noise": "none"})

    outputs: dict[str, Options] = Field(default_factory=dict, fail_fast=True)
    """Options for single outputs, by name, which override the others."""
    from_fit: Number | None = None
    """Keep this fit's components and hyperparameters, and condition them on today's rows."""

    @model_validator(mode="after")
    def _from_fit_stands_alone(self) -> Self:
        others = sorted(self.model_dump(exclude_defaults=True).keys() - {"from_fit"})
        if self.from_fit is not None and others:
            raise ValueError(
                f"from_fit keeps that fit's options, so {others[0]} contradicts it; give only one"
            )
        return self

    def for_output(self, name: str) -> Options:
        """The options that hold for one output."""
        common = self.model_dump(exclude={"outputs", "from_fit"}, exclude_unset=True)
        own = self.outputs[name].model_dump(exclude_unset=True) if name in self.outputs else {}
        return Options.model_validate(common | own)


class Component(Answer):
    """One Gaussian process of a blend, or a branch. Most fields can be sent back as options."""

    weight: float
    kernel: str
    trend: Trend
    output_transform: Transform
    input_transform: Transform | list[Transform]
    length_scales: list[float]
    variance: float | None
    noise: float | None
    nugget: float | None
    neg_log_likelihood: float | None
    std_factor: float | None
    """What calibration multiplies the textbook standard deviation by."""


class Approximation(Answer):
    """How a model of very many runs stands in for the exact process."""

    method: Literal["inducing_points_and_neighbours"] = "inducing_points_and_neighbours"
    inducing_points: int
    """Runs that carry a surface through all of the runs."""
    neighbours: int
    """How many of the runs nearest to a point add the detail; 0 if they would add nothing."""


class OutputFit(Answer):
    state: Literal["succeeded", "failed"]
    error: str | None = None
    rows: int = 0
    """Distinct runs that the model was fitted to."""
    failed_runs: int = 0
    """Runs that did not give this output."""
    set_aside: list[int] = Field(default_factory=list)
    """The ids of runs that the others flatly contradict. They are stored, but were not fitted."""
    explanation: list[str] = Field(default_factory=list)
    """What was chosen and why, a sentence each."""
    warnings: list[Caveat] = Field(default_factory=list)
    components: list[Component] = Field(default_factory=list)
    approximation: Annotated[Approximation | None, IF_SET] = None
    """Left out where the process is exact."""


class Fit(Answer):
    """A fit succeeds if at least one output does. Once it has ended, it never changes."""

    number: int
    state: FitState
    progress: float
    """From 0 to 1."""
    stage: str | None
    """While it runs, the output being fitted, and at last `loading`."""
    seconds: float | None
    """Time spent fitting, without the wait in the queue."""
    error: str | None
    rows: int
    """The training rows that it sees. GET .../evaluations?fit=NUMBER lists them."""
    options: dict[str, Any]
    """As they were given."""
    outputs: dict[str, OutputFit]
    """Empty until the fit has ended."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class FitPage(Answer):
    total: int
    items: list[Fit]
