"""The fitted model of a curve or a map: a few scalar models, and the modes that they weight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.models.emulator import DRAWS, Emulator, Notice, Prediction, interval_width
from gpserve_engine.models.support import Support

# From points (m, d) and the number of a function, its values (m, size).
FieldEnsemble = Callable[[Floats, int], Floats]


@dataclass(frozen=True, kw_only=True)
class Field:
    """Its methods are those of an `Emulator`, with one more axis for the field's values."""

    runs: Runs  # those that it was fitted to; their y is the heaviest score
    scores: tuple[Emulator, ...]  # heaviest first
    centre: Floats  # (size,)
    modes: Floats  # (k, size), orthonormal
    truncation: Floats  # (size,) the variance that the modes leave out
    failed_runs: int = 0
    screens: bool = False
    set_aside: tuple[int, ...] = ()
    tail_weight: float = 0.0
    warnings: tuple[Notice, ...] = ()
    explanation: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def score_weights(self) -> Floats:
        """The field's variance, averaged over its values, for a unit of each score's variance."""
        return np.asarray(np.mean(self.modes**2, axis=1))

    def predict(self, x: Floats, level: float = 0.95, include_noise: bool = True) -> Prediction:
        return self._combine([each.summarise(x, 0.0, include_noise) for each in self.scores], level)

    def leave_one_out(self, runs: FieldRuns, level: float = 0.95) -> Prediction:
        """Predict each of these usable runs from the others, without refitting."""
        pairs = zip(self.scores, self.modes @ (runs.y - self.centre).T, strict=True)
        return self._combine([each.held_out(runs.scalar(y), 0.0) for each, y in pairs], level)

    def mean(self, x: Floats) -> Floats:
        return self._values([each.mean(x) for each in self.scores])

    def gradient(self, x: Floats) -> Floats:
        """(m, size, d)."""
        return self.modes.T @ np.stack([each.gradient(x) for each in self.scores], axis=1)

    def std_gradient(self, x: Floats) -> Floats:
        """(m, size, d)."""
        halves = [each.predict(x).std[:, None] * each.std_gradient(x) for each in self.scores]
        std = np.maximum(self.predict(x).std, 1e-300)
        return np.asarray(self.modes.T**2 @ np.stack(halves, axis=1) / std[..., None])

    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        """(count, m, size)."""
        seeds = np.random.default_rng(seed).integers(2**62, size=len(self.scores)).tolist()
        return self._values([a.paths(x, count, b) for a, b in zip(self.scores, seeds, strict=True)])

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        draws = [each.prior_paths(x, count, seed + k) for k, each in enumerate(self.scores)]
        return self._values(draws)

    def ensemble(self, x: Floats, count: int, random: np.random.Generator) -> FieldEnsemble:
        """`count` functions that the simulator could be. Ask for all at the same points in turn."""
        parts = [(each.ensemble(x, random), random.permutation(DRAWS)) for each in self.scores]
        last: dict[bytes, Floats] = {}

        def values(x: Floats, k: int) -> Floats:
            if (key := x.tobytes()) not in last:
                last.clear()
                last[key] = np.array([each(x)[order[:count]] for each, order in parts])
            return self._values(list(last[key][:, k % DRAWS]))

        return values

    @property
    def bounds(self) -> tuple[float, float]:
        return self.runs.bounds

    @property
    def processes(self) -> tuple[Component, ...]:
        """Those of the heaviest score."""
        return self.scores[0].processes

    @property
    def support(self) -> Support:
        return self.scores[0].support

    def extrapolated(self, x: Floats) -> Flags:
        return self.support.extrapolated(x)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.scores) + self.modes.nbytes + 16 * self.size

    @property
    def operations_per_point(self) -> int:
        return sum(each.operations_per_point for each in self.scores) + 4 * self.modes.size

    def path_operations(self, points: int) -> int:
        return sum(each.path_operations(points) for each in self.scores)

    def prepare(self) -> Self:
        self.predict(self.runs.x[:1])
        return self

    def _values(self, scores: list[Floats]) -> Floats:
        return np.clip(self.centre + np.stack(scores, axis=-1) @ self.modes, *self.bounds)

    def _combine(self, scores: list[Prediction], level: float) -> Prediction:
        variances = np.column_stack([each.std**2 for each in scores])
        std = np.sqrt(variances @ self.modes**2 + self.truncation)
        mean = self._values([each.mean for each in scores])
        reach = interval_width(level, self.tail_weight) * std
        return Prediction(mean, std, *np.clip([mean - reach, mean + reach], *self.bounds))
