"""The engine's numbers, as answers give them."""

from typing import Any

from gpserve.schemas import statistics as schemas
from gpserve.schemas.surrogates import Input
from gpserve_engine.uq.estimates import Estimate


def as_estimate(estimate: Estimate) -> schemas.Estimate:
    return schemas.Estimate(**as_lists(estimate))


def as_lists(estimate: Estimate) -> dict[str, Any]:
    return {part: values.tolist() for part, values in vars(estimate).items()}


def as_cell(value: float, declared: Input) -> int | float | str:
    if declared.type == "continuous":
        return value
    return declared.levels[round(value)] if declared.levels else round(value)
