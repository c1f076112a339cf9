"""Inputs that rise and fall together."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gpserve.schemas.base import Request
from gpserve.schemas.variables import Input, VariableName


class Correlation(Request):
    """Of two inputs, in a Gaussian copula. Inputs that no correlation pairs are independent."""

    inputs: Annotated[list[VariableName], Field(min_length=2, max_length=2)]
    spearman: Annotated[float, Field(ge=-1, le=1)]
    """The correlation of their ranks, which holds whatever their distributions."""


Correlations = Annotated[list[Correlation], Field(fail_fast=True)]


def require_pairs(correlations: Sequence[Correlation], inputs: Sequence[Input]) -> None:
    """Raise a ValueError unless each is of two inputs that have ranks, and no pair is repeated."""
    by_name, seen = {each.name: each for each in inputs}, set()
    for each in correlations:
        for name in each.inputs:
            if name not in by_name:
                raise ValueError(f"a correlation names {name!r}, which is not an input")
            if by_name[name].levels:
                raise ValueError(f"{name!r} is categorical, so it has no ranks to correlate")
        first, second = sorted(each.inputs)
        if first == second:
            raise ValueError(f"a correlation needs two inputs, but one names {first!r} twice")
        if (first, second) in seen:
            raise ValueError(f"the correlation of {first!r} and {second!r} is given twice")
        seen.add((first, second))
