"""Functions that the simulator could be, given the runs: posterior draws that are cheap anywhere.

A joint draw at m points costs m^3, and a statistic needs tens of thousands of points. So each
function is drawn exactly at a few anchors, and kriged from them (Nyström's approximation). What the
anchors leave unexplained is drawn once for each anchor's neighbourhood. Every point thus has its
full variance, and errors that do not average out in the posterior do not average out here.
"""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.fitting.explanation import is_constant
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.lookahead import Lookahead, Sites
from gpserve_engine.gp.posterior import NUGGET, SOLVE_ROWS
from gpserve_engine.models.blend import Model, bounded
from gpserve_engine.models.hyperparameter_samples import apportion, rivals

DRAWS = 192
RIVAL_PAIRS = 8  # of draws, for each rival
ANCHORS = 64
ANCHOR_CANDIDATES = 512
UNEXPLAINED = 0.01  # no more anchors are needed once this share of the variance is left


@dataclass(frozen=True)
class _Family:
    """The draws from one component."""

    component: Component
    lookahead: Lookahead
    normals: Floats  # (draws, k) at the anchors
    local_normals: Floats  # (draws, k) around them

    def latent(self, x: Floats, noise: Floats | None) -> tuple[Floats, Floats]:
        """The mean (m,) and the draws (draws, m), on the scale of the output transform."""
        component, anchors = self.component, self.lookahead.anchors
        sites = Sites.of(component, x)
        correlation = sites.correlation(anchors)
        nearest = correlation.argmax(axis=1)
        loadings = sites.covariance(anchors, correlation) @ self.lookahead.whitener
        rest = component.scale * np.maximum(sites.variance - np.vecdot(loadings, loadings), 0)
        nugget = component.white_variance(include_noise=False)
        draws = self.local_normals.take(nearest, axis=1)
        draws *= np.sqrt(rest + nugget)
        draws += (component.scale**0.5 * self.normals) @ loadings.T
        draws += sites.mean
        if noise is not None:
            draws += (component.white_variance(include_noise=True) - nugget) ** 0.5 * noise
        return sites.mean, draws


@dataclass(frozen=True)
class Ensemble:
    model: Model
    families: tuple[_Family, ...]
    doubts: Floats  # (DRAWS,) each function's multiple of the model's doubt

    @classmethod
    def of(cls, model: Model, x: Floats, random: np.random.Generator) -> "Ensemble":
        """Draw functions that are most faithful around the points x (m, d)."""
        candidates = bounded(x[random.permutation(len(x))[:ANCHOR_CANDIDATES]])
        others = [] if is_constant(model.runs) else rivals(model, random)
        pairs = apportion(DRAWS // 2 - RIVAL_PAIRS * len(others), model.weights)
        pairs += [RIVAL_PAIRS] * len(others)
        families = []
        for component, count in zip([*model.components, *others], pairs, strict=True):
            sites = Sites.of(component, candidates)
            anchors = sites.take(_pivots(sites.covariance(sites), random))
            normals, local = (_mirrored(count, len(anchors.mean), random) for _ in range(2))
            families.append(_Family(component, Lookahead.of(anchors, NUGGET / 10), normals, local))
        return cls(
            model, tuple(families), random.permutation(_mirrored(DRAWS // 2, 1, random))[:, 0]
        )

    def __call__(self, x: Floats, noise: Floats | None = None) -> Floats:
        """Each function's values (DRAWS, m) at x (m, d), plus fitted noise with these scores."""
        values = np.empty((DRAWS, len(x)))
        if is_constant(self.model.runs):
            values[:] = np.median(self.model.runs.y)
            return values
        x = bounded(x)
        for rows in blocks(len(x), DRAWS, at_least=2 * SOLVE_ROWS):
            means, first = [], 0
            for family in self.families:
                mean, draws = family.latent(x[rows], None if noise is None else noise[rows])
                transform = family.component.hyperparameters.output_transform
                values[first : first + len(draws), rows] = transform.inverse(draws)
                means.append(mean)
                first += len(draws)
            doubt = self.model.doubt(x[rows], means[: len(self.model.components)])
            doubted = np.flatnonzero(doubt)
            values[:, rows.start + doubted] += np.outer(self.doubts, doubt[doubted])
        return np.clip(values, -1e140, 1e140, out=values)  # so that sums of squares are finite


def _pivots(covariance: Floats, random: np.random.Generator) -> Indices:
    """Randomly pivoted Cholesky: each pivot is drawn in proportion to the variance left at it."""
    left = np.maximum(covariance.diagonal(), 0) + NUGGET / 10
    enough = max(UNEXPLAINED * left.sum(), len(left) * NUGGET)
    factor, pivots = np.zeros((ANCHORS, len(left))), []
    for k in range(ANCHORS):
        pivot = random.choice(len(left), p=left / left.sum())
        pivots.append(pivot)
        factor[k] = (covariance[pivot] - factor[:, pivot] @ factor) / np.sqrt(left[pivot])
        left = np.maximum(left - factor[k] ** 2, 0)
        if left.sum() <= enough:
            break
    return np.array(pivots)


def _mirrored(pairs: int, size: int, random: np.random.Generator) -> Floats:
    """Normal vectors (2 pairs, size) with their opposites, so that the draws have no bias."""
    half = random.standard_normal((pairs, size))
    return np.vstack([half, -half])
