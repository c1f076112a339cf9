"""The benchmark simulator."""

from typing import Annotated, Literal

from pydantic import Field

from gpserve.schemas.base import Answer, Request, examples


class BeamRequest(Request):
    model_config = examples({"x": [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0]]})

    x: Annotated[
        list[Annotated[list[float], Field(min_length=1, max_length=12, fail_fast=True)]],
        Field(min_length=1, fail_fast=True),
    ]
    """One row a beam: the standard normal coefficients of its 1 to 12 Karhunen-Loève terms."""
    elements: Annotated[int, Field(ge=1, le=1000)] = 40
    """The mesh. Every mesh samples the same random field, so a coarse one is a lower fidelity."""
    include: list[Literal["deflection", "gradient"]] = Field(default_factory=list, max_length=2)


class BeamOutputs(Answer):
    tip_deflection: list[float]
    integrated_stress: list[float]
    max_curvature: list[float]
    deflection: list[list[float]] | None = None
    """One curve a beam, at `positions`."""


class BeamGradients(Answer):
    """One row a beam, and one column a term."""

    tip_deflection: list[list[float]]
    integrated_stress: list[list[float]]
    max_curvature: list[list[float]]


class BeamAnswer(Answer):
    outputs: BeamOutputs
    positions: list[float] | None = None
    """The distances from the clamp at which `deflection` is given. Any mesh has the same."""
    gradients: BeamGradients | None = None
