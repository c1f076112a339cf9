"""What a posterior would learn from runs that have not been made.

The variance that a run removes does not depend on its result, so it is known beforehand. As in
`posterior`, variances are in units of the process variance.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import Kernel
from gpserve_engine.gp.posterior import NUGGET


@dataclass(frozen=True)
class Sites:
    """Points, with all that their covariances under one component need."""

    kernel: Kernel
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
        return self.kernel.cross(self.points, other.points)

    def covariance(self, other: "Sites", correlation: Floats | None = None) -> Floats:
        """(m, k). Overwrites `correlation`, if the caller already has it."""
        covariance = self.correlation(other) if correlation is None else correlation
        covariance -= self.explained @ other.explained.T
        covariance += self.trend.dot(other.trend.T)  # `@` is slow with one column
        return covariance


@dataclass(frozen=True)
class Lookahead:
    """Runs at `anchors` would lower the covariance of any sites by F F', F their `loadings`."""

    anchors: Sites
    whitener: Floats  # (k, k)

    @classmethod
    def of(cls, anchors: Sites, noise: float) -> "Lookahead":
        return cls(anchors, whitener(anchors.covariance(anchors), noise))

    def loadings(self, sites: Sites) -> Floats:
        """(m, k)."""
        return sites.covariance(self.anchors) @ self.whitener


def whitener(covariance: Floats, noise: float) -> Floats:
    """An inverse root of the covariance of some runs, with their noise."""
    values, vectors = np.linalg.eigh(covariance)
    # The most negative eigenvalue shows how much of the others is round-off.
    floor = noise - 2 * values.min(initial=0)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 0) + floor))


@dataclass(frozen=True)
class ComponentBelief:
    """A component as a `Belief`. The latent function is z over its calibrated prior std."""

    component: Component
    presumed: tuple[Floats, ...] = ()  # batches of points that count as run

    @property
    def weight(self) -> float:
        return self.component.weight

    @property
    def run_noise(self) -> float:
        return max(float(np.median(self.component.posterior.value_noise)), NUGGET)

    def mean(self, x: Floats) -> Floats:
        return self.component.posterior.mean(self.component.points(x)) / self._unit

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        sites = Sites.of(self.component, x)
        loadings = self._loadings(sites)
        variance = np.maximum(sites.variance - np.vecdot(loadings, loadings), 0)
        return sites.mean / self._unit, variance

    def covariance(self, x: Floats) -> Floats:
        sites = Sites.of(self.component, x)
        loadings = self._loadings(sites)
        return sites.covariance(sites) - loadings @ loadings.T

    def after(self, x: Floats) -> "ComponentBelief":
        return ComponentBelief(self.component, (*self.presumed, x))

    def output(self, latent: Floats) -> Floats:
        return self.component.hyperparameters.output_transform.inverse(self._unit * latent)

    def output_slope(self, y: Floats) -> Floats:
        return self._unit / self.component.hyperparameters.output_transform.slope(y)

    @property
    def _unit(self) -> float:
        return sqrt(self.component.scale)

    @cached_property
    def _lookahead(self) -> Lookahead:
        return Lookahead.of(Sites.of(self.component, np.vstack(self.presumed)), self.run_noise)

    def _loadings(self, sites: Sites) -> Floats:
        return self._lookahead.loadings(sites) if self.presumed else sites.points[:, :0]
