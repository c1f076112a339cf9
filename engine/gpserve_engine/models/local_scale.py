"""A factor on the std that follows the held-out errors of nearby runs.

A stationary process spreads its error evenly. Beside a peak or a front it is then too sure, and
on a plain too cautious.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.gp.kernels import FAR

NEIGHBOURS = 4  # the weights fall off over the distance to this many runs
SAME_PLACE = 1e-20  # a squared distance that only round-off gives


@dataclass(frozen=True)
class LocalScale:
    """s^2 = (1 + sum w z^2) / (1 + sum w), with w = 4 / (1 + r^2)^4 at a distance r from a run."""

    origin: Floats  # (d,)
    units: Floats  # (d,) of distance
    centres: Floats  # (k, d) the runs, in those units
    squares: Floats  # (k,) z^2: their held-out errors over their stds, squared

    @classmethod
    def of(cls, x: Floats, scaled: Floats, squares: Floats) -> "LocalScale":
        """`scaled` are the same points as `x` (k, d), on the model's own axes."""
        origin, width = x.min(axis=0), np.ptp(x, axis=0)
        own, embedded = np.split(np.ptp(scaled, axis=0), [len(width)])
        spans = np.where(own > 0, own, embedded.max(initial=0))
        units = np.where(width > 0, width, 1) / np.maximum(spans, 1e-30)
        distinct = np.unique((x - origin) / units, axis=0)
        nearest = KDTree(distinct).query(distinct, [min(NEIGHBOURS + 1, len(distinct))])[0]
        units *= np.median(nearest)
        return cls(origin, units, (x - origin) / units, squares)

    def including(self, x: Floats, squares: Floats) -> "LocalScale":
        """With more runs, whose errors are in stds that already have this scale."""
        centres = np.vstack([self.centres, (x - self.origin) / self.units])
        return replace(
            self, centres=centres, squares=np.append(self.squares, squares * self.at(x) ** 2)
        )

    def at(self, x: Floats) -> Floats:
        points, scale = np.clip((x - self.origin) / self.units, -FAR, FAR), np.empty(len(x))
        for rows in blocks(len(x), len(self.centres)):
            squared = cdist(points[rows], self.centres, "sqeuclidean")
            # No run has a say at its own place, so that leave-one-out stays honest.
            is_apart = squared > SAME_PLACE
            squared += 1
            for _ in range(2):
                squared *= squared
            weights = np.divide(is_apart, squared, out=squared)  # w / 4
            scale[rows] = np.sqrt((0.25 + weights @ self.squares) / (0.25 + weights.sum(axis=1)))
        return scale
