"""Functions that the simulator could be, given the runs: posterior draws that are cheap anywhere.

A joint draw at m points costs m^3, and a statistic needs tens of thousands of points. So each
function is drawn exactly at a few anchors, and kriged from them (Nyström's approximation). What the
anchors leave unexplained is drawn once for each anchor's neighbourhood. Every point thus has its
full variance, and errors that do not average out in the posterior do not average out here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.expansion import Expansion
from gpserve_engine.gp.lookahead import Lookahead, Sites
from gpserve_engine.gp.posterior import NUGGET, SOLVE_ROWS
from gpserve_engine.models.emulator import DRAWS
from gpserve_engine.models.hyperparameter_samples import apportion, hyperparameter_samples
from gpserve_engine.models.support import bounded
from gpserve_engine.threads import in_threads

SAMPLE_PAIRS = 8  # of draws, for each hyperparameter sample
ANCHORS = 64
ANCHOR_CANDIDATES = 512
SIZE_SPREAD = 0.6  # the std of the log of an error's size
UNEXPLAINED = 0.01  # no more anchors are needed once this share of the variance is left

# From points, and each component's latent mean at them.
ExtrapolationStd = Callable[[Floats, Sequence[Floats]], Floats]


@dataclass(frozen=True)
class _Family:
    """The draws from one component."""

    component: Component
    lookahead: Lookahead
    normals: Floats  # (draws, k) at the anchors
    local_normals: Floats  # (draws, k) around them

    @cached_property
    def _anchors(self) -> Expansion:
        return Expansion(self.lookahead.anchors.kernel, self.lookahead.anchors.points)

    def latent(self, x: Floats, noise: Floats | None) -> tuple[Floats, Floats]:
        """The mean (m,) and the draws (draws, m), on the scale of the output transform."""
        component, anchors = self.component, self.lookahead.anchors
        sites = Sites.of(component, x)
        correlation = self._anchors.cross(sites.points)  # (k, m)
        nearest = correlation.argmax(axis=0)
        loadings = self.lookahead.whitener.T @ anchors.covariance(sites, correlation)
        explained = np.einsum("km,km->m", loadings, loadings)
        rest = component.scale * np.maximum(sites.variance - explained, 0)
        nugget = component.white_variance(include_noise=False)
        draws = self.local_normals.take(nearest, axis=1)
        draws *= np.sqrt(rest + nugget)
        draws += (component.scale**0.5 * self.normals) @ loadings
        draws += sites.mean
        if noise is not None:
            draws += (component.white_variance(include_noise=True) - nugget) ** 0.5 * noise
        return sites.mean, draws


@dataclass(frozen=True)
class BlendEnsemble:
    components: Sequence[Component]
    families: tuple[_Family, ...]  # one for each component, then for each hyperparameter sample
    bounds: Floats  # (2,)
    extrapolation_std: ExtrapolationStd
    extrapolation_scores: Floats  # (DRAWS,) each function's multiple of that std

    @classmethod
    def of(
        cls,
        components: Sequence[Component],
        runs: Runs,
        bounds: tuple[float, float],
        extrapolation_std: ExtrapolationStd,
        x: Floats,
        random: np.random.Generator,
    ) -> "BlendEnsemble":
        candidates = bounded(x[random.permutation(len(x))[:ANCHOR_CANDIDATES]])
        calibrated = components[0].inflation is not None
        others = hyperparameter_samples(components, runs, random) if calibrated else []
        pairs = apportion(DRAWS // 2 - SAMPLE_PAIRS * len(others), components)
        pairs += [SAMPLE_PAIRS] * len(others)
        sizes = iter(
            np.split(_error_sizes(random) if calibrated else np.ones(DRAWS // 2), np.cumsum(pairs))
        )
        families = []
        for component, count in zip([*components, *others], pairs, strict=True):
            sites = Sites.of(component, candidates)
            anchors = sites.take(_pivots(sites.covariance(sites), random))
            normals, local = (mirrored_normals(count, len(anchors.mean), random) for _ in range(2))
            size = np.tile(next(sizes), 2)[:, None]
            normals, local = size * normals, size * local
            families.append(_Family(component, Lookahead.of(anchors, NUGGET / 10), normals, local))
        scores = random.permutation(mirrored_normals(DRAWS // 2, 1, random))[:, 0]
        finite = np.clip(bounds, -1e140, 1e140)  # so that sums of squares are too
        return cls(components, tuple(families), finite, extrapolation_std, scores)

    def __call__(self, x: Floats, noise: Floats | None = None) -> Floats:
        values = np.empty((DRAWS, len(x)))
        x = bounded(x)

        def fill(rows: slice) -> None:
            means, first = [], 0
            for family in self.families:
                mean, draws = family.latent(x[rows], None if noise is None else noise[rows])
                transform = family.component.hyperparameters.output_transform
                values[first : first + len(draws), rows] = transform.inverse(draws)
                means.append(mean)
                first += len(draws)
            std = self.extrapolation_std(x[rows], means[: len(self.components)])
            outside = np.flatnonzero(std)
            values[:, rows.start + outside] += np.outer(self.extrapolation_scores, std[outside])

        in_threads(fill, blocks(len(x), DRAWS, at_least=4 * SOLVE_ROWS))
        return np.clip(values, *self.bounds, out=values)


def _error_sizes(random: np.random.Generator) -> Floats:
    """A factor on the error of each pair of functions, with a mean square of 1.

    Calibration knows the size of the error only roughly. Were every function to have just that
    size, all would agree on how far it fattens a tail.
    """
    sizes = np.exp(SIZE_SPREAD * ndtri((np.arange(DRAWS // 2) + 0.5) / (DRAWS // 2)))
    return np.asarray(random.permutation(sizes / np.sqrt(np.mean(sizes**2))))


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


def mirrored_normals(pairs: int, size: int, random: np.random.Generator) -> Floats:
    """Normal vectors (2 pairs, size) with their opposites, so that the draws have no bias."""
    half = random.standard_normal((pairs, size))
    return np.vstack([half, -half])
