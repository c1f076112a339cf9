"""Find the wrong runs among very many: each misses a pilot by far more than its neighbours do."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import thinned
from gpserve_engine.fitting.screening import LEAST_MISS, LEAST_SCORE, Screened
from gpserve_engine.models.blind_spots import Peaks
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.layers import layers
from gpserve_engine.models.surfaces import surface_mean
from gpserve_engine.models.two_scale import TwoScale

NEIGHBOURS = 24
GAP = 15.0  # times the miss of most of them; up to a quarter may be wrong too
MOST_PEAKS = 100  # more lone runs than this are no features of the output
FAR, IMPOSSIBLE, ABSURD = 10.0, 100.0, 1e12  # misses, in ranges of the output


def screen_many(runs: Runs, pilot: Emulator, spared: Flags | bool = False) -> Screened:
    """`pilot` is one that no wrong run has spoilt. `spared` are all kept."""
    errors = runs.y - _rough_median(pilot, runs.x)
    misses, sizes = np.abs(errors), np.abs(errors) / pilot.runs.spread
    is_code = _is_code(runs, pilot.set_aside, misses) | (sizes > ABSURD)
    is_code &= ~np.asarray(spared)
    is_suspect = _stands_out(runs, pilot, misses, ~(is_code | spared))
    if 2 * np.sum(runs.y == np.median(runs.y)) >= len(runs):
        is_suspect &= sizes > FAR  # beside a plateau, every other run would look like a mistake
    if not (is_code | is_suspect).any():
        return Screened(runs)

    points = pilot.scaled_inputs(runs.x)
    tree, sides = KDTree(points, balanced_tree=False), np.sign(errors) * (is_code | is_suspect)
    # A code that is far off is set aside wherever it lies, so some of those can stand for all.
    wrong = is_code & (sizes > FAR)
    judged = np.union1d(np.flatnonzero(sides * ~wrong), thinned(np.flatnonzero(wrong)))
    nearby = tree.query(points[judged], min(NEIGHBOURS + 1, len(runs)))[1]
    together = _lie_together(sides, judged, nearby)
    usual = np.quantile((misses * ~is_code)[nearby], 0.75, axis=1)
    is_excused = together & (sizes[judged] < IMPOSSIBLE)
    wrong[judged] |= ~is_excused & (is_code[judged] | (misses[judged] > GAP * usual))
    if not wrong.any():
        return Screened(runs)

    # A penalty that fills a region says that the output is unknown there, and not just missing.
    lone = np.flatnonzero(wrong & ~is_code & (sizes < IMPOSSIBLE))
    domed = judged[together & wrong[judged]]
    if len(lone) <= MOST_PEAKS:
        domed = np.append(domed, lone)
    kept = runs.take(~wrong)
    peaks = Peaks.of(kept, runs.x[domed], misses[domed]) if len(domed) else None
    return Screened(kept, tuple(np.sort(runs.row_ids[wrong]).tolist()), peaks)


def _rough_median(model: Emulator, x: Floats) -> Floats:
    """It needs no variance, and so is far quicker than the model's mean."""
    if isinstance(core := layers(model)[-1], TwoScale):
        return core.transform.inverse(surface_mean(core.parts[0], x))
    belief = core.beliefs()[0]
    return np.clip(belief.output(surface_mean(belief, x)), *model.bounds)


def _is_code(runs: Runs, set_aside: tuple[int, ...], misses: Floats) -> Flags:
    """A value stands for failure if one run with it was set aside, and most of several miss."""
    _, value, counts = np.unique(runs.y, return_inverse=True, return_counts=True)
    missing = np.bincount(value, misses > 4 * np.median(misses))
    is_code = (missing > 1) & (missing > 0.75 * counts)
    return is_code[value] & np.isin(value, value[np.isin(runs.row_ids, set_aside)])


def _stands_out(runs: Runs, pilot: Emulator, misses: Floats, among: Flags) -> Flags:
    """Runs that miss by far more than most do, and than the pilot expects of them."""
    found = among & (misses > max(LEAST_MISS * pilot.runs.y.std(), GAP * np.median(misses)))
    if len(rows := np.flatnonzero(found)):
        predicted = pilot.without_blind_spots.predict(runs.x[rows])
        allowed = LEAST_SCORE * np.hypot(predicted.std, runs.known_noise[rows])
        found[rows] = np.abs(runs.y[rows] - predicted.mean) > allowed
    return found


def _lie_together(sides: Floats, rows: Indices, nearby: Indices) -> Flags:
    """Whether more neighbours miss the same way than by chance: they show a peak, or a regime."""
    is_kin = (sides[nearby] == sides[rows, None]) & (nearby != rows[:, None])
    count = np.where(sides[rows] > 0, np.sum(sides > 0), np.sum(sides < 0))
    chance = bdtrc(is_kin.sum(axis=1) - 1, NEIGHBOURS, (count - 1) / len(sides))
    return np.asarray(chance * count < 0.005)
