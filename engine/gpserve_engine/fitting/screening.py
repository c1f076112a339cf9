"""Find the runs that the others flatly contradict.

One wrong run spoils the fit by which it would be judged. So the worst few are left out, the rest
are fitted, and that is repeated, as in least trimmed squares. A run is contradicted if it then
misses by far more than any other does. It is still kept if something speaks for it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc, chdtrc

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.sketch import Sketch, worst
from gpserve_engine.models.blind_spots import Peaks

FEWEST_ROWS = 5  # besides any that are far from the rest
FEWEST_ON_A_BRANCH = 4
TRIMMED = 0.1
CONCENTRATED = 0.65  # the worst tenth's share of the squared scores; 0.44 for normal errors
LEAST_SCORE = 8.0
GAP = 4.0  # times the largest error of any other run
LEAST_MISS = 0.02  # of the output's std; less does little harm, and may be a fine detail
ABSURD = 1e20  # such as 1e30 needs no fit to be known for a code, if the others are far smaller
NEIGHBOURS = 3


@dataclass(frozen=True)
class Screened:
    kept: Runs
    set_aside: tuple[int, ...] = ()  # ids
    peaks: Peaks | None = None  # over those of them that could be real
    hints_at_a_branch: bool = False  # a run was kept that the others cannot explain


def screen(runs: Runs, errors: Floats, stds: Floats, spared: Flags | bool = False) -> Screened:
    """From the held-out errors (n,) of a fit to the runs, and their stds. `spared` are all kept."""
    scores, far = np.abs(errors) / stds, _far_from_the_rest(runs.y)
    wrong = (np.abs(runs.y) >= ABSURD) & (np.abs(runs.y) > 1e12 * np.abs(runs.y[~far]).max())
    crashed, misses = np.ones(len(runs), dtype=bool), np.zeros(len(runs))
    _, of_row, counts = np.unique(runs.y, return_inverse=True, return_counts=True)
    common = (counts[of_row] > len(runs) / 4) & ~far
    # A plateau is no mistake, and beside it every other run would look like one.
    is_plateau = common.sum() > len(runs) / 2 or _are_clustered(runs.scales.unit(runs.x), common)
    judged = ~(common & is_plateau)
    far |= common & judged
    hints = False
    if (judged & ~far).sum() >= FEWEST_ROWS and (far.any() or _may_be_spoilt(runs, errors, scores)):
        found = _judge(runs.take(judged), scores[judged], far[judged])
        crashed[judged], misses[judged] = found.crashed | wrong[judged], found.misses
        wrong[judged] |= found.wrong
        hints = found.is_otherwise_exact
    wrong &= ~np.asarray(spared)
    if not wrong.any():
        return Screened(runs, hints_at_a_branch=hints)
    kept, possible = runs.take(~wrong), wrong & ~crashed
    peaks = Peaks.of(kept, runs.x[possible], misses[possible]) if possible.any() else None
    return Screened(kept, tuple(sorted(runs.row_ids[wrong].tolist())), peaks, hints)


class _Judgement(NamedTuple):
    wrong: Flags
    crashed: Flags  # the value is a code for failure, and could never be real
    misses: Floats  # in the output's units
    is_otherwise_exact: bool  # but for a few runs that are kept, a fit would be nearly exact


def _judge(runs: Runs, scores: Floats, far: Flags) -> _Judgement:
    values, of_row, counts = np.unique(runs.y, return_inverse=True, return_counts=True)
    repeated = counts[of_row] > 1
    sketch, suspects = _contradicted(
        runs, scores, far | (repeated & np.isin(runs.y, values[[0, -1]]))
    )
    misses, clean = sketch.misses, runs.y[~suspects]
    size = np.abs(misses) / runs.take(~suspects).spread
    stand_out, is_exact = suspects.copy(), np.median(np.abs(misses)) < 1e-4 * clean.std()
    suspects &= np.abs(misses) > LEAST_MISS * clean.std()
    # Runs that cannot predict each other contradict nothing. They may be round-off about a bound.
    suspects &= np.median(np.abs(misses[~suspects])) < 0.6 * clean.std() or repeated
    if not suspects.any():
        return _Judgement(suspects, suspects, misses, bool(is_exact and stand_out.any()))
    is_round = (runs.y == np.round(runs.y)) & (size > 10) & (suspects.sum() < FEWEST_ON_A_BRANCH)
    is_code, certain = repeated | (runs.y == 0) | is_round, is_round | (repeated & (size > 10))
    together = _lie_together(runs, sketch, suspects)
    # A few equal values are a code even side by side. Many are a regime, such as a stalled pump.
    is_regime = together & ~(repeated & (counts[of_row] < FEWEST_ON_A_BRANCH))
    excused = is_regime | _at_a_bound(runs.y, misses, repeated) | _fill_a_level(runs, suspects)
    excused |= ~is_code & _at_an_extreme(runs, misses, suspects)
    # A penalty that fills a region says that the output is unknown there, and not just missing.
    wrong = suspects & (certain | ~excused)
    return _Judgement(
        wrong, is_code & ~together, misses, bool(is_exact and (stand_out & ~wrong).any())
    )


def _may_be_spoilt(runs: Runs, errors: Floats, scores: Floats) -> bool:
    """Most fits are plainly sound, and should not pay for a search."""
    if np.abs(errors).max() <= LEAST_MISS * runs.y.std():
        return False
    share = np.sum(scores[worst(scores, _trimmed(runs))] ** 2) / np.sum(scores**2)
    return bool(share > CONCENTRATED or errors.std() > 0.3 * runs.y.std())


def _trimmed(runs: Runs) -> int:
    return max(round(TRIMMED * len(runs)), 2)


def _far_from_the_rest(y: Floats) -> Flags:
    """A minority that is ten times as far from the median as any of the others is."""
    distances = np.abs(y - np.median(y))
    ordered = np.sort(distances)[int(0.55 * len(y)) :]
    beyond = ordered[1:][(ordered[1:] > 10 * ordered[:-1]) & (ordered[:-1] > 0)]
    return np.asarray(distances >= beyond.min(initial=np.inf))


def _contradicted(runs: Runs, scores: Floats, suspects: Flags) -> tuple[Sketch, Flags]:
    """A fit without the worst runs, and those of them that miss it by a wide margin."""
    if np.sum(~suspects) < len(runs) / 2:
        suspects = _far_from_the_rest(runs.y)
    sketch, trimmed = None, _trimmed(runs)
    for step in range(6):
        spare = int(np.sum(~suspects)) - 3
        out = suspects | worst(np.where(suspects, -1, scores), min(trimmed, spare))
        sketch = Sketch.of(runs, ~out, sketch)
        scores, sizes = sketch.scores, np.abs([sketch.errors, sketch.misses])
        apart = sizes > (GAP + 60 / len(runs)) * sizes[:, ~out].max(axis=1, keepdims=True)
        suspects = apart.any(axis=0) & (scores > LEAST_SCORE)
        # Trim again while one may be hidden among the rest. Then let in all that are not suspect.
        is_hiding = step < 3 and scores[~out].max() > 4 * np.quantile(scores[~out], 0.8)
        if not is_hiding and (not suspects.any() or (suspects == out).all()):
            break
        trimmed = _trimmed(runs) * is_hiding
    assert sketch is not None
    return sketch, suspects


def _at_a_bound(y: Floats, misses: Floats, repeated: Flags) -> Flags:
    """Runs that share the least value, where the others point to a lesser one; or the reverse."""
    return np.asarray(repeated & np.where(misses > 0, y == y.min(), y == y.max()))


def _fill_a_level(runs: Runs, suspects: Flags) -> Flags:
    """Runs of a level that has only suspects. It may just be unlike the other levels."""
    is_unheard = [~np.isin(each, each[~suspects]) for each in runs.x.T[runs.categorical]]
    return np.asarray(np.any(is_unheard, axis=0))


def _lie_together(runs: Runs, sketch: Sketch, suspects: Flags) -> Flags:
    """Suspects that miss the same way in the same place: they show a peak, or another regime."""
    together, unit = np.zeros(len(runs), dtype=bool), runs.scales.unit(runs.x)
    unit, scaled = unit[:, runs.varying], sketch.component.points(runs.x)
    for side in (suspects & (sketch.errors > 0), suspects & (sketch.errors < 0)):
        if (count := side.sum()) < 2:
            continue
        nearby = [_neighbours(points, side).any(axis=1) for points in (unit, scaled)]
        neighbours = count < FEWEST_ON_A_BRANCH and np.mean(nearby, axis=1).max() > 0.66
        neighbours = neighbours or any(_are_clustered(points, side) for points in (unit, scaled))
        ranks = unit.argsort(axis=0).argsort(axis=0)[side]
        on_a_ridge = count > 2 and np.ptp(ranks, axis=0).min() <= count
        together |= side & (neighbours or on_a_ridge)
    return together


def _neighbours(points: Floats, group: Flags) -> Flags:
    """For each of a group (k, NEIGHBOURS), whether the runs nearest to it are of the group too."""
    count = min(NEIGHBOURS + 1, len(points))
    return np.asarray(group[KDTree(points).query(points[group], range(2, count + 1))[1]])


def _are_clustered(points: Floats, group: Flags) -> bool:
    """Whether a group are each other's neighbours, or lie to one side, more than by chance."""
    if (count := int(group.sum())) < 2:
        return False
    chance = (count - 1) / (len(group) - 1)
    # Most neighbours are mutual, so each counts as half a trial.
    kin = _neighbours(points, group)
    are_neighbours = bdtrc(kin.sum() // 2 - 1, kin.size // 2, chance) < 0.02
    shift = (points[group].mean(axis=0) - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    return bool(are_neighbours or chdtrc(len(shift), count * shift @ shift) < 0.003)


def _at_an_extreme(runs: Runs, misses: Floats, suspects: Flags) -> Flags:
    """Runs that the others cannot rule out: at the top of a peak, or out beyond them all."""
    clean, expected = runs.y[~suspects], runs.y - misses
    low, high = np.quantile(clean, [0.05, 0.95])
    # The summit of a peak stands out only as far as its slopes are hard to fit.
    is_summit = np.where(misses > 0, expected > high, expected < low)
    is_summit &= np.abs(misses) < 30 * np.abs(misses[~suspects]).max()
    # Another branch can set in where the other runs end, and leave theirs at a like slope.
    x = runs.x[:, runs.varying]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    beyond, radii = np.zeros(len(runs)), np.linalg.norm(x[suspects], axis=1) + 1e-100
    beyond[suspects] = radii - (x[~suspects] @ x[suspects].T).max(axis=0) / radii
    # Where the others already climb steeply to an extreme, the output may be near a singularity.
    least, most = np.sort(clean)[[2, -3]]
    climb = np.where(misses > 0, expected - most, least - expected)
    is_summit |= np.abs(misses) < 4 * climb * (1 + np.maximum(beyond, 0))
    return np.asarray(is_summit | (np.abs(misses) < clean.std() * beyond))
