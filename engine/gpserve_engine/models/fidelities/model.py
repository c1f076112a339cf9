"""The dearest level: a mixture of links from a cheaper level, and of a surface of its own.

The cheaper level's model may be of this kind too, so any number of levels make a chain.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp import sampling
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.transforms import Log
from gpserve_engine.models.beliefs import MomentBelief
from gpserve_engine.models.differences import central_differences, tangent
from gpserve_engine.models.emulator import Belief, Emulator, Ensemble, Prediction
from gpserve_engine.models.fidelities import errors
from gpserve_engine.models.fidelities.coordinates import Coordinates
from gpserve_engine.models.fidelities.link import Link, mixed, pooled
from gpserve_engine.models.fidelities.source import Source, without_noise
from gpserve_engine.models.support import Support, bounded

STEP = 1e-5  # of each input's range; a link's variance has too few digits for a smaller one


@dataclass(frozen=True, kw_only=True)
class Multifidelity(Emulator):
    source: Source
    coordinates: Coordinates
    links: tuple[Link, ...]  # heaviest first
    alone: Emulator | None = None  # of the dear runs by themselves
    share_alone: float = 0.0
    inflation: float = 1.0  # calibration's factor on the links' std
    noise_inflation: float = 1.0

    def summarise(self, x: Floats, width: float, include_noise: bool) -> Prediction:
        x = bounded(x)
        alone = self.alone.summarise(x, width, include_noise) if self.alone else None
        return self.combine(x, self.source.at(x), alone, width, include_noise)

    def combine(
        self,
        x: Floats,
        cheap: Prediction,
        alone: Prediction | None,
        width: float,
        include_noise: bool,
    ) -> Prediction:
        """From the predictions at x of the source and of `alone`."""
        coordinates, parts = self.coordinates.at(x), []
        for link, resolution in zip(self.links, self.resolutions, strict=True):
            sites = link.form.sites(coordinates, cheap)
            mean, variance = pooled(link.shares[:, None], *link.correction.moments(sites))
            variance = link.calibrated(sites, variance, self.inflation)
            variance = np.maximum(variance, np.minimum(sites.error, resolution) ** 2)
            found = link.summary(sites, mean, variance + self.link_noise(link) ** 2, width)
            if not include_noise and self.link_noise(link):
                found = replace(link.summary(sites, mean, variance, width), mean=found.mean)
            parts.append(found)
        return self._mixed(np.array([[each.weight] for each in self.links]), parts, alone, width)

    def held_out(self, runs: Runs, width: float, groups: Indices | None = None) -> Prediction:
        """The samples are weighed again without each group, so that they do not flatter."""
        labels, theirs = runs.groups if groups is None else groups, runs.find(self.runs.x)
        own = np.where(theirs < 0, -1, labels[theirs])
        pairs = [(np.flatnonzero(labels == k), np.flatnonzero(own == k)) for k in {*own} - {-1}]
        coordinates, cheap = self.coordinates.at(runs.x), self.source.held_out(runs.x)
        log_jacobians = np.zeros(len(runs))
        parts, log_shares = [], []
        for link in self.links:
            sites = link.form.sites(coordinates, cheap)
            means, variances, log_densities = link.correction.held_out(sites, pairs)
            for asked, rows in pairs:
                log_jacobians[asked] = np.log(link.form.dear.slope(self.runs.y[rows])).sum()
            log_weights = link.log_weights[:, None] - log_densities - log_jacobians
            mean, variance = pooled(softmax(log_weights, axis=0), means, variances)
            variance = link.calibrated(sites, variance, self.inflation) + self.link_noise(link) ** 2
            parts.append(link.summary(sites, mean, variance, width))
            log_shares.append(logsumexp(log_weights, axis=0))
        alone = self.alone.held_out(runs, width, groups) if self.alone else None
        return self._mixed(softmax(log_shares, axis=0), parts, alone, width)

    def _mixed(
        self, shares: Floats, parts: list[Prediction], alone: Prediction | None, width: float
    ) -> Prediction:
        found = mixed(shares, parts, width)
        if alone:
            found = mixed(np.c_[[1 - self.share_alone, self.share_alone]], [found, alone], width)
        lower, upper = (np.clip(end, *self.bounds) for end in (found.lower, found.upper))
        return replace(found, lower=lower, upper=upper)

    @cached_property
    def resolutions(self) -> list[float]:
        """On each link's scale. A dear run cancels the source's error, but not its round-off."""
        y, resolution = self.source.model.runs.y, self.source.resolution
        return [float(np.max(resolution * each.form.cheap.slope(y))) for each in self.links]

    def link_noise(self, link: Link) -> float:
        """The std of a new run's noise, on the link's scale."""
        return self.noise_inflation * link.typical(link.correction.terms.noise)

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        each = [k.weight * (self.link_noise(k) / k.form.dear.slope(y)) ** 2 for k in self.links]
        variance = (1 - self.share_alone) * np.sum(each, axis=0)
        if self.alone:
            variance += self.share_alone * self.alone.noise_std(x, y) ** 2
        return np.asarray(np.sqrt(variance))

    def mean(self, x: Floats) -> Floats:
        return self.summarise(x, 0.0, True).mean

    def gradient(self, x: Floats) -> Floats:
        return self._gradient(x, "mean")

    def std_gradient(self, x: Floats) -> Floats:
        return self._gradient(x, "std")

    def _gradient(self, x: Floats, quantity: str) -> Floats:
        def evaluate(centres: Floats, around: Floats) -> Floats:
            cheap = tangent(self.source.signal, *map(self.source.pinned, (centres, around)))
            alone = tangent(self.alone, centres, around) if self.alone else None
            found = self.combine(around.reshape(-1, x.shape[1]), cheap, alone, 0.0, True)
            return np.asarray(getattr(found, quantity))

        return central_differences(bounded(x), self.support, evaluate, STEP)

    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        passed, total = errors.split_covariance(self, bounded(x))
        total += passed[:, None] * self.source.signal.covariance(self.source.pinned(x)) * passed
        np.fill_diagonal(total, self.summarise(x, 0.0, include_noise).std ** 2)
        return total

    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        return np.clip(errors.paths(self, bounded(x), count, seed), *self.bounds)

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        return self.surface.prior_paths(x, count, seed)

    def ensemble(self, x: Floats, random: np.random.Generator) -> Ensemble:
        draws = errors.ensemble(self, bounded(x), random)
        return lambda x, noise=None: np.clip(draws(bounded(x), noise), *self.bounds)

    def condition(self, runs: Runs) -> Self:
        """The cheaper levels stay as they are: `refit.condition` gives them other runs too."""
        return replace(self, alone=self.alone and self.alone.condition(runs)).relinked(runs)

    def relinked(self, runs: Runs) -> Self:
        """With its links on these runs, and each sample weighed by how likely it finds them."""
        coordinates, cheap, links = self.coordinates.at(runs.x), self.source.at(runs.x), []
        for old in self.links:
            sites = old.form.sites(coordinates, cheap)
            new = Link.of(old.form, old.correction.terms, old.log_weights, runs, sites)
            gain = new.log_likelihood(runs) - old.log_likelihood(self.runs)
            links.append(replace(new, log_weights=old.log_weights + gain))
        total = logsumexp(np.concatenate([each.log_weights for each in links]))
        links = [replace(each, log_weights=each.log_weights - total) for each in links]
        return replace(self, runs=runs, links=tuple(sorted(links, key=lambda each: -each.weight)))

    def beliefs(self) -> list[Belief]:
        return [MomentBelief(self)]

    @property
    def _leans_on_alone(self) -> bool:
        return self.share_alone > 0.5

    @cached_property
    def support(self) -> Support:
        """That of the runs of both levels, with the blind spots of the one that it leans on."""
        if self.alone and self._leans_on_alone:
            return self.alone.support
        cheap = self.source.model.support
        x = np.vstack([self.runs.x, cheap.lower, cheap.upper])
        both = replace(self.runs, x=x, y=np.resize(self.runs.y, len(x)))
        return replace(Support.of(both, []), blind_spots=self.source.blind_spots)

    @property
    def surface(self) -> Emulator:
        return (self.alone if self.alone and self._leans_on_alone else self.source.model).surface

    @property
    def processes(self) -> tuple[Component, ...]:
        return self.surface.processes

    @property
    def bounds(self) -> tuple[float, float]:
        transform = self.links[0].form.dear.transform
        if not (isinstance(transform, Log) and transform.declared):
            return -np.inf, np.inf
        return (transform.near, np.inf) if transform.sign > 0 else (-np.inf, -transform.near)

    @property
    def without_blind_spots(self) -> Emulator:
        source = replace(self.source, model=self.source.model.without_blind_spots)
        return replace(self, source=source, alone=self.alone and self.alone.without_blind_spots)

    def scaled_inputs(self, x: Floats) -> Floats:
        return self.surface.scaled_inputs(x)

    @property
    def parts(self) -> Iterator[Emulator]:
        return filter(None, [self.source.model, self.alone])

    @property
    def samples(self) -> int:
        return sum(len(each.log_weights) for each in self.links)

    @property
    def nbytes(self) -> int:
        rows, columns = len(self.runs), len(self.coordinates.owners)
        own = 8 * rows * (2 * self.samples * (rows + 1) + len(self.links) * (columns + 4))
        return own + sum(each.nbytes for each in self.parts)

    @property
    def operations_per_point(self) -> int:
        rows, columns = len(self.runs), len(self.coordinates.owners)
        own = self.samples * rows * (2 * rows + 4 * columns + 300)
        return own + sum(each.operations_per_point for each in self.parts)

    def path_operations(self, points: int) -> int:
        own = 2 * sampling.path_operations(points, self.runs.x.shape[1])
        own += 3 * points * self.operations_per_point
        return own + sum(each.path_operations(points) for each in self.parts)


@without_noise.register
def _(model: Multifidelity) -> Emulator:
    return replace(model, noise_inflation=0.0, alone=model.alone and without_noise(model.alone))


def errors_by_level(model: Emulator, x: Floats) -> dict[int, tuple[Floats, Floats]]:
    """What each level that a model draws on adds to the covariance (m, m) of its error.

    Beside it is the variance (m,) of the noise in a run at that level, as it would be passed on.
    """
    model, x = model.unbounded, bounded(x)
    noise = np.hypot(model.noise_std(x, model.mean(x)), np.median(model.runs.known_noise)) ** 2
    if not isinstance(model, Multifidelity):
        return {len(model.runs.cheaper): (model.covariance(x, include_noise=False), noise)}
    passed, own = errors.split_covariance(model, x)
    cheaper = errors_by_level(model.source.model, model.source.pinned(x))
    found = {
        k: (passed[:, None] * c * passed, passed * n * passed) for k, (c, n) in cheaper.items()
    }
    return found | {len(model.runs.cheaper): (own, noise)}
