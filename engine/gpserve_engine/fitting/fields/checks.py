"""Reasons to refuse the fit of a field that can be seen at once."""

from dataclasses import replace

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.checks import check_side
from gpserve_engine.fitting.fit import check
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.transforms import TransformName


def check_field(runs: FieldRuns, options: FitOptions) -> None:
    """Raise `EngineError` if these runs cannot be fitted with these options."""
    for name in ("variance", "nugget"):
        if getattr(options, name) is not None:
            raise EngineError(
                f"{name} cannot be given for a field, since each of its modes has its own: "
                "leave it out, or give it for the other outputs alone."
            )
    stacked = runs.stacked()
    # A run's largest value is NaN if it failed, and its mean tells it from another.
    largest = np.maximum(stacked.y.max(axis=1), -stacked.y.min(axis=1))
    noise = None if stacked.y_std is None else stacked.known_noise.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        summaries = largest, stacked.y.mean(axis=1)
    for each in summaries:
        plain = replace(options, output_transform="none")
        check(runs.having(each[:, None], noise).column(0), plain)
    check_logs(runs, options.output_transform)


def check_logs(runs: FieldRuns, transform: TransformName | str) -> None:
    """A log that the user asked for needs all values on one side of its origin."""
    if transform in ("auto", "none"):
        return
    extremes = [
        each.scalar(extreme(each.y, axis=1)).take(each.succeeded)
        for each in runs.levels
        for extreme in (np.min, np.max)
    ]
    both = extremes[0]
    for each in extremes[1:]:
        both = both.joined(each)
    check_side(transform, "output_transform", "the field", both.y, both)
