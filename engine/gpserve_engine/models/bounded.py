"""An output that cannot pass a bound, and may sit on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.gp.transforms import Transform
from gpserve_engine.models.composite import Composite, DrawCombiner
from gpserve_engine.models.emulator import Emulator, Prediction
from gpserve_engine.models.piecewise import extreme
from gpserve_engine.models.support import Support

OVERSHOOT = 1e-3  # of the output's range; a solver's tolerance may take a run this far past a bound


@dataclass(frozen=True, kw_only=True)
class Bounded(Composite):
    """Its one part, clipped to the `bounds` of its runs."""

    @property
    def bounds(self) -> tuple[float, float]:
        (lower, upper), (least, most) = self.runs.bounds, self.parts[0].bounds
        return max(lower, least), min(upper, most)

    @property
    def warp(self) -> Transform:
        return self.parts[0].warp

    @property
    def unbounded(self) -> Emulator:
        return self.parts[0]

    @property
    def without_blind_spots(self) -> Emulator:
        return replace(self, parts=(self.parts[0].without_blind_spots,))

    @property
    def surface(self) -> Emulator:
        inner = self.parts[0].surface
        return self if inner is self.parts[0] else inner

    @property
    def support(self) -> Support:
        return self.parts[0].support

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        (found,) = parts
        for bound, sign in zip(self.runs.bounds, (1, -1), strict=True):
            if np.isfinite(bound):
                level = Prediction.normal(np.full(len(x), bound), np.zeros(len(x)), 0.0)
                found = extreme(found, level, sign)
        return replace(found, mean=np.clip(found.mean, *self.runs.bounds))

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        return lambda x, draws, noise: np.clip(draws[0], *self.runs.bounds)

    def condition(self, runs: Runs) -> Self:
        return replace(self, runs=runs, parts=(self.parts[0].condition(runs),))


def bounded_by(model: Emulator) -> Emulator:
    """The model, within any bounds that its runs have."""
    if model.runs.bounds == NO_BOUNDS:
        return model
    return Bounded(parts=(model,), runs=model.runs)


def within_bounds(runs: Runs, remedy: str) -> Runs:
    """The runs, with any that are just past their bounds put on them. Others are refused."""
    y = np.clip(runs.y, *runs.bounds)
    is_past = np.abs(y - runs.y) > OVERSHOOT * np.ptp(y) + 3 * runs.known_noise
    if is_past.any():
        row = is_past.argmax()
        raise EngineError(
            f"Row {runs.row_ids[row]} has {runs.y[row]:.6g}, which is past the output's bound of "
            f"{y[row]:.6g}: withdraw it, or {remedy}."
        )
    return replace(runs, y=y)
