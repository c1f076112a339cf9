"""Where a new run may go: not on one that is made or pending, and not where runs fail."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.distributions import Inputs
from gpserve_engine.fit import fit_model
from gpserve_engine.model import Model
from gpserve_engine.options import FitOptions
from gpserve_engine.runs import Runs

CLASSIFIED_RUNS = 200  # of either outcome; the most that the model of failures is fitted to
MOST_DUE = 1_000  # each strategy factorises their covariance
SAFE = 0.7  # of the best chance of success anywhere

# The outcome is a step, so the kernel is a rough one. Noise stands for failures with no pattern.
_CLASSIFIER = FitOptions(
    kernel="matern32",
    trend="constant",
    input_transform="none",
    output_transform="none",
    noise="fit",
    length_scale_bounds=(0.1, 100.0),
    calibrate=False,
)


@dataclass(frozen=True)
class Territory:
    """Each array holds points (m, d) in the user's units."""

    inputs: Inputs
    succeeded: Floats
    failed: Floats
    pending: Floats
    spent: Floats  # other points that must not be suggested, such as test runs

    @cached_property
    def taken(self) -> KDTree:
        points = np.vstack([self.succeeded, self.failed, self.pending, self.spent])
        return KDTree(self.inputs.coordinates(points))

    @cached_property
    def due(self) -> Floats:
        """The points that a strategy treats as run, though no model has seen them.

        Failed runs are among them: their variance cannot be removed, so it should attract no more.
        """
        return np.vstack([self.failed[-MOST_DUE // 4 :], self.pending])[-MOST_DUE:]

    def generator(self, seed: int) -> np.random.Generator:
        """Seeded, yet with new candidates once more points are taken."""
        return np.random.default_rng([seed, self.taken.n])

    def is_new(self, x: Floats, count: int) -> Flags:
        """Whether each of x differs from every point taken, if `count` more are to be placed."""
        least = min(1e-4, 0.01 / (self.taken.n + count))
        distances, _ = self.taken.query(self.inputs.coordinates(x), distance_upper_bound=least)
        return np.asarray(np.isinf(distances))

    def is_safe(self, x: Floats) -> Flags:
        """Whether a run at each of x is about as likely to succeed as one anywhere."""
        if self._failures is None:
            return np.ones(len(x), dtype=bool)
        return self._failures.is_safe(self.inputs.coordinates(x))

    @cached_property
    def _failures(self) -> "_Failures | None":
        good, bad = (
            np.unique(self.inputs.coordinates(x), axis=0) for x in (self.succeeded, self.failed)
        )
        if len(good) and len(bad):  # a failure that was run again with success shows nothing
            bad = bad[np.isinf(KDTree(good).query(bad, distance_upper_bound=1e-9)[0])]
        if not len(good) or not len(bad) or len(good) + len(bad) < 3:
            return None
        return _Failures.of(good, bad)


@dataclass(frozen=True)
class _Failures:
    """A regression of the outcome, 1 or -1, on the coordinates. It learns which inputs decide."""

    model: Model
    neighbours: KDTree  # of all runs, over the model's length scales
    outcomes: Floats
    best_chance: float

    @classmethod
    def of(cls, good: Floats, bad: Floats) -> "_Failures":
        runs = Runs(np.vstack([good, bad]), np.repeat([1.0, -1.0], [len(good), len(bad)]))
        order = np.random.default_rng(0).permutation(len(runs))
        chosen = [order[runs.y[order] == outcome][:CLASSIFIED_RUNS] for outcome in (1, -1)]
        model = fit_model(runs.take(np.concatenate(chosen)), _CLASSIFIER)
        neighbours = KDTree(model.components[0].points(runs.x))
        return cls(model, neighbours, runs.y, float(_chance(model, runs.x[chosen[0]]).max()))

    def is_safe(self, coordinates: Floats) -> Flags:
        _, nearest = self.neighbours.query(self.model.components[0].points(coordinates))
        likely = _chance(self.model, coordinates) >= SAFE * self.best_chance
        return np.asarray(likely & (self.outcomes[nearest] > 0))


def _chance(model: Model, coordinates: Floats) -> Floats:
    prediction = model.predict(coordinates)
    return np.asarray(ndtr(prediction.mean / (prediction.std + 1e-6)))


@dataclass
class Batch:
    """The points chosen so far, which later ones must keep away from."""

    territory: Territory
    count: int
    x: Floats  # (k, d)

    @classmethod
    def empty(cls, territory: Territory, count: int) -> "Batch":
        return cls(territory, count, territory.pending[:0])

    def add(self, point: Floats) -> None:
        self.x = np.vstack([self.x, point])

    def is_apart(self, coordinates: Floats) -> Flags:
        """Whether each point is clear of the batch and of the pending points."""
        inputs, pending = self.territory.inputs, self.territory.pending
        spacing = min(0.02, 0.1 * (self.count + len(pending)) ** (-1 / inputs.varying))
        others = KDTree(inputs.coordinates(np.vstack([pending, self.x])))
        return np.asarray(np.isinf(others.query(coordinates, distance_upper_bound=spacing)[0]))
