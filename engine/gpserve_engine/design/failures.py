"""Where runs fail, as far as the runs so far can tell. Points are coordinates, or levels."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr
from scipy.stats import hypergeom

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.input_types import InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.kernels import MATERN32
from gpserve_engine.models.emulator import Emulator

CLASSIFIED_RUNS = 200  # of either outcome; the most that the regression is fitted to
SAFE = 0.7  # of the best chance of success anywhere
COINCIDENCE = 0.05  # how often failures with no pattern may pass for a limit on some input
ADVANCE = 0.2  # of the way from the last success to the first failure

# The outcome is a step, so the kernel is a rough one. Noise stands for failures with no pattern.
_CLASSIFIER = FitOptions(
    kernel=MATERN32.name,
    trend="constant",
    input_transform="none",
    output_transform="none",
    noise="fit",
    length_scale_bounds=(0.1, 100.0),
    calibrate=False,
)


@dataclass(frozen=True)
class Failures:
    """A regression of the outcome, 1 or -1, which learns what inputs decide; and plain limits."""

    model: Emulator
    neighbours: KDTree  # of all runs, over the model's length scales
    runs: Runs  # all of them, with their outcomes
    best_chance: float
    lower: Floats  # (d,)
    upper: Floats

    @classmethod
    def of(cls, good: Floats, bad: Floats, types: tuple[InputType, ...]) -> "Failures":
        outcomes = np.repeat([1.0, -1.0], [len(good), len(bad)])
        runs = Runs(np.vstack([good, bad]), outcomes, input_types=types)
        order = np.random.default_rng(0).permutation(len(runs))
        chosen = [order[runs.y[order] == outcome][:CLASSIFIED_RUNS] for outcome in (1, -1)]
        model = fit_model(runs.take(np.concatenate(chosen)), _CLASSIFIER)
        neighbours = KDTree(model.scaled_inputs(runs.x))
        best = float(_chance(model, runs.x[chosen[0]]).max())
        below, above = np.where(runs.categorical, np.inf, [_limit(-good, -bad), _limit(good, bad)])
        return cls(model, neighbours, runs, best, -below, above)

    def is_safe(self, points: Floats) -> Flags:
        points = self._at_tried_levels(points)
        _, nearest = self.neighbours.query(self.model.scaled_inputs(points))
        likely = _chance(self.model, points) >= SAFE * self.best_chance
        within = ((points >= self.lower) & (points <= self.upper)).all(axis=1)
        return np.asarray(likely & within & (self.runs.y[nearest] > 0))

    def _at_tried_levels(self, points: Floats) -> Floats:
        """Nothing speaks against a level with no run, so it is judged as the one that does best."""
        points = points.copy()
        for j in np.flatnonzero(self.runs.categorical):
            tried, level = np.unique(self.runs.x[:, j], return_inverse=True)
            best = tried[np.bincount(level, self.runs.y).argmax()]
            points[~np.isin(points[:, j], tried), j] = best
        return points


def _chance(model: Emulator, points: Floats) -> Floats:
    prediction = model.predict(points)
    return np.asarray(ndtr(prediction.mean / (prediction.std + 1e-6)))


def _limit(good: Floats, bad: Floats) -> Floats:
    """An upper limit (d,) on each input whose highest runs failed, more of them than by chance.

    That is the commonest way to fail, and a smooth regression blurs its edge.
    """
    last = good.max(axis=0)
    beyond = (bad > last).sum(axis=0)
    by_chance = hypergeom.pmf(beyond, len(good) + len(bad), len(bad), beyond)
    first = np.where(bad > last, bad, np.inf).min(axis=0)
    is_limit = 2 * len(last) * by_chance < COINCIDENCE
    return np.asarray(np.where(is_limit, last + ADVANCE * (first - last), np.inf))
