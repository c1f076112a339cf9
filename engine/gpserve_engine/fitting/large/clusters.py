"""Gather clusters of neighbours, and fit a metric to them. Who is a neighbour depends on it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.fitting.large.metric import Clusters, Metric
from gpserve_engine.gp.kernels import MATERN52
from gpserve_engine.gp.posterior import NUGGET

CLUSTER_ROWS = 200
AXES, CLUSTERS = (8, 16), (16, 24)  # more axes have more to fit
NEAREST = 8
MOST_MIXED_AXES = 40
LEAST_GAIN = 0.01  # in nats for each row


@dataclass(frozen=True)
class Cloud:
    """Rows (n, ...) on a model's scaled inputs and its latent scale."""

    points: Floats
    values: Floats
    known_variance: Floats
    densest: int | None = None  # to gather within random subsets of up to this size, and not in all
    has_level: bool = True

    def clusters(self, axes: Floats) -> Clusters:
        """Each is the rows nearest to a random one."""
        random, points = np.random.default_rng(0), self.points @ axes
        count, densest = min(CLUSTER_ROWS, len(points)), min(self.densest or 0, len(points))

        clusters = round(np.interp(len(axes), AXES, CLUSTERS))

        def nearest(among: Floats) -> Indices:
            distances = cdist(random.choice(among, 1), among, "sqeuclidean")[0]
            return np.argpartition(distances, count - 1)[:count]

        if densest:
            sizes = np.geomspace(min(2 * count, densest), densest, clusters).astype(int)
            subsets = (random.choice(len(points), (size,), replace=False) for size in sizes)
            rows = [each[nearest(points[each])] for each in subsets]
        else:
            rows = [nearest(points) for _ in range(clusters)]
        return Clusters(
            self.points[rows], self.values[rows], self.known_variance[rows], self.has_level
        )

    def audible_axes(self) -> Floats:
        """A stretch (d, d) of inputs that a sample took for idle, so that an effect can be felt."""
        spans = np.ptp(self.points, axis=0)
        return np.diag(np.maximum(0.02 * spans.max() / np.where(spans > 0, spans, np.inf), 1))

    def even_axes(self) -> Floats:
        return np.diag(1 / np.where(np.ptp(self.points, axis=0) > 0, self.points.std(axis=0), 1))

    def fit_fine(self, axes: Floats) -> Metric:
        """From length scales that reach little further than a row's nearest few."""
        clusters = self.clusters(axes)
        points = clusters.points @ axes
        gaps = np.sort([cdist(each[:8], each) for each in points])[..., : NEAREST + 1]
        reach = float(np.median(gaps[..., -1])) or 1.0
        return clusters.fit(Metric(MATERN52, axes / reach, float(self.values.var()), 0.1))

    def with_mixed_axes(self, start: Metric) -> list[Metric]:
        """With length scales alone, and then with mixed axes if that is clearly more probable."""
        clusters, d = self.clusters(start.axes), len(start.axes)
        stretched = clusters.fit(start)
        if not 1 < d <= MOST_MIXED_AXES:
            return [stretched]
        mixed = clusters.fit(replace(stretched, white=max(stretched.white, NUGGET)), mix=True)
        if stretched.cost - mixed.cost < LEAST_GAIN + d**2 / clusters.values.size:
            return [stretched]
        # Its neighbours reach further along what looked idle, which may not be so over that reach.
        return [stretched, self.clusters(mixed.axes).fit(mixed, mix=True)]
