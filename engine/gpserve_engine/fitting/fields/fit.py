"""From the runs of a field to its model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import DEFAULTS, check, fit_model, most_bytes
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.field import Field

MOST_SCORES = 8


def field_bytes(rows: int, inputs: int, size: int) -> int:
    """The memory of the largest model that a fit to this many runs can give."""
    return MOST_SCORES * (most_bytes(rows, inputs) + 8 * size) + 16 * size


def check_field(runs: FieldRuns, options: FitOptions) -> None:
    """Raise `EngineError` if these runs cannot be fitted with these options."""
    check(runs.scalar(runs.y.mean(axis=1)), options)


def fit_field(
    runs: FieldRuns,
    options: FitOptions = DEFAULTS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Field:
    check_field(runs, options)
    usable = runs.usable()
    values = np.vstack([each.y for each in usable.levels])
    centre = values.mean(axis=0)
    _, sizes, modes = np.linalg.svd(values - centre, full_matrices=False)
    modes = modes[: np.clip(np.sum(sizes > 1e-3 * sizes[0]), 1, MOST_SCORES)]
    left = usable.y - centre - (usable.y - centre) @ modes.T @ modes
    scores = []
    for mode in modes:
        scores.append(fit_model(_score(usable, centre, mode), replace(options, outliers="keep")))
        progress(len(scores) / len(modes))
    return Field(
        runs=replace(_score(usable, centre, modes[0]), cheaper=(), bounds=runs.bounds),
        scores=tuple(scores),
        centre=centre,
        modes=modes,
        truncation=np.mean(left**2, axis=0),
        failed_runs=runs.failed,
        warnings=scores[0].warnings,
    )


def condition_field(field: Field, runs: FieldRuns) -> Field:
    """Keep all that was fitted, and take these runs in place of its own."""
    columns = [_score(runs.usable(), field.centre, mode) for mode in field.modes]
    scores = tuple(map(condition, field.scores, columns))
    own = replace(columns[0], cheaper=(), bounds=runs.bounds)
    return replace(field, runs=own, scores=scores, failed_runs=runs.failed)


def _score(runs: FieldRuns, centre: Floats, mode: Floats) -> Runs:
    *cheaper, dear = (each.scalar((each.y - centre) @ mode) for each in runs.levels)
    return replace(dear, cheaper=tuple(cheaper))
