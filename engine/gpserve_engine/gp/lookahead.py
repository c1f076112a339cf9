"""What a posterior would learn from runs that have not been made.

The variance that a run removes does not depend on its result, so it is known beforehand. As in
`posterior`, variances are in units of the process variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import NUGGET


@dataclass(frozen=True)
class Sites:
    """Points, with all that their covariances under one component need."""

    kernel: str
    points: Floats  # (m, d)
    mean: Floats  # (m,) on the scale of the output transform
    explained: Floats  # (m, n)
    trend: Floats  # (m, p)

    @classmethod
    def of(cls, component: Component, x: Floats) -> "Sites":
        points, posterior = component.points(x), component.posterior
        return cls(posterior.kernel, points, *posterior.project(points))

    def take(self, rows: Indices) -> "Sites":
        parts = (self.points, self.mean, self.explained, self.trend)
        return Sites(self.kernel, *(part[rows] for part in parts))

    @cached_property
    def variance(self) -> Floats:
        """(m,)."""
        explained = np.einsum("ij,ij->i", self.explained, self.explained)
        return np.asarray(np.maximum(1 - explained + np.vecdot(self.trend, self.trend), 0))

    def correlation(self, other: "Sites") -> Floats:
        """Before any run, as (m, k)."""
        return KERNELS[self.kernel].cross(self.points, other.points)

    def covariance(self, other: "Sites", correlation: Floats | None = None) -> Floats:
        """(m, k). Overwrites `correlation`, if the caller already has it."""
        covariance = self.correlation(other) if correlation is None else correlation
        covariance -= self.explained @ other.explained.T
        covariance += self.trend @ other.trend.T
        return covariance


@dataclass(frozen=True)
class Lookahead:
    """Runs at `anchors` would lower the covariance of any sites by F F', F their `loadings`."""

    anchors: Sites
    whitener: Floats  # (k, k) an inverse root of the anchors' covariance

    @classmethod
    def of(cls, anchors: Sites, noise: float) -> "Lookahead":
        values, vectors = np.linalg.eigh(anchors.covariance(anchors))
        # The most negative eigenvalue shows how much of the others is round-off.
        floor = noise - 2 * values.min(initial=0)
        return cls(anchors, vectors / np.sqrt(np.maximum(values, 0) + floor))

    def loadings(self, sites: Sites) -> Floats:
        """(m, k)."""
        return sites.covariance(self.anchors) @ self.whitener

    def variance(self, sites: Sites) -> Floats:
        """What would be left (m,)."""
        loadings = self.loadings(sites)
        return np.asarray(np.maximum(sites.variance - np.vecdot(loadings, loadings), 0))


def run_noise(component: Component) -> float:
    """The variance with which a new run would be observed."""
    return max(float(np.median(component.posterior.diagonal)), NUGGET)
