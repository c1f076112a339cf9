"""Where a new run may go: not on one that is made or pending, and not where runs fail."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.design.failures import Failures

MOST_PRESUMED = 1_000  # each acquisition factorises their covariance


@dataclass(frozen=True)
class DesignRegion:
    """Each array holds points (m, d) in the user's units."""

    inputs: Inputs
    succeeded: Floats
    failed: Floats
    pending: Floats
    spent: Floats  # other points that must not be suggested, such as test runs
    cheaper: tuple["DesignRegion", ...] = ()  # of lower fidelities, whose failures count too

    @cached_property
    def taken(self) -> KDTree:
        points = np.vstack([self.succeeded, self.failed, self.pending, self.spent])
        return KDTree(self.inputs.coordinates(points))

    @cached_property
    def presumed(self) -> Floats:
        """The points that an acquisition treats as run, though no model has seen them.

        Failed runs are among them: their variance cannot be removed, so it should attract no more.
        """
        return np.vstack([self.failed[-MOST_PRESUMED // 4 :], self.pending])[-MOST_PRESUMED:]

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
        safe = np.ones(len(x), dtype=bool)
        for failures in filter(None, (each._failures for each in (*self.cheaper, self))):
            safe &= failures.is_safe(self._placed(x))
        return safe

    @cached_property
    def _failures(self) -> Failures | None:
        good, bad = (np.unique(self._placed(x), axis=0) for x in (self.succeeded, self.failed))
        if len(good) and len(bad):  # a failure that was run again with success shows nothing
            bad = bad[np.isinf(KDTree(good).query(bad, distance_upper_bound=1e-9)[0])]
        if not len(good) or not len(bad) or len(good) + len(bad) < 3:
            return None
        return Failures.of(good, bad, self._types)

    @cached_property
    def _types(self) -> tuple[InputType, ...]:
        """Of the columns of `_placed`."""
        types = self.inputs.types or (CONTINUOUS,) * len(self.inputs)
        return tuple(InputType(each.levels) for each in types)

    def _placed(self, x: Floats) -> Floats:
        """In coordinates, but for levels, which have no order to measure along."""
        return np.where([bool(each.levels) for each in self._types], x, self.inputs.coordinates(x))


@dataclass
class Batch:
    """The points chosen so far, which later ones must keep away from."""

    region: DesignRegion
    count: int
    x: Floats  # (k, d)

    @classmethod
    def empty(cls, region: DesignRegion, count: int) -> "Batch":
        return cls(region, count, region.pending[:0])

    def add(self, point: Floats) -> None:
        self.x = np.vstack([self.x, point])

    def is_apart(self, coordinates: Floats) -> Flags:
        """Whether each point is clear of the batch and of the pending points."""
        inputs, pending = self.region.inputs, self.region.pending
        spacing = min(0.02, 0.1 * (self.count + len(pending)) ** (-1 / inputs.varying))
        others = KDTree(inputs.coordinates(np.vstack([pending, self.x])))
        return np.asarray(np.isinf(others.query(coordinates, distance_upper_bound=spacing)[0]))
