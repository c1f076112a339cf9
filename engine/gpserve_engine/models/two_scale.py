"""The model of more runs than one factor can hold: a broad surface, and detail from neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import set_apart, thinned
from gpserve_engine.gp import moments
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import SQUARED_EXPONENTIAL
from gpserve_engine.gp.transforms import Log, Transform
from gpserve_engine.models.beliefs import MomentBelief
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.composite import Composite, DrawCombiner
from gpserve_engine.models.detail import Detail, DetailProcess, Neighbourhood
from gpserve_engine.models.emulator import Belief, Emulator, Ensemble, Prediction
from gpserve_engine.models.ensemble import mirrored_normals
from gpserve_engine.models.support import bounded
from gpserve_engine.models.surfaces import enriched_surface, inducing_surface, surface_mean

LARGEST_FOLD = 0.25  # of the runs
WAVES = 128  # in each draw of the detail's error


class _Latent(NamedTuple):
    """Each (m,)."""

    mean: Floats
    gain: Floats  # the factor on the surface's error
    own: Floats  # the std of the error that is not the surface's
    noise: Floats


@dataclass(frozen=True, kw_only=True)
class TwoScale(Composite):
    """transform(y) = surface + detail + white noise. The surface is its one part."""

    transform: Transform
    surface_noise: float  # the std that the surface takes for noise, and leaves to the detail
    process: DetailProcess
    residuals: Floats  # (n,) of the surface
    is_noisy: bool  # the white part is noise in the runs, and not detail too fine to resolve
    fine: Neighbourhood
    coarse: Neighbourhood  # for analyses, which ask about tens of thousands of points
    noise_inflation: float = 1.0  # 0 where its noise is not to be passed on

    @cached_property
    def detail(self) -> Detail:
        runs = self.runs
        known = (runs.known_noise * self.transform.slope(runs.y)) ** 2
        return Detail(self.process, self.scaled_inputs(runs.x), self.residuals, known)

    @cached_property
    def unseen(self) -> Runs:
        return self.runs.take(thinned(set_apart(self.runs)[0]))

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        (surface,) = parts
        return self._summary(self._latent(x, surface), surface.std, width, include_noise)

    def summarise(self, x: Floats, width: float, include_noise: bool) -> Prediction:
        x = bounded(x)
        return self.combine(x, [self._surface(x)], width, include_noise)

    def held_out(self, runs: Runs, width: float, groups: Indices | None = None) -> Prediction:
        """Many groups are left out at a time, and the surface is conditioned on the rest."""
        own, labels = self.runs.find(runs.x), self.runs.groups
        share = len(np.unique(labels[own])) / (labels.max() + 1)
        fold = (labels[own] if groups is None else groups) % ceil(share / LARGEST_FOLD)
        found = np.empty((4, len(runs)))
        for rows in (fold == k for k in np.unique(fold)):
            others = self.runs.take(~np.isin(labels, labels[own[rows & (own >= 0)]]))
            predicted = self.condition(others).summarise(runs.x[rows], width, True)
            found[:, rows] = list(vars(predicted).values())
        return Prediction(*found)

    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        x = bounded(x)
        surface = self._surface(x)
        latent, points = self._latent(x, surface), self._in_spacings(x)
        shared = np.outer(latent.gain, latent.gain) * self.parts[0].covariance(x)
        shared += np.outer(latent.own, latent.own) * SQUARED_EXPONENTIAL.cross(points, points)
        std = np.sqrt(shared.diagonal() + include_noise * latent.noise**2) + 1e-150
        correlation = np.clip(shared / np.outer(std, std), -1, 1)
        np.fill_diagonal(correlation, 1)
        beyond = self._departure(latent.mean)
        within = moments.covariance(self.transform, latent.mean, std, correlation)
        return np.asarray(within + np.outer(beyond, beyond))

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        """The detail's error is a sum of random waves, which are as long as runs are apart."""
        frequencies = random.standard_normal((len(self.process.axes), WAVES // 2))
        normals = random.permutation(mirrored_normals(-(-count // 2), WAVES + 1, random))[:count]

        def combine(x: Floats, draws: list[Floats], noise: Floats | None) -> Floats:
            surface, phases = self._surface(x), self._in_spacings(x) @ frequencies
            latent = self._latent(x, surface)
            waves = np.hstack([np.cos(phases), np.sin(phases)]) * (2 / WAVES) ** 0.5
            z = latent.gain * (draws[0] - surface.mean) + latent.own * (normals[:, 1:] @ waves.T)
            z += latent.mean if noise is None else latent.mean + latent.noise * noise
            beyond: Floats = normals[:, :1] * self._departure(latent.mean)
            return self.transform.inverse(z) + beyond

        return combine

    def ensemble(self, x: Floats, random: np.random.Generator) -> Ensemble:
        return Composite.ensemble(self._coarsened, x, random)

    def beliefs(self) -> list[Belief]:
        return [MomentBelief(self._coarsened)]

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        return self.transform.inverse(self.parts[0].prior_paths(x, count, seed))

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        return self._noise / self.transform.slope(y)

    def condition(self, runs: Runs) -> Self:
        if isinstance(self.parts[0], Blend):
            hyper = replace(self.processes[0].hyperparameters, noise=self.surface_noise)
            surface: Emulator = inducing_surface(hyper, runs)
        else:
            surface = enriched_surface(self.parts[0], runs)
        residuals = self.transform.forward(runs.y) - surface_mean(surface, runs.x)
        return replace(self, parts=(surface,), runs=runs, residuals=residuals)

    @property
    def warp(self) -> Transform:
        return self.transform

    @property
    def bounds(self) -> tuple[float, float]:
        return self.transform.bounds

    @property
    def processes(self) -> tuple[Component, ...]:
        """The surface's, with the transform and the noise that are held here."""
        own: dict[str, Any] = {"output_transform": self.transform, "noise": self._noise}
        return tuple(
            replace(each, hyperparameters=replace(each.hyperparameters, **own))
            for each in self.parts[0].processes
        )

    @property
    def nbytes(self) -> int:
        return self.parts[0].nbytes + row_bytes(len(self.runs), len(self.process.axes))

    @property
    def operations_per_point(self) -> int:
        size, axes = self.fine.size, len(self.process.axes)
        search = min(len(self.runs), size * 2 ** min(axes, 10)) * 10 * axes
        return super().operations_per_point + size**2 * (size + 300) + search

    def path_operations(self, points: int) -> int:
        return super().path_operations(points) + points * self.operations_per_point

    @property
    def _noise(self) -> float:
        variance = self.fine.inflation * self.process.variance * self.process.white
        return float(self.is_noisy * self.noise_inflation * variance**0.5)

    @cached_property
    def _coarsened(self) -> Self:
        model = replace(self, fine=self.coarse)
        vars(model)["detail"] = self.detail
        return model

    def _surface(self, x: Floats) -> Prediction:
        return self.parts[0].summarise(x, 0.0, True)

    def _latent(self, x: Floats, surface: Prediction) -> _Latent:
        kriged = self.detail.at(self.scaled_inputs(x), self.fine.size)
        gain, own, white = self.fine.errors(self.process, kriged, surface.std)
        if self.is_noisy:
            return _Latent(surface.mean + kriged.mean, gain, own, self.noise_inflation * white)
        return _Latent(surface.mean + kriged.mean, gain, np.hypot(own, white), 0 * white)

    def _summary(
        self, latent: _Latent, surface_std: Floats, width: float, include_noise: bool
    ) -> Prediction:
        """The mean is that of a new evaluation, whether or not the spread includes its noise."""
        std = np.hypot(latent.gain * surface_std, latent.own)
        found = noisy = moments.summary(
            self.transform, latent.mean, np.hypot(std, latent.noise), width
        )
        if not include_noise:
            found = moments.summary(self.transform, latent.mean, std, width)
        within = Prediction(noisy.mean, np.sqrt(found.variance), found.lower, found.upper)
        return within.widened(self._departure(latent.mean), width)

    def _departure(self, latent: Floats) -> Floats:
        """The std (m,) that is added where a fitted log has run out, as in a `Blend`."""
        if isinstance(self.transform, Log) and not self.transform.declared:
            return np.minimum(self.transform.departure(latent), 1e150)
        return np.zeros_like(latent)

    def _in_spacings(self, x: Floats) -> Floats:
        return self.scaled_inputs(x) @ self.process.axes / self._spacing

    @cached_property
    def _spacing(self) -> float:
        """The usual distance from a run to the few nearest, over which its error holds."""
        points = self.detail.tree.data
        distances = self.detail.tree.query(
            points[:: 1 + len(points) // 100], [min(4, len(points))]
        )[0]
        return float(np.median(distances) or distances.max() or 1)


def row_bytes(rows: int, axes: int) -> int:
    """The runs, their scaled inputs, and a tree of those."""
    return 8 * rows * (3 * axes + 10)
