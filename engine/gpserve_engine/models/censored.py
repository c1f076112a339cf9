"""The function behind an output that sits on a bound in some runs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.moments import NODES, WEIGHTS
from gpserve_engine.models import censoring
from gpserve_engine.models.composite import Composite, DrawCombiner
from gpserve_engine.models.emulator import Prediction


@dataclass(frozen=True, kw_only=True)
class Censored(Composite):
    """y = onset + sign(f) |f|^power, where f is its one part.

    A run on a bound says only that the function has passed it. A Hertzian force leaves 0 as the
    overlap to the power 1.5, and an energy as the square: f is smooth there, where y is not.
    """

    onset: float
    power: float

    @classmethod
    def of(cls, component: Component, runs: Runs, onset: float, power: float) -> "Censored":
        """`component` is one of f."""
        piled, roots = np.isin(runs.y, runs.bounds), root_of(runs, onset, power)
        sides = np.where(runs.y[piled] == runs.bounds[0], -1.0, 1.0)
        behind = censoring.branch(component, roots.take(~piled), roots.take(piled), sides)
        return cls(parts=(behind,), runs=runs, onset=onset, power=power)

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        (f,) = parts
        rises = _power(f.mean[:, None] + f.std[:, None] * NODES, self.power)
        mean = rises @ WEIGHTS
        std = np.sqrt(np.square(rises - mean[:, None]) @ WEIGHTS)
        return Prediction(self.onset + mean, std, self._output(f.lower), self._output(f.upper))

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        return lambda x, draws, noise: self._output(draws[0])

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        return self._output(self.parts[0].prior_paths(x, count, seed))

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        f = _power(y - self.onset, 1 / self.power)
        return self.parts[0].noise_std(x, f) * self.power * np.abs(f) ** (self.power - 1)

    def condition(self, runs: Runs) -> Self:
        parts = Censored.of(self.processes[0], runs, self.onset, self.power).parts
        return replace(self, runs=runs, parts=parts)

    def _output(self, f: Floats) -> Floats:
        return self.onset + _power(f, self.power)


def root_of(runs: Runs, onset: float, power: float) -> Runs:
    """The runs as values of f. A power other than 1 is for runs with no `y_std`."""
    f, gradients = _power(runs.y - onset, 1 / power), runs.gradients
    if gradients is not None:
        gradients = gradients / np.where(f == 0, np.nan, power * np.abs(f) ** (power - 1))[:, None]
    return replace(runs, y=f, bounds=NO_BOUNDS, gradients=gradients)


def _power(values: Floats, power: float) -> Floats:
    return np.asarray(
        np.sign(values) * np.minimum(np.abs(values), 1e140 ** min(1, 1 / power)) ** power
    )
