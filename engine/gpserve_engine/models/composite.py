"""A model whose prediction at a point is a function of other models' predictions there.

A kind need only say how predictions and draws are combined. Gradients, covariances, leave-one-out
and beliefs follow from that.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.transforms import Transform
from gpserve_engine.models.beliefs import MomentBelief
from gpserve_engine.models.differences import central_differences, tangent
from gpserve_engine.models.emulator import DRAWS, Belief, Emulator, Ensemble, Prediction
from gpserve_engine.models.support import Support, bounded

# From points (m, d), each part's draws (count, m) and any normal scores (m,) of the noise.
DrawCombiner = Callable[[Floats, list[Floats], Floats | None], Floats]


@dataclass(frozen=True, kw_only=True)
class Composite(Emulator):
    parts: tuple[Emulator, ...]

    @abstractmethod
    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        """From each part's prediction at x, with intervals of `width` stds."""

    @abstractmethod
    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        """It holds any random numbers of its own, so that each draw is one function."""

    def own_loadings(self, x: Floats) -> Floats:
        """F (m, k), where F F' is the covariance that no part accounts for."""
        return x[:, :0]

    def summarise(self, x: Floats, width: float, include_noise: bool) -> Prediction:
        x = bounded(x)
        parts = [each.summarise(x, width, include_noise) for each in self.parts]
        found = self.combine(x, parts, width, include_noise)
        return found if include_noise else replace(found, mean=self.mean(x))

    def held_out(self, runs: Runs, width: float, groups: Indices | None = None) -> Prediction:
        return self.combine(
            runs.x, [each.held_out(runs, width, groups) for each in self.parts], width, True
        )

    def mean(self, x: Floats) -> Floats:
        return self.summarise(x, 0.0, True).mean

    def gradient(self, x: Floats) -> Floats:
        return self._gradient(x, lambda found: found.mean)

    def std_gradient(self, x: Floats) -> Floats:
        return self._gradient(x, lambda found: found.std)

    def _gradient(self, x: Floats, quantity: Callable[[Prediction], Floats]) -> Floats:
        def evaluate(centres: Floats, around: Floats) -> Floats:
            tangents = [tangent(each, centres, around) for each in self.parts]
            return quantity(self.combine(around.reshape(-1, x.shape[1]), tangents, 0.0, True))

        return central_differences(bounded(x), self.support, evaluate)

    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        """The correlations are those of a secant through each part's mean, one std either way."""
        x = bounded(x)
        parts = [each.summarise(x, 0.0, include_noise) for each in self.parts]
        own = self.own_loadings(x)
        total = own @ own.T
        for k, (part, at) in enumerate(zip(self.parts, parts, strict=True)):
            moved = (Prediction.normal(at.mean + sign * at.std, at.std, 0.0) for sign in (1, -1))
            high, low = (
                self.combine(x, [*parts[:k], each, *parts[k + 1 :]], 0.0, include_noise).mean
                for each in moved
            )
            slope = _ratio((high - low) / 2, at.std) * self._stretch(x)
            total += np.outer(slope, slope) * part.covariance(x, include_noise)
        std = self.combine(x, parts, 0.0, include_noise).std
        shrink = np.minimum(_ratio(std, np.sqrt(total.diagonal())), 1)
        total *= np.outer(shrink, shrink)
        np.fill_diagonal(total, std**2)
        return total

    def _stretch(self, x: Floats) -> Floats | float:
        """The factor by which `combine` multiplies the parts' errors."""
        return 1.0

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        return self.parts[0].noise_std(x, y)

    def unmodelled_noise(self, runs: Runs) -> Floats:
        return self.parts[0].unmodelled_noise(runs)

    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        random = np.random.default_rng(seed)
        draws = [each.paths(x, count, int(random.integers(2**62))) for each in self.parts]
        return self.draw_combiner(count, random)(bounded(x), draws, None)

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        return np.clip(self.parts[0].prior_paths(x, count, seed), *self.bounds)

    def ensemble(self, x: Floats, random: np.random.Generator) -> Ensemble:
        parts = [each.ensemble(x, random) for each in self.parts]
        combine = self.draw_combiner(DRAWS, random)
        return lambda x, noise=None: combine(bounded(x), [each(x, noise) for each in parts], noise)

    @property
    def unseen(self) -> Runs | None:
        return self.parts[0].unseen

    def beliefs(self) -> list[Belief]:
        return [MomentBelief(self)]

    @cached_property
    def support(self) -> Support:
        return Support.of(self.runs, [])

    @property
    def bounds(self) -> tuple[float, float]:
        return self.parts[0].bounds

    def scaled_inputs(self, x: Floats) -> Floats:
        return self.parts[0].scaled_inputs(x)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.parts) + 2 * self.runs.x.nbytes

    @property
    def operations_per_point(self) -> int:
        return sum(each.operations_per_point for each in self.parts)

    def path_operations(self, points: int) -> int:
        return sum(each.path_operations(points) for each in self.parts)

    @property
    def processes(self) -> tuple[Component, ...]:
        return self.parts[0].processes


@dataclass(frozen=True, kw_only=True)
class Widened(Composite):
    """A composite of one part, whose mean it leaves as it is."""

    @property
    def warp(self) -> Transform:
        return self.parts[0].warp

    def mean(self, x: Floats) -> Floats:
        return self.parts[0].mean(x)

    def gradient(self, x: Floats) -> Floats:
        return self.parts[0].gradient(x)


def _ratio(a: Floats, b: Floats) -> Floats:
    return np.divide(a, b, out=np.zeros_like(a), where=b > 0)
