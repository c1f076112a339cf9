"""Scale a field's std to the errors of whole held-out runs, and shape its intervals.

Each score is calibrated by itself, and as if it were independent of the rest. Their sum is then
mostly too wide. But held-out errors flatter, since the modes, the encoding and the choice of
kernels have all seen the runs, and the more so the fewer runs there are for each input.
`benchmarks/fields.py` checks the constants.
"""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.refit import SURPRISING
from gpserve_engine.models.emulator import interval_width
from gpserve_engine.models.field import Field

# In narrowing the std, the scores' own calibration counts as this many held-out runs; and as
# more where the modes are so few that there is little to cancel.
PRIOR_RUNS = 20.0
MARGIN, MARGIN_BY_INPUTS = 0.05, 1.2  # logs of factors; the second for each input a run
LARGEST_MARGIN = 0.5
LARGEST_FACTOR = 10.0
TAIL_WEIGHTS = np.linspace(0, 0.48, 25)
MOST_VALUES = 2_000_000  # that are held out


def calibrate(field: Field, runs: FieldRuns) -> Field:
    """`runs` are those that it has."""
    scores = _distances(field, runs, _some(runs))
    if not scores.any():
        return field
    count, half, most = len(field.runs.independent_x), *np.quantile(scores, [0.5, 0.95])
    needed = float(np.clip(most / interval_width(0.95, 0.0), 1 / LARGEST_FACTOR, LARGEST_FACTOR))
    margin = flattery(field)
    prior = PRIOR_RUNS * (1 + 2 / len(field.modes))
    factor = margin * needed ** (count / (count + prior) if needed < 1 else 1)
    # The tails are as heavy as it takes for the 50% interval to hold half of the errors.
    widths = np.array([interval_width(0.5, float(each)) for each in TAIL_WEIGHTS])
    tail_weight = TAIL_WEIGHTS[np.abs(widths - half * margin / factor).argmin()]
    return replace(field, std_factor=float(factor), tail_weight=float(tail_weight))


def widened_for(field: Field, runs: FieldRuns, is_new: Flags) -> Field:
    """With a wider std, if the held-out errors of its new runs (n,) are larger than it allows.

    A guide sees only its own score, and not what its followers or the modes have missed.
    """
    scores = _distances(field, runs, np.flatnonzero(is_new)[_some(runs.take(is_new))])
    if not (field.scores[0].is_calibrated and scores.any()):
        return field
    needed = min(float(np.quantile(scores, 0.95)) / interval_width(0.95, 0.0), LARGEST_FACTOR)
    return replace(field, std_factor=field.std_factor * needed) if needed > SURPRISING else field


def flattery(field: Field) -> float:
    """About how many times larger its errors are on new runs than on held-out ones."""
    crowding = field.runs.varying.sum() / len(field.runs.independent_x)
    return float(np.exp(min(MARGIN + MARGIN_BY_INPUTS * crowding, LARGEST_MARGIN)))


def held_out_error(field: Field, runs: FieldRuns) -> float:
    """The root mean square, over the std of the runs; 0 if they are all the same."""
    rows, unit = _some(runs), field.encoding.unit
    errors = (runs.y[rows] - field.leave_one_out(runs, rows=rows).mean) / unit
    spread = np.linalg.norm((runs.y[rows] - runs.y.mean(axis=0)) / unit)
    return float(np.linalg.norm(errors) / spread) if spread else 0.0


def _distances(field: Field, runs: FieldRuns, rows: Indices) -> Floats:
    """The sizes of these runs' held-out errors, in stds, at the points that vary."""
    held = field.leave_one_out(runs, rows=rows)
    return np.asarray(np.abs(runs.y[rows] - held.mean) / held.std)[:, np.ptp(runs.y, axis=0) > 0]


def _some(runs: FieldRuns) -> Indices:
    return np.arange(0, len(runs), 1 + runs.y.size // MOST_VALUES)
