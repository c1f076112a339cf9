"""What a fitted or conditioned field says of itself and of its runs."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.fields.explanation import warnings
from gpserve_engine.fitting.fields.screening import ScreenedField
from gpserve_engine.models.band import Band
from gpserve_engine.models.blind_spots import Peaks
from gpserve_engine.models.field import STEP, Field
from gpserve_engine.models.hedged import Hedged

PROBES = 4  # runs at which the bands' weights are measured


def finished(field: Field, runs: FieldRuns, screened: ScreenedField) -> Field:
    """`runs` are all that were given, of which the field has those that were kept."""
    field = replace(field, band_weights=_band_weights(field))
    if screened.doubtful is not None:
        field = _with_peaks(field, screened.doubtful)
    failed = sum(each.failed for each in runs.levels)
    field = replace(field, failed_runs=failed, set_aside=screened.set_aside)
    return replace(field, warnings=tuple(warnings(field, screened.kept)))


def _band_weights(field: Field) -> Floats:
    """The field's variance, averaged over its values, for a unit of each band's."""
    x = field.runs.x[:: 1 + len(field.runs) // PROBES]
    exact = field.exact_bands(x)
    bare, weights = replace(field, truncation=0 * field.truncation), []
    for k, (mean, std) in enumerate(exact):
        moved = bare.summary([*exact[:k], (mean, std + STEP), *exact[k + 1 :]], include_noise=False)
        weights.append(np.mean((moved[1] / STEP) ** 2))
    return np.array(weights)


def _with_peaks(field: Field, x: Floats) -> Field:
    """Wide and flagged around the runs at x, which were set aside, in case they were right."""
    bands = list(field.bands)
    for k, band in enumerate(bands):
        guide = band.guide
        if guide is field.scores[0]:
            peaks = Peaks.of(guide.runs, x, np.full(len(x), guide.runs.spread))
            hedged = guide if isinstance(guide, Hedged) else Hedged(parts=(guide,), runs=guide.runs)
            bands[k] = Band(
                replace(hedged, blind_spots=(*hedged.blind_spots, peaks)), band.followers
            )
    return replace(field, bands=tuple(bands))
