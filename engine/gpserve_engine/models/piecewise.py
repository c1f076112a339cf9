"""An output that follows one of several smooth branches, depending on where it is."""

from dataclasses import dataclass, replace
from functools import reduce
from math import pi, sqrt
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.models import censoring
from gpserve_engine.models.composite import Composite, DrawCombiner
from gpserve_engine.models.emulator import Emulator, Prediction

Join = Literal["largest", "smallest", "jump"]
FARTHEST_SCORE = 8.0  # past this a chance is below round-off, and would only magnify the std's own


@dataclass(frozen=True, kw_only=True)
class Piecewise(Composite):
    """The parts are the branches. A jump has two, and then a gate that is positive on the first."""

    join: Join
    labels: Indices  # (n,) each run's branch

    @property
    def branches(self) -> tuple[Emulator, ...]:
        return self.parts[:2] if self.join == "jump" else self.parts

    @property
    def sign(self) -> int:
        return -1 if self.join == "smallest" else 1

    @property
    def processes(self) -> tuple[Component, ...]:
        """Each branch's, weighted by its share of the runs."""
        shares = np.bincount(self.labels, minlength=len(self.branches)) / len(self.labels)
        pairs = zip(self.branches, shares.tolist(), strict=True)
        return tuple(replace(each.processes[0], weight=share) for each, share in pairs)

    def combine(
        self, x: Floats, parts: list[Prediction], width: float, include_noise: bool
    ) -> Prediction:
        if self.join == "jump":
            return either(parts[0], parts[1], parts[2], width)
        return reduce(lambda a, b: extreme(a, b, self.sign), parts)

    def draw_combiner(self, count: int, random: np.random.Generator) -> DrawCombiner:
        if self.join == "jump":
            return lambda x, draws, noise: np.where(draws[2] > 0, draws[0], draws[1])
        return lambda x, draws, noise: reduce(np.maximum if self.sign > 0 else np.minimum, draws)

    def noise_std(self, x: Floats, y: Floats) -> Floats:
        nearest = self._nearest_branch(x, y)
        return np.choose(nearest, [each.noise_std(x, y) for each in self.branches])

    def condition(self, runs: Runs) -> Self:
        labels, own = self._nearest_branch(runs.x, runs.y), self.runs.find(runs.x)
        labels = np.where(own < 0, labels, self.labels[own])
        components = [each.processes[0] for each in self.parts]
        parts = conditioned_parts(self.join, components, runs, labels)
        return replace(self, runs=runs, labels=labels, parts=parts)

    def _nearest_branch(self, x: Floats, y: Floats) -> Indices:
        return np.asarray(np.argmin([np.abs(each.mean(x) - y) for each in self.branches], axis=0))


def conditioned_parts(
    join: Join, components: list[Component], runs: Runs, labels: Indices
) -> tuple[Emulator, ...]:
    """Each branch on its own runs and, in a maximum, below the runs of the others."""
    parts: list[Emulator] = []
    for k, component in enumerate(components[:2] if join == "jump" else components):
        others = runs.take((labels != k) & (join != "jump"))
        sides = np.full(len(others), 1.0 if join == "smallest" else -1.0)
        parts.append(censoring.branch(component, runs.take(labels == k), others, sides))
    if join == "jump":
        parts.append(censoring.classifier(components[2], runs, np.where(labels, -1.0, 1.0))[0])
    return tuple(parts)


def extreme(a: Prediction, b: Prediction, sign: int) -> Prediction:
    """The larger of two independent normals, or the smaller if `sign` is -1: Clark's moments."""
    spread, leads = np.hypot(a.std, b.std), sign * a.mean >= sign * b.mean
    score = _score(np.abs(a.mean - b.mean), spread)
    upset, density = ndtr(-score), np.exp(-(score**2) / 2) / sqrt(2 * pi)
    gain = density - score * upset
    chance = np.where(leads, 1 - upset, upset), np.where(leads, upset, 1 - upset)
    variance = chance[0] * a.std**2 + chance[1] * b.std**2 - spread**2 * gain * (gain + score)
    pick = np.maximum if sign > 0 else np.minimum
    # Past the farthest score nothing is gained, so that a plateau is exactly level.
    mean = pick(a.mean, b.mean) + sign * spread * gain * (score < FARTHEST_SCORE)
    std = np.sqrt(np.maximum(variance, 0))
    return Prediction(mean, std, pick(a.lower, b.lower), pick(a.upper, b.upper))


def either(a: Prediction, b: Prediction, gate: Prediction, width: float) -> Prediction:
    """`a` if the gate is positive, else `b`. The interval spans both unless one is unlikely."""
    score = _score(gate.mean, gate.std)
    of_a, of_b = ndtr(score), ndtr(-score)
    variance = of_a * a.std**2 + of_b * b.std**2 + of_a * of_b * (a.mean - b.mean) ** 2
    cases = [score >= width, score <= -width]
    return Prediction(
        of_a * a.mean + of_b * b.mean,
        np.sqrt(variance),
        np.select(cases, [a.lower, b.lower], np.minimum(a.lower, b.lower)),
        np.select(cases, [a.upper, b.upper], np.maximum(a.upper, b.upper)),
    )


def _score(gap: Floats, std: Floats) -> Floats:
    return gap / np.maximum(np.maximum(std, np.abs(gap) / FARTHEST_SCORE), 1e-300)
