"""What the fit of a field chose and why, and what the user should know, in plain words."""

from collections.abc import Iterator

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.explanation import NO_SKILL, about_set_aside, has_skill
from gpserve_engine.fitting.explanation import warnings as scalar_warnings
from gpserve_engine.fitting.fields.calibration import flattery, held_out_error
from gpserve_engine.fitting.fields.selection import Trial, best_of
from gpserve_engine.gp.transforms import Log
from gpserve_engine.models.alignment import Warp
from gpserve_engine.models.emulator import Notice
from gpserve_engine.models.field import Field
from gpserve_engine.wording import percent

SLIGHT = 1e-3  # of the range; less noise may be only the error of resampling
_OF_THE_WHOLE_FIELD = ("set_aside", "constant_output", "no_skill")


def warnings(field: Field, runs: FieldRuns) -> Iterator[Notice]:
    """`runs` are those that it has. What they show of the design is the same for every score."""
    leader = field.scores[0]
    if field.set_aside:
        yield Notice("set_aside", about_set_aside(field))
    if all(each.guide.runs.is_constant for each in field.bands):
        message = "The field is the same in every run, so that is the prediction."
        yield Notice("constant_output", message)
    elif not _has_skill(field, runs):
        yield NO_SKILL
    own = leader.warnings or scalar_warnings(leader, 0.0)
    yield from (each for each in own if each.code not in _OF_THE_WHOLE_FIELD)


def _has_skill(field: Field, runs: FieldRuns) -> bool:
    score, share = field.scores[0].runs, flattery(field) * held_out_error(field, runs)
    return has_skill(score, float(share * score.y.std()))


def explain(field: Field, trials: list[Trial]) -> Iterator[str]:
    encoding, bands = field.encoding, field.bands[field.encoding.controls :]
    if isinstance(encoding.transform, Log):
        yield "The field is modelled on a log scale."
    if alignment := encoding.alignment:
        shape = alignment.lattice.shape
        where = f" on a grid of {' by '.join(map(str, shape))}" * (len(shape) > 1)
        yield (
            f"The field's features move from run to run, so the runs are aligned by "
            f"{_named(alignment.warps[0])}{where}. That has a model of its own, whose error is "
            "counted in the std."
        )
    if encoding.has_amplitude:
        yield "Each run is divided by its amplitude, which has a model of its own."
    if (best := best_of(trials)) is not trials[0]:
        yield (
            f"Of {len(trials)} forms, that predicts runs left out best: in a quick fit it has "
            f"{percent(best.error / trials[0].error)} of the error of the field as it is."
        )
    modes, kernels = _counted(len(field.modes), "mode"), _counted(len(bands), "kernel")
    yield f"The {field.size:,} values are reduced to {modes}, with {kernels} in all."
    if field.runs.cheaper:
        count = sum(each.draws_on_cheaper_runs for each in field.bands)
        helped = _counted(count, "score") if count else "nothing"
        yield f"The cheaper runs help to predict {helped}."
    x = field.runs.x[:: 1 + len(field.runs) // 4]
    noise = np.mean(field.noise_std(x)) if field.noise.any() else 0.0
    if noise > SLIGHT * np.ptp(field.central(x)):
        yield f"The values scatter by about {noise:.2g} from one to the next, fitted as noise."
    for side, bound in zip(("below", "above"), field.bounds, strict=True):
        if np.isfinite(bound):
            yield f"No prediction goes {side} {bound:.6g}."
    if field.std_factor != 1:
        yield (
            f"The std is that of the scores times {field.std_factor:.2g}, from the errors of "
            "whole held-out runs."
        )
    for each in field.scores[0].explanation:
        yield f"For the heaviest score: {each[0].lower()}{each[1:]}"


def _named(warp: Warp) -> str:
    return " and ".join(["a shift"] * warp.shifts + ["a stretch"] * warp.stretches)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
