"""Find the runs of a field that the others flatly contradict.

The worst run's held-out error is a direction, along which every run has a number. Those numbers are
screened as a scalar's are. But a narrow feature in a new place also stands out along a direction of
its own, so a suspect must miss, as a whole field, by far more than any other run does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.fields.guides import sketched
from gpserve_engine.fitting.fields.modes import Modes
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.screening import FEWEST_ROWS, GAP, LEAST_MISS, screen
from gpserve_engine.gp.transforms import Identity
from gpserve_engine.models.band import Band

STANDS_OUT = 2.5  # times the upper quartile of the runs' errors
MOST_ROUNDS = 6  # each finds the runs that are wrong in one way
TRUSTED_SHARE = 0.8  # of the runs, at least, when the others' errors are measured


@dataclass(frozen=True)
class ScreenedField:
    kept: FieldRuns
    set_aside: tuple[int, ...] = ()  # ids
    doubtful: Floats | None = None  # (k, d) where a dear run was set aside that could be real


def screen_field(runs: FieldRuns, spared: Sequence[int]) -> ScreenedField:
    """Each fidelity is judged by itself. The runs whose ids are `spared` are all kept."""
    levels, set_aside = [], []
    for each in runs.levels:
        wrong, doubtful = _wrong(each, np.isin(each.row_ids, spared))
        levels.append(each.take(~wrong) if wrong.any() else each)
        set_aside += each.row_ids[wrong].tolist()
    kept = replace(levels[-1], cheaper=tuple(levels[:-1]))
    doubtful &= wrong
    return ScreenedField(
        kept, tuple(sorted(set_aside)), runs.x[doubtful] if doubtful.any() else None
    )


def _wrong(runs: FieldRuns, spared: Flags) -> tuple[Flags, Flags]:
    """The runs that are wrong, and those that are not plainly a code for failure."""
    suspects, doubtful = np.zeros((2, len(runs)), dtype=bool)
    if spared.all() or len(runs) <= FEWEST_ROWS:
        return suspects, doubtful
    for _ in range(MOST_ROUNDS):
        rest = replace(runs.take(~suspects) if suspects.any() else runs, cheaper=())
        sketch = _Sketch.of(rest)
        sizes = np.linalg.norm(sketch.errors, axis=1)
        worst = sketch.errors[sizes.argmax()]
        spread = np.linalg.norm(sketch.scores.std(axis=0))
        if sizes.max() <= max(STANDS_OUT * np.quantile(sizes, 0.75), LEAST_MISS * spread):
            break
        direction = worst / sizes.max()
        along = rest.scalar(rest.y @ (direction @ sketch.modes.shapes))
        found = screen(
            along, sketch.errors @ direction * sketch.unit, np.full(len(rest), sketch.unit)
        )
        fresh = np.isin(runs.row_ids, found.set_aside) & ~spared
        if not fresh.any() or np.mean(~suspects & ~fresh) < 0.5:
            break
        suspects |= fresh
        doubtful |= fresh & (found.peaks is not None)
    if suspects.any():
        misses = np.linalg.norm(
            runs.y[suspects] / sketch.unit - sketch.mean(runs.x[suspects]), axis=1
        )
        suspects[suspects] = misses > GAP * np.sort(sizes)[-2]
    return suspects, doubtful & (np.ptp(runs.y, axis=1) > 0)


@dataclass(frozen=True)
class _Sketch:
    """Plain principal components under one kernel, in units of the largest value."""

    unit: float
    modes: Modes
    band: Band
    scores: Floats  # (n, k)
    errors: Floats  # (n, k) held out

    @classmethod
    def of(cls, runs: FieldRuns) -> "_Sketch":
        unit = float(max(runs.y.max(), -runs.y.min())) or 1.0
        templates = runs.having(runs.y / unit)
        modes = Modes.none(templates.y.mean(axis=0), Identity()).extended(templates)
        scores = modes.scores(templates)
        band = Band(sketched(scores, FitOptions()), scores.y)
        return cls(unit, modes, band, scores.y, band.errors)

    def mean(self, x: Floats) -> Floats:
        return np.asarray(self.modes.centre + self.band.mean(x)[:, 1:] @ self.modes.shapes)
