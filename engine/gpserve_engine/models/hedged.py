"""A model whose std is widened where its own process cannot know that it may be wrong."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.models.blind_spots import BlindSpot
from gpserve_engine.models.composite import DrawCombiner, Widened
from gpserve_engine.models.emulator import Emulator, Prediction
from gpserve_engine.models.ensemble import mirrored_normals
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.relations import design_blind_spots
from gpserve_engine.models.support import Support


@dataclass(frozen=True, kw_only=True)
class Hedged(Widened):
    """Its one part's error is multiplied by the local scale, and the blind spots' is added."""

    blind_spots: tuple[BlindSpot, ...] = ()
    local_scale: LocalScale | None = None

    @cached_property
    def support(self) -> Support:
        return replace(Support.of(self.runs, []), blind_spots=self.blind_spots)

    @property
    def without_blind_spots(self) -> Emulator:
        return replace(self, blind_spots=()) if self.local_scale else self.parts[0]

    def own_loadings(self, x: Floats) -> Floats:
        x = self.runs.wrapping(x)
        return np.hstack([x[:, :0], *(each.loadings(x) for each in self.blind_spots)])

    def _stretch(self, x: Floats) -> Floats | float:
        return 1.0 if self.local_scale is None else self.local_scale.at(self.runs.wrapping(x))

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        (found,), stretch = parts, self._stretch(x)
        if self.local_scale:
            ends = (found.mean + stretch * (end - found.mean) for end in (found.lower, found.upper))
            found = Prediction(found.mean, stretch * found.std, *ends)
        x = self.runs.wrapping(x)
        for each in self.blind_spots:
            found = found.widened(each.std(x), width)
        ends = (np.clip(end, *self.bounds) for end in (found.lower, found.upper))
        return Prediction(found.mean, found.std, *ends)

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        size = self.own_loadings(self.runs.x[:1]).shape[1]
        normals = random.permutation(mirrored_normals(-(-count // 2), size, random))[:count]

        def combine(x: Floats, draws: list[Floats], noise: Floats | None) -> Floats:
            (values,) = draws
            if self.local_scale:
                mean = self.mean(x)
                values = mean + self._stretch(x) * (values - mean)
            for start in range(0, len(x), 512):
                rows = slice(start, start + 512)
                values[:, rows] += normals @ self.own_loadings(x[rows]).T
            return np.clip(values, *self.bounds)

        return combine

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        return self._stretch(x) * self.parts[0].noise_std(x, y)

    def condition(self, runs: Runs) -> Self:
        spots = blind_spots_of(runs, self.blind_spots)
        return replace(self, runs=runs, parts=(self.parts[0].condition(runs),), blind_spots=spots)

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 * sum(each.size for each in self.blind_spots)

    @property
    def operations_per_point(self) -> int:
        own = 20 * sum(each.size for each in self.blind_spots)
        return super().operations_per_point + own + 10 * self.runs.x.size * bool(self.local_scale)


def blind_spots_of(runs: Runs, earlier: tuple[BlindSpot, ...]) -> tuple[BlindSpot, ...]:
    """Those of the runs' design, and what the runs leave of some that other runs had."""
    return (*design_blind_spots(runs), *filter(None, (each.given(runs) for each in earlier)))
