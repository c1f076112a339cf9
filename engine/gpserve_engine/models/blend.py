"""A weighted mixture of Gaussian processes, all conditioned on the same runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import NO_BOUNDS, Runs, members
from gpserve_engine.gp import sampling
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.gp.lookahead import ComponentBelief
from gpserve_engine.gp.transforms import Log, Transform
from gpserve_engine.models.differences import central_differences
from gpserve_engine.models.emulator import DRAWS, Belief, Emulator, Ensemble, Prediction
from gpserve_engine.models.ensemble import BlendEnsemble
from gpserve_engine.models.support import Support, bounded


@dataclass(frozen=True, kw_only=True)
class Blend(Emulator):
    components: tuple[Component, ...]  # heaviest first; the weights sum to 1
    # A branch is meant to be continued past its own runs, so it adds no extrapolation std.
    is_branch: bool = False

    @property
    def processes(self) -> tuple[Component, ...]:
        return self.components

    @cached_property
    def support(self) -> Support:
        transforms = [each.hyperparameters.input_transforms for each in self.components]
        return Support.of(self.runs, transforms)

    @property
    def warp(self) -> Transform:
        return self.components[0].hyperparameters.output_transform

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return self.warp.bounds

    @cached_property
    def weights(self) -> Floats:
        return np.array([each.weight for each in self.components])

    @property
    def size(self) -> int:
        """The rows of K: one for each run, and one for each derivative that is used."""
        return max(len(each.posterior.weights) for each in self.components)

    @property
    def nbytes(self) -> int:
        return blend_bytes(self.size, len(self.runs.x.T), len(self.components))

    @cached_property
    def operations_per_point(self) -> int:
        count, inputs = self.size, len(self.runs.x.T)
        kernels = [each.hyperparameters.kernel for each in self.components]
        profiles = sum(each.profiles_per_pair(inputs) for each in kernels)
        return count * (len(kernels) * (count + 10 * inputs) + 100 * profiles)

    def path_operations(self, points: int) -> int:
        each = sampling.path_operations(points, self.runs.x.shape[1])
        return len(self.components) * each + 2 * points * self.operations_per_point

    def scaled_inputs(self, x: Floats) -> Floats:
        first = self.components[0]
        return np.clip(first.hyperparameters.scaled(x, first.centre), -FAR, FAR)

    def condition(self, runs: Runs) -> Self:
        return replace(self, runs=runs, components=tuple(each.on(runs) for each in self.components))

    def beliefs(self) -> list[Belief]:
        return [ComponentBelief(each) for each in self.components]

    def mean(self, x: Floats) -> Floats:
        means = [each.mean(bounded(x)) for each in self.components]
        return np.tensordot(self.weights, means, axes=1)

    def gradient(self, x: Floats) -> Floats:
        gradients = [each.gradient(bounded(x)) for each in self.components]
        return np.tensordot(self.weights, gradients, axes=1)

    def summarise(self, x: Floats, width: float, include_noise: bool) -> Prediction:
        x = bounded(x)
        return self._combine(x, [each.latent(x) for each in self.components], width, include_noise)

    def held_out(self, runs: Runs, width: float, groups: Indices | None = None) -> Prediction:
        own, theirs = self.runs.find(runs.x), runs.find(self.runs.x)
        labels = (runs.groups if groups is None else groups)[theirs]
        together = members(np.where(theirs < 0, len(runs) + self.runs.sites.of_row, labels))
        latents = []
        for each in self.components:
            errors, variances = each.posterior.leave_one_out(together)
            mean = (each.hyperparameters.output_transform.forward(self.runs.y) - errors)[own]
            variance = each.scale * np.maximum(variances - each.posterior.value_noise, 0)[own]
            if (own < 0).any():
                mean[own < 0], variance[own < 0] = each.latent(runs.x[own < 0])
            latents.append((mean, variance))
        return self._combine(runs.x, latents, width, include_noise=True)

    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        x = bounded(x)
        mean = self.mean(x)
        latent_means = [each.posterior.mean(each.points(x)) for each in self.components]
        added = self._extrapolation_std(x, latent_means)
        total = np.outer(added, added)
        for each in self.components:
            offset = each.mean(x) - mean
            total += each.weight * (each.covariance(x, include_noise) + np.outer(offset, offset))
        return total

    def std_gradient(self, x: Floats) -> Floats:
        # A posterior's variance is a small difference of large terms, so differences of it are
        # mostly round-off. Each posterior is therefore replaced by its exact tangent. What follows
        # it, the transforms and the blend, is well conditioned, and central differences serve.
        def evaluate(centres: Floats, around: Floats) -> Floats:
            latents = [each.latent_tangent(centres, around) for each in self.components]
            return self._combine(around.reshape(-1, x.shape[1]), latents, 0.0, True).std

        return central_differences(bounded(x), self.support, evaluate)

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        std = np.zeros_like(y)
        for each in self.components:
            noise = each.white_variance(True) - each.white_variance(False)
            slope = each.hyperparameters.output_transform.slope(y)
            std = np.hypot(std, (each.weight * noise) ** 0.5 / slope)
        return std

    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        """Each path comes from one component, chosen by weight."""
        distinct, position = np.unique(bounded(x), axis=0, return_inverse=True)
        random = np.random.default_rng(seed)
        source = random.choice(len(self.components), size=count, p=self.weights)
        normals = random.standard_normal((count, len(distinct)))
        paths, means = np.empty_like(normals), []
        for k, each in enumerate(self.components):
            points = each.points(distinct)
            means.append(each.posterior.mean(points))
            if (own := source == k).any():
                covariance = each.scale * each.posterior.covariance(points, points)
                latent = means[-1] + sampling.correlated(normals[own], covariance)
                paths[own] = each.hyperparameters.output_transform.inverse(latent)
        paths += np.outer(random.standard_normal(count), self._extrapolation_std(distinct, means))
        return self._confine(paths)[:, position]

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        """From the heaviest component's prior, about its fitted trend."""
        component, x = self.components[0], bounded(x)
        hyper = component.hyperparameters
        unit_paths = sampling.prior_paths(hyper.kernel, component.points(x), count, seed)
        return hyper.output_transform.inverse(component.trend(x) + hyper.variance**0.5 * unit_paths)

    def ensemble(self, x: Floats, random: np.random.Generator) -> Ensemble:
        if self.runs.is_constant:
            return lambda x, noise=None: np.full((DRAWS, len(x)), np.median(self.runs.y))
        return BlendEnsemble.of(
            self.components, self.runs, self.bounds, self._extrapolation_std, x, random
        )

    def _combine(
        self, x: Floats, latents: Sequence[tuple[Floats, Floats]], width: float, include_noise: bool
    ) -> Prediction:
        """Combine each component's `latent`, counting their disagreement as uncertainty."""
        pairs = zip(self.components, latents, strict=True)
        parts = [each.summary(*latent, width, include_noise) for each, latent in pairs]
        added = self._extrapolation_std(x, [mean for mean, _ in latents])
        if len(parts) == 1 and not np.count_nonzero(added):
            return Prediction(
                parts[0].mean, np.sqrt(parts[0].variance), parts[0].lower, parts[0].upper
            )
        means, variances, lowers, medians, uppers = np.array(parts).transpose(1, 0, 2)
        average = self.weights.dot
        mean, median = average(means), average(medians)
        extra = average(np.square(means - mean)) + added * added
        down = np.sqrt(average(np.square(medians - lowers)) + width**2 * extra)
        up = np.sqrt(average(np.square(uppers - medians)) + width**2 * extra)
        return Prediction(
            mean,
            np.sqrt(average(variances) + extra),
            self._confine(median - down),
            self._confine(median + up),
        )

    def _confine(self, values: Floats) -> Floats:
        return values if self.bounds == NO_BOUNDS else np.clip(values, *self.bounds)

    def _extrapolation_std(self, x: Floats, latent_means: Sequence[Floats]) -> Floats:
        """The std (m,) added where the inputs or the output have left the range that runs support.

        A transform that suits the data says nothing about what lies past them, however sure the
        process is on its scale. This is taken as one error shared by all points.
        """
        if self.is_branch or not self.is_calibrated:
            return np.zeros(len(x))
        added = by_distance = self.support.extrapolation_std(x)
        outside = np.count_nonzero(by_distance)
        for each, mean in zip(self.components, latent_means, strict=True):
            transform = each.hyperparameters.output_transform
            if isinstance(transform, Log) and not transform.declared:
                added = added + each.weight * transform.departure(mean)
                if outside:
                    added += each.weight * by_distance * (transform.magnification(mean) - 1)
        return np.minimum(added, 1e150)


def blend_bytes(rows: int, inputs: int, components: int) -> int:
    """The memory of a blend, nearly all of which is the factors of K."""
    return 8 * rows * ((rows + 2 * inputs + 4) * components + inputs + 3)
