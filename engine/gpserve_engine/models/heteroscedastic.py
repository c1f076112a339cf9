"""An output whose noise varies with the inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import thinned
from gpserve_engine.models.composite import DrawCombiner, Widened
from gpserve_engine.models.emulator import Belief, Emulator, Prediction

MANY_REPEATS = 10_000


@dataclass(frozen=True, kw_only=True)
class Heteroscedastic(Widened):
    """Its one part knows the noise of each of its runs. This adds the noise of a new run."""

    log_variance: Emulator
    stated: bool  # the noise was learned from `y_std`, and not from the runs' scatter

    @cached_property
    def log_variance_limits(self) -> tuple[float, float]:
        """Noise is not extrapolated to more than e times what any run has shown."""
        seen = self.log_variance.mean(self.log_variance.runs.x)
        return float(seen.min()) - 1, float(seen.max()) + 2

    def learned_std(self, x: Floats) -> Floats:
        return np.exp(np.clip(self.log_variance.mean(x), *self.log_variance_limits) / 2)

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        return np.hypot(self.parts[0].noise_std(x, y), self.learned_std(x))

    def unmodelled_noise(self, runs: Runs) -> Floats:
        """A run's `y_std` takes the place of the learned noise, as far as it is larger."""
        return np.sqrt(np.maximum(runs.known_noise**2 - self.learned_std(runs.x) ** 2, 0))

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        return parts[0].widened(self.learned_std(x), width) if include_noise else parts[0]

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        def combine(x: Floats, draws: list[Floats], noise: Floats | None) -> Floats:
            if noise is None:
                return draws[0]
            y = draws[0].mean(axis=0)
            return draws[0] + noise * (self.noise_std(x, y) - self.parts[0].noise_std(x, y))

        return combine

    def condition(self, runs: Runs) -> Self:
        weighted = runs if self.stated else site_means(runs, self.learned_std(runs.x))
        return replace(self, runs=runs, parts=(self.parts[0].condition(weighted),))

    @cached_property
    def unseen(self) -> Runs | None:
        """Its part's runs may be the means of very many repeats."""
        points = self.parts[0].unseen
        if not points and len(self.runs) <= MANY_REPEATS:
            return None
        rows = np.flatnonzero((points or self.runs).find(self.runs.x) >= 0)
        return self.runs.take(thinned(rows))

    def beliefs(self) -> list[Belief]:
        return self.parts[0].beliefs()

    @property
    def operations_per_point(self) -> int:
        return super().operations_per_point + 200 * len(self.log_variance.runs)


def site_means(runs: Runs, noise: Floats) -> Runs:
    """One run for each distinct point: the mean of those there, whose noise is `noise` (n,)."""
    first, site, counts = runs.sites
    y = np.bincount(site, runs.y) / counts
    return replace(runs.take(first), y=y, y_std=noise[first] / np.sqrt(counts))
