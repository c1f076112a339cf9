"""Find the wrong runs among very many: each misses a pilot by far more than its neighbours do."""

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.screening import LEAST_MISS, LEAST_SCORE, Screened
from gpserve_engine.models.blind_spots import Peaks
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.layers import layers
from gpserve_engine.models.surfaces import surface_mean
from gpserve_engine.models.two_scale import TwoScale

NEIGHBOURS = 24
GAP = 15.0  # times the miss of most of them; up to a quarter may be wrong too
MOST_PEAKS = 100  # more lone runs than this are no features of the output


def screen_many(
    runs: Runs, pilot: Emulator, codes: Floats, spared: Flags | bool = False
) -> Screened:
    """`pilot` is one that no wrong run has spoilt. `codes` are values that stand for failure."""
    misses, is_code = np.abs(runs.y - _rough_median(pilot, runs.x)), np.isin(runs.y, codes)
    least = max(LEAST_MISS * pilot.runs.y.std(), GAP * np.median(misses))
    suspects = np.flatnonzero((misses > least) & ~is_code & ~np.asarray(spared))
    if len(suspects):
        predicted, known = (
            pilot.without_blind_spots.predict(runs.x[suspects]),
            runs.known_noise[suspects],
        )
        suspects = suspects[misses[suspects] > LEAST_SCORE * np.hypot(predicted.std, known)]
    if len(suspects):
        points = pilot.scaled_inputs(runs.x)
        tree = KDTree(points[~is_code], balanced_tree=False)
        nearby = misses[~is_code][tree.query(points[suspects], NEIGHBOURS + 1)[1]]
        suspects = suspects[misses[suspects] > GAP * np.quantile(nearby, 0.75, axis=1)]
    wrong = is_code & ~np.asarray(spared)
    wrong[suspects] = True
    if not wrong.any():
        return Screened(runs)
    kept, possible = runs.take(~wrong), suspects[misses[suspects] < 100 * pilot.runs.spread]
    has_peaks = 0 < len(possible) <= MOST_PEAKS
    peaks = Peaks.of(kept, runs.x[possible], misses[possible]) if has_peaks else None
    return Screened(kept, tuple(np.sort(runs.row_ids[wrong]).tolist()), peaks)


def _rough_median(model: Emulator, x: Floats) -> Floats:
    """It needs no variance, and so is far quicker than the model's mean."""
    if isinstance(core := layers(model)[-1], TwoScale):
        return core.transform.inverse(surface_mean(core.parts[0], x))
    belief = core.beliefs()[0]
    return np.clip(belief.output(surface_mean(belief, x)), *model.bounds)


def failure_codes(runs: Runs, set_aside: tuple[int, ...]) -> Floats:
    """The values that several of the runs that were set aside share."""
    values, counts = np.unique(runs.y[np.isin(runs.row_ids, set_aside)], return_counts=True)
    return np.asarray(values[counts > 1])
