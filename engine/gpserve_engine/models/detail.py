"""What a broad surface misses, as a second process that is kriged from the nearest runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.gp.kernels import FAR, Kernel
from gpserve_engine.gp.neighbours import Kriged, krige
from gpserve_engine.gp.posterior import NUGGET
from gpserve_engine.threads import in_threads

LARGEST_NEIGHBOURHOOD = 256
BATCH = 64  # points for one thread at a time


@dataclass(frozen=True)
class DetailProcess:
    """A stationary process of mean 0, with white noise."""

    kernel: Kernel  # radial
    axes: Floats  # (d, d) from the surface's scaled inputs to its own
    variance: float
    white: float  # over the variance


@dataclass(frozen=True)
class Detail:
    """The process on the surface's residuals. Each array is (n,) but `inputs`."""

    process: DetailProcess
    inputs: Floats  # (n, d) the surface's scaled inputs
    residuals: Floats
    known_variance: Floats  # of each run's noise

    @cached_property
    def order(self) -> Indices:
        """With neighbours close together in memory too, a search takes a third of the time."""
        return np.asarray(_tree(self.inputs @ self.process.axes).indices)

    @cached_property
    def tree(self) -> KDTree:
        """Of the runs in that order."""
        return _tree(self.inputs[self.order] @ self.process.axes)

    @cached_property
    def _reach(self) -> float:
        """Where all its neighbours lie to one side of a point, a smooth kernel can run wild."""
        return 2 * float(np.abs(self.residuals).max())

    def take(self, rows: Flags) -> Self:
        parts = ("inputs", "residuals", "known_variance")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def at(self, inputs: Floats, neighbours: int) -> Kriged:
        """At scaled inputs (m, d). The mean is in the residuals' units."""
        process, count = self.process, min(neighbours, len(self.residuals) - 1)
        if count < 1 or not len(inputs):
            zeros = np.zeros(len(inputs))
            return Kriged(zeros, zeros + 1, zeros, zeros)
        tree, std = self.tree, process.variance**0.5
        points = np.clip(inputs @ process.axes, -FAR, FAR)

        def batch(start: int) -> Floats:
            centres = points[start : start + BATCH]
            found = tree.query(centres, count + 1)[1]
            rows = self.order[found]
            offsets, values = tree.data[found] - centres[:, None], self.residuals[rows] / std
            known = np.minimum(self.known_variance[rows] / process.variance, 1e60)
            diagonal = known + (process.white + NUGGET)
            return np.array(krige(process.kernel, offsets, values, diagonal))

        kriged = Kriged(*np.hstack(in_threads(batch, range(0, len(points), BATCH))))
        return kriged._replace(mean=np.clip(std * kriged.mean, -self._reach, self._reach))


def _tree(points: Floats) -> KDTree:
    return KDTree(points, leafsize=128, balanced_tree=False, compact_nodes=False)


class Errors(NamedTuple):
    """The parts (m,) of a prediction's error, on the latent scale."""

    gain: Floats  # the factor on the surface's own error
    detail: Floats  # stds
    white: Floats


@dataclass(frozen=True)
class Neighbourhood:
    """How many neighbours a prediction takes, and what held-out runs say of its error then."""

    size: int
    inflation: float = 1.0  # on all variances
    misfit: float = 1.0  # the usual mean square of the innovations
    misfit_weight: float = 1e30  # how many neighbours it counts as, beside those of the point
    largest_std: float = np.inf  # of the surface, at any but a stray held-out run
    largest_variance: float = 1.0  # of kriging, at any
    least_gain: float = 0.0  # 1 where its doubt is of a kink or a jump, which kriging leaves

    def errors(self, process: DetailProcess, kriged: Kriged, surface_std: Floats) -> Errors:
        """The neighbours remove the same share of the surface's error as of the detail.

        Their misfit scales both, so the std follows how rough the output is nearby. Where either is
        less sure than at any held-out run, calibration says nothing of the excess, and that counts
        in full.
        """
        local = self.misfit_weight + kriged.misfit / self.misfit
        scale = self.inflation * local / (self.misfit_weight + kriged.rows)
        excess = 1 - np.minimum(self.largest_std / np.maximum(surface_std, 1e-300), 1) ** 2
        beyond = np.maximum(kriged.variance - self.largest_variance, 0)
        return Errors(
            gain=np.maximum(np.sqrt(scale * kriged.variance + excess), self.least_gain),
            detail=np.sqrt(process.variance * (scale * (kriged.variance + NUGGET) + beyond)),
            white=np.sqrt(scale * process.variance * process.white),
        )
