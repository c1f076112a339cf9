"""Fits side by side."""

from gpserve.schemas.base import Answer, Caveat, Computed
from gpserve.schemas.validation import Source, Verdict

MOST_FITS = 8


class ComparedFit(Answer):
    """Errors on the runs that the fits share, as in a validation. null is undefined."""

    fit: int
    rmse: Computed
    relative_l2: float | None
    coverage_2sigma: float | None
    verdict: Verdict
    """That of the fit's own validation, on all of its runs."""
    warnings: list[Caveat]
    """Those of the fit."""


class OutputComparison(Answer):
    based_on: Source
    count: int
    """The runs that every one of these fits is scored on."""
    fits: list[ComparedFit]
    """Those that have a model of this output."""


class Comparison(Answer):
    outputs: dict[str, OutputComparison]
