"""The places of levels on latent axes, which are fitted like length scales."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.embedding import Embedding, Features

MOST_AXES = 2  # for each input
PROBES = 48  # settings of the other inputs at which levels are first compared


@dataclass(frozen=True)
class Latents:
    """Which feature each of the coordinates (c,) places, and on which axis."""

    features: Features
    placed: Indices
    axes: Indices
    ranks: Indices  # of its axis, among those of its input

    @classmethod
    def of(cls, features: Features, varying: Flags) -> "Latents":
        """`varying` (f,) marks the levels that have runs. Two levels need only their distance."""
        places: list[tuple[int, int, int]] = []
        for j in np.unique(features.inputs):
            levels = np.flatnonzero((features.inputs == j) & (features.levels >= 0) & varying)
            for rank in range(min(MOST_AXES, len(levels) - 2)):
                axis = places[-1][1] + 1 if places else 0
                places += [(level, axis, rank) for level in levels.tolist()]
        return cls(features, *np.array(places, dtype=np.intp).reshape(-1, 3).T)

    @property
    def most_axes(self) -> int:
        """For any one input."""
        return int(self.ranks.max(initial=-1)) + 1

    def __len__(self) -> int:
        return len(self.placed)

    def loadings(self, coordinates: Floats) -> Floats:
        """From features to latent axes, as (f, axes)."""
        loadings = np.zeros((len(self.features), self.axes.max(initial=-1) + 1))
        loadings[self.placed, self.axes] = coordinates
        return loadings

    def suggested_by(self, component: Component, x: Floats) -> Floats:
        """Coordinates (c,) to start from, as far apart as the component's levels are now.

        They are the principal components of what it predicts for each level.
        """
        probes = np.random.default_rng(0).permutation(x)[:PROBES]
        inputs, coordinates = self.features.inputs[self.placed], np.empty(len(self))
        for j in np.unique(inputs):
            levels = self.features.levels[np.unique(self.placed[inputs == j])]
            points = [
                component.points(np.where(np.arange(x.shape[1]) == j, level, probes))
                for level in levels
            ]
            means = np.array([component.posterior.mean(each) for each in points])
            vectors, sizes, _ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
            count = np.sum(inputs == j) // len(levels)
            # An axis along which no levels differ has no gradient, and would stay unused.
            places = vectors[:, :count] * np.maximum(sizes[:count] / (sizes[0] + 1e-300), 0.1)
            radius = np.linalg.norm(np.std([each[0] for each in points], axis=0))
            coordinates[inputs == j] = places.T.ravel() * min(radius, 1.0) * len(levels) ** 0.5
        return coordinates


def embed(
    features: Features, scales: Floats, varying: Flags, latent: Floats, own_scales: Floats
) -> Embedding:
    """From each feature's length scale (f,) and its `latent` loadings (f, axes).

    The axes will be divided by the `own_scales` (d,) of their inputs. A level with no run lies amid
    the others, and as far from there on its own axis as one more level drawn like them would.
    """
    loadings = np.hstack([np.diag(1 / scales), latent[:, latent.any(axis=0)]])
    for j in np.unique(features.inputs):
        is_level = (features.inputs == j) & (features.levels >= 0)
        known, unrun = loadings[is_level & varying], np.flatnonzero(is_level & ~varying)
        if len(known) and len(unrun):
            loadings[unrun] = known.mean(axis=0)
            distance = np.sqrt(known.var(axis=0, ddof=1).sum() * (1 + 1 / len(known)))
            loadings[unrun, unrun] = distance
    return Embedding(features, loadings * own_scales[features.inputs, None])
