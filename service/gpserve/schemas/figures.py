"""What a caller may choose about a figure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gpserve.schemas.validation import Source

Format = Literal["png", "svg", "json"]


@dataclass(frozen=True)
class FigureQuery:
    """Each figure takes what applies to it. Names have been checked against the surrogate."""

    format: Format
    fit: int | None = None  # None only if nothing has been fitted
    output: str | None = None
    inputs: list[str] = field(default_factory=list)
    nominal: Mapping[str, float] = field(default_factory=dict)
    source: Source | None = None
    threshold: float | None = None
    seed: int = 0
    wait: float = 30
