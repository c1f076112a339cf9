"""Scale a field's std to the errors of whole held-out runs, and shape its intervals.

The scores are modelled as independent, and are not: their errors cancel at some places and add up
at others. So the std gets a factor for each place, and then one for all.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from gpserve_engine.fitting.fields.forms import Encoded
from gpserve_engine.models.emulator import interval_width
from gpserve_engine.models.field import Field

PRIOR_RUNS = 8.0  # the scores' own stds count as this many held-out runs
MARGIN_BY_ROWS = 4.0
HEAVIEST_TAILS = 0.49


def calibrate(field: Field, encoded: Encoded) -> Field:
    runs, controls = encoded.runs, field.encoding.controls
    held, count = field.held_out(runs), len(np.unique(field.runs.groups))
    say = count / (count + PRIOR_RUNS)
    means, stds = zip(*held[controls:], strict=True)
    squares = np.mean((encoded.templates.y - field.centre - np.hstack(means) @ field.modes) ** 2, 0)
    squares = np.maximum(squares - field.truncation - field.noise, 0)
    claimed = np.mean(np.square(stds), axis=1) @ field.profiles + field.truncation
    if squares.sum() > 0:
        shape = squares / claimed * (claimed.sum() / squares.sum())
        field = replace(field, std_factors=np.sqrt(1 + say * (shape - 1)))
    mean, std = field.summary(held)
    z = (np.abs(runs.y - mean) / std)[:, np.ptp(runs.y, axis=0) > 0]
    if not z.size:
        return field
    half, most = np.quantile(z, [0.5, 0.95])
    factor = float(np.clip(most / 1.96 * np.exp(MARGIN_BY_ROWS / count), 0.1, 10) ** say)

    def excess(tail_weight: float) -> float:
        return float(interval_width(0.5, tail_weight) / 1.96 - half / most)

    tail = (
        0.0
        if excess(0) <= 0
        else HEAVIEST_TAILS
        if excess(HEAVIEST_TAILS) >= 0
        else brentq(excess, 0, HEAVIEST_TAILS)
    )
    return replace(
        field, std_factors=factor * field.std_factors, control_factor=factor, tail_weight=tail
    )
