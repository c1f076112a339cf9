"""One number for each run of a field, modelled as any scalar is.

The maximum of a predicted field is blunted by truncation, and the field's std says little of its
error. A model of the runs' own maxima is calibrated on just that error, and every analysis and
acquisition of a scalar works on it, at a cost that does not grow with the field's size.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.emulator import Emulator

Summary = Literal["maximum", "minimum", "average"]


def fit_summary(runs: FieldRuns, summary: Summary) -> Emulator:
    """Every run is kept: one whose peak stands out is the likeliest to pass a limit."""
    *cheaper, dear = (_summarise(each, summary) for each in runs.levels)
    return fit_model(replace(dear, cheaper=tuple(cheaper)), FitOptions(outliers="keep"))


def _summarise(runs: FieldRuns, summary: Summary) -> Runs:
    y_std = None if runs.y_std is None else np.nan_to_num(runs.y_std)
    if summary == "average":
        y = np.clip(runs.y.mean(axis=1), *runs.bounds)  # against round-off
        noise = None if y_std is None else np.hypot.reduce(y_std, axis=1) / runs.size
    else:
        find = np.argmax if summary == "maximum" else np.argmin
        where = np.arange(len(runs)), find(runs.y, axis=1)
        y, noise = runs.y[where], None if y_std is None else y_std[where]
    return replace(runs.scalar(y, noise), bounds=runs.bounds)
