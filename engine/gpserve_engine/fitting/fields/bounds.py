"""Bounds on all of a field's values: those that were declared, and those that the runs show."""

from dataclasses import replace

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import NO_BOUNDS
from gpserve_engine.fitting.pile_up import with_shown_bounds
from gpserve_engine.models.bounded import within_bounds


def check_bounds(runs: FieldRuns, remedy: str) -> None:
    """Refuse a run that is further past a bound than a solver's tolerance or its noise explains."""
    if runs.bounds != NO_BOUNDS:
        extremes = np.append(runs.y.min(axis=1), runs.y.max(axis=1))
        twice = runs.scalar(runs.y[:, 0], runs.known_noise.max(axis=1))
        within_bounds(replace(twice.joined(twice), y=extremes, bounds=runs.bounds), remedy)


def shown_bounds(runs: FieldRuns) -> tuple[float, float]:
    """The declared bounds, or the field's least or greatest value if runs pile up on it."""
    bounds = list(runs.bounds)
    for side, extreme in enumerate((runs.y.min(), runs.y.max())):
        # The place that speaks best is the one where half of the runs have that value.
        place = np.abs(np.mean(runs.y == extreme, axis=0) - 0.5).argmin()
        if with_shown_bounds(runs.scalar(runs.y[:, place])).bounds[side] == extreme:
            bounds[side] = float(np.clip(extreme, *runs.bounds))
    return bounds[0], bounds[1]
