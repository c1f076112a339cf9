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
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.screening import FEWEST_ROWS, GAP, LEAST_MISS, Screened, screen
from gpserve_engine.gp.transforms import Identity
from gpserve_engine.models.band import Band

STANDS_OUT = 2.5  # times the upper quartile of the runs' errors
MOST_ROUNDS = 6  # each finds the runs that are wrong in one way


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
    is_flat = np.ptp(runs.y, axis=1) == 0
    crashed = _crashed(runs, is_flat) & ~spared
    for _ in range(MOST_ROUNDS):
        is_out = suspects | crashed
        sketch = _Sketch.of(replace(runs.take(~is_out) if is_out.any() else runs, cheaper=()))
        found = sketch.screened()
        fresh = np.isin(runs.row_ids, found.set_aside) & ~spared
        if not fresh.any() or np.mean(~is_out & ~fresh) < 0.5:
            break
        suspects |= fresh
        doubtful |= fresh & (found.peaks is not None)
    if suspects.any():
        suspects[suspects] = sketch.contradicts(runs.take(suspects))
    return suspects | crashed, doubtful & ~is_flat


def _crashed(runs: FieldRuns, is_flat: Flags) -> Flags:
    """Runs with one value all along, where the others say that the field should vary."""
    if not 0 < is_flat.sum() < len(runs) / 4 or len(np.unique(runs.x, axis=0)) <= FEWEST_ROWS:
        return np.zeros_like(is_flat)
    sizes = runs.scalar(np.where(is_flat, 0, runs.y.std(axis=1)))
    return np.asarray(is_flat & np.isin(runs.row_ids, fit_model(sizes).set_aside))


@dataclass(frozen=True)
class _Sketch:
    """Plain principal components under one kernel, in units of the largest value."""

    runs: FieldRuns
    unit: float
    modes: Modes
    band: Band  # all the scores follow its guide

    @classmethod
    def of(cls, runs: FieldRuns) -> "_Sketch":
        unit = float(max(runs.y.max(), -runs.y.min())) or 1.0
        templates = runs.having(runs.y / unit)
        modes = Modes.none(templates.y.mean(axis=0), Identity()).extended(templates)
        scores = modes.scores(templates)
        return cls(runs, unit, modes, Band(sketched(scores, FitOptions()), scores.y))

    def screened(self) -> Screened:
        """Along the worst run's error, if that stands out."""
        errors, sizes = self.band.errors, np.linalg.norm(self.band.errors, axis=1)
        direction = errors[sizes.argmax()] / (sizes.max() or 1.0)
        along = self.runs.scalar(self.runs.y @ (direction @ self.modes.shapes))
        spread = np.linalg.norm(self.band.followers.std(axis=0))
        if sizes.max() <= max(STANDS_OUT * np.quantile(sizes, 0.75), LEAST_MISS * spread):
            return Screened(along)
        return screen(along, errors @ direction * self.unit, np.full(len(along), self.unit))

    def contradicts(self, others: FieldRuns) -> Flags:
        """Whether each misses by far more than its own runs do, both as it is and in stds."""
        guide, own = self.band.guide, np.linalg.norm(self.band.errors, axis=1)
        means, stds = self.band.moments(others.x)
        expected = self.modes.centre + means[:, 1:] @ self.modes.shapes
        misses = np.linalg.norm(others.y / self.unit - expected, axis=1)
        own_scores = own / guide.held_out(guide.runs, 0.0).std
        # The second largest, since one more wrong run may hide among them.
        is_far = misses > GAP * np.sort(own)[-2]
        return np.asarray(is_far & (misses > GAP * np.sort(own_scores)[-2] * stds))
