"""How the error of a `Multifidelity` is shared between points: covariances and joint draws.

At each point its variance is split into what the cheaper level passes on, what the dear runs' own
surface adds, and the rest, which is the correction's. Each part has the correlations of its origin.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.gp.correction import Sites
from gpserve_engine.gp.lookahead import whitener
from gpserve_engine.gp.sampling import correlated
from gpserve_engine.models.emulator import DRAWS, Ensemble
from gpserve_engine.models.ensemble import ANCHORS, mirrored_normals

if TYPE_CHECKING:
    from gpserve_engine.models.fidelities.model import Multifidelity


class _Split(NamedTuple):
    """y = mean + passed (cheap - its mean) + sqrt(share) (alone - its mean) + its own error."""

    mean: Floats
    cheap_mean: Floats
    alone_mean: Floats | float
    passed: Floats
    own_std: Floats
    sites: Sites  # for the heaviest link, with no error in the cheap value

    @classmethod
    def of(cls, model: "Multifidelity", x: Floats) -> "_Split":
        cheap = model.source.at(x)
        alone = model.alone.summarise(x, 0.0, False) if model.alone else None
        found = model.combine(x, cheap, alone, 0.0, include_noise=False)
        left = np.maximum(found.std**2 - (model.share_alone * alone.std**2 if alone else 0), 0)
        coordinates, carried = model.coordinates.at(x), np.zeros(len(x))
        for link in model.links:
            _, variance = link.passed_variance(link.form.sites(coordinates, cheap), model.inflation)
            carried += link.weight * variance / link.form.dear.slope(found.mean) ** 2
        # Near a dear run, less is left in all than the cheap model's error.
        carried = np.minimum((1 - model.share_alone) * carried, left)
        passed, own_std = np.sqrt(carried) / np.maximum(cheap.std, 1e-150), np.sqrt(left - carried)
        sites = model.links[0].form.sites(coordinates, cheap)._replace(error=np.zeros(len(x)))
        return cls(found.mean, cheap.mean, alone.mean if alone else 0.0, passed, own_std, sites)

    def own_covariance(self, model: "Multifidelity") -> Floats:
        covariance = model.links[0].covariance(self.sites, self.sites)
        std = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        correlation = np.clip((covariance + covariance.T) / 2 / np.outer(std, std), -1, 1)
        np.fill_diagonal(correlation, 1)
        return np.asarray(correlation * np.outer(self.own_std, self.own_std))

    def draws(self, cheap: Floats, alone: Floats | float, share: float, own: Floats) -> Floats:
        carried = self.passed * (cheap - self.cheap_mean)
        return np.asarray(self.mean + carried + share**0.5 * (alone - self.alone_mean) + own)


def passed_on(model: "Multifidelity", x: Floats) -> Floats:
    """The factor (m,) by which the cheaper level's error enters the dear one's."""
    return _Split.of(model, x).passed


def split_covariance(model: "Multifidelity", x: Floats) -> tuple[Floats, Floats]:
    """`passed_on`, and the covariance (m, m) of the rest of the error, without noise."""
    split = _Split.of(model, x)
    own = split.own_covariance(model)
    if model.alone:
        own += model.share_alone * model.alone.covariance(x, include_noise=False)
    return split.passed, own


def paths(model: "Multifidelity", x: Floats, count: int, seed: int) -> Floats:
    random = np.random.default_rng(seed)
    x, position = np.unique(x, axis=0, return_inverse=True)
    split, (first, second) = _Split.of(model, x), random.integers(2**62, size=2).tolist()
    cheap = model.source.signal.paths(model.source.pinned(x), count, first)
    alone = model.alone.paths(x, count, second) if model.alone else 0.0
    own = correlated(random.standard_normal((count, len(x))), split.own_covariance(model))
    return split.draws(cheap, alone, model.share_alone, own)[:, position]


def ensemble(model: "Multifidelity", x: Floats, random: np.random.Generator) -> Ensemble:
    """The correction is drawn at a few anchors, kriged from them, and given its full std."""
    source, link = model.source, model.links[0]
    cheap = source.signal.ensemble(source.pinned(x), random)
    alone = model.alone and model.alone.ensemble(x, random)
    anchors = _Split.of(model, x[random.permutation(len(x))[: ANCHORS // 2]]).sites
    among = link.covariance(anchors, anchors)
    root = whitener(among, 1e-6 * np.abs(among).max() + 1e-300)
    normals = random.permutation(mirrored_normals(DRAWS // 2, len(root), random))

    def block(x: Floats) -> Floats:
        split = _Split.of(model, x)
        loadings = link.covariance(split.sites, anchors) @ root
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-300
        own = normals @ loadings.T * split.own_std
        return split.draws(
            cheap(source.pinned(x)), alone(x) if alone else 0.0, model.share_alone, own
        )

    def draws(x: Floats, noise: Floats | None = None) -> Floats:
        values = np.hstack([block(x[rows]) for rows in blocks(len(x), DRAWS, at_least=2048)])
        return values if noise is None else values + noise * model.noise_std(x, values.mean(axis=0))

    return draws
