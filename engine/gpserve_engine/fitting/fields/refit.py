"""Keep what the fit of a field decided, and give it other runs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.aligning import displacements_of
from gpserve_engine.fitting.fields.assembly import Kernels
from gpserve_engine.fitting.fields.bounds import check_bounds
from gpserve_engine.fitting.fields.calibration import widened_for
from gpserve_engine.fitting.fields.checks import check_field, check_logs
from gpserve_engine.fitting.fields.finishing import finished
from gpserve_engine.fitting.fields.forms import Encoded
from gpserve_engine.fitting.fields.guides import relative_sizes, values_at
from gpserve_engine.fitting.fields.modes import Modes
from gpserve_engine.fitting.fields.screening import ScreenedField, screen_field
from gpserve_engine.fitting.fit import DEFAULTS
from gpserve_engine.fitting.refit import condition, on_runs
from gpserve_engine.models.band import Band, can_be_followed
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field

_REMEDY = "fit again without from_fit"
_EXPLANATION = "The encoding, the kernels and the calibration are those of an earlier fit."


def condition_field(field: Field, runs: FieldRuns) -> Field:
    """The field on `runs`. New ones are screened, and what they show that is new adds modes."""
    if runs.size != field.size:
        raise EngineError(f"The earlier fit has {field.size} values, not {runs.size}: {_REMEDY}.")
    check_field(runs, DEFAULTS)
    check_logs(runs, _declared_log(field))
    usable, known = runs.usable(), _known_ids(field)
    screened = screen_field(usable, known) if field.screens else ScreenedField(usable)
    (lower, upper), (least, most) = field.bounds, runs.bounds
    kept = replace(screened.kept, bounds=(max(lower, least), min(upper, most)))
    check_bounds(kept, _REMEDY)

    encoded = _encoded(field, kept)
    field = replace(_conditioned(field, encoded, condition), explanation=(_EXPLANATION,))
    if (is_new := ~np.isin(kept.row_ids, known)).any():
        field = widened_for(_extended(field, encoded), kept, is_new)
    return finished(field, runs, screened)


def field_on_runs(field: Field, runs: FieldRuns) -> Field:
    """The field on these usable runs and nothing more: no mode or std is fitted to new ones."""
    check_logs(runs, _declared_log(field))
    return _conditioned(field, _encoded(field, replace(runs, bounds=field.bounds)), on_runs)


def _conditioned(
    field: Field, encoded: Encoded, condition: Callable[[Emulator, Runs], Emulator]
) -> Field:
    scores, controls = _modes(field).scores(encoded.templates), field.encoding.controls
    pairs = zip(field.bands[:controls], encoded.controls.columns(), strict=True)
    bands, start = [Band.alone(condition(band.guide, each)) for band, each in pairs], 0
    for band in field.bands[controls:]:
        guide = condition(band.guide, scores.column(start))
        bands.append(Band(guide, values_at(guide, scores)[:, start + 1 : start + len(band)]))
        start += len(band)
    own = replace(scores.column(0), bounds=encoded.runs.bounds)
    return replace(field, runs=own, bands=tuple(bands))


def _declared_log(field: Field) -> str:
    return "log" if field.encoding.transform.name == "log" else "none"


def _known_ids(field: Field) -> list[int]:
    return [k for each in (*field.runs.cheaper, field.runs) for k in each.row_ids]


def _modes(field: Field) -> Modes:
    return replace(Modes.none(field.centre, field.encoding.transform), shapes=field.modes)


def _encoded(field: Field, runs: FieldRuns) -> Encoded:
    """Only the earlier runs fill the templates' ends, so that a new one can still be held out."""
    encoding, stacked = field.encoding, runs.stacked()
    displacements = stacked.x[:, :0]
    if alignment := encoding.alignment:
        expected = np.hstack([each.mean(stacked.x) for each in field.bands[: alignment.parameters]])
        seen = encoding.transform.forward(stacked.y / encoding.unit)
        displacements = displacements_of(seen, alignment, expected)
    donors = np.isin(np.concatenate([each.row_ids for each in runs.levels]), _known_ids(field))
    donors[: -len(runs)] &= any(each.draws_on_cheaper_runs for each in field.bands)
    return Encoded.under(runs, encoding, displacements, donors | (donors.sum() < 3))


def _extended(field: Field, encoded: Encoded) -> Field:
    """With modes for what the others leave of the runs. They join the last band if they can."""
    modes, templates = _modes(field), replace(encoded.templates, cheaper=())
    new = modes.extended(templates).part(slice(len(modes), None))
    if not len(new):
        return field
    scores, (*bands, last) = new.scores(templates), field.bands
    can_join = can_be_followed(last.guide) and not last.guide.runs.is_constant
    kernels = Kernels(scores).including(last.guide) if can_join else Kernels.rough(scores, DEFAULTS)
    if not (count := kernels.before_noise(new)):
        return field
    if can_join:
        scores = scores.part(slice(count))
        sizes = relative_sizes(last.guide, scores)
        followers = np.hstack([last.followers, values_at(last.guide, scores) / sizes])
        bands, shapes = [*bands, Band(last.guide, followers)], [new.shapes[:count] * sizes[:, None]]
    else:
        groups = kernels.groups(np.arange(count))
        bands += [last, *(each.band for each in groups)]
        shapes = [new.shapes[each.members] * each.sizes[:, None] for each in groups]
    return replace(field, bands=tuple(bands), modes=np.vstack([field.modes, *shapes]))
