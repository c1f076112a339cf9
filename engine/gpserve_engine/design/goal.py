"""What makes one design better than another, and what the models say of that.

A design is a value for each input that is chosen. It is written as a whole point (d,), with the
uncertain inputs at their medians. Over those an objective is a mean, and a constraint a quantile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.distributions import Inputs, widened_scores
from gpserve_engine.models.emulator import Emulator

REACH = 2.0  # stds. An interval is lopsided, so an error's size is read from the end that matters
BISECTIONS = 24
EXACT = 1e-2  # of an output's std. At a run with no noise, a model's error is well below this


class Scenarios(NamedTuple):
    """A weighted sample of the uncertain inputs. With none, it is one empty row."""

    columns: Indices  # (u,)
    values: Floats  # (s, u)
    weights: Floats  # (s,) they sum to 1

    def at(self, designs: Floats) -> Floats:
        """Each design (m, d) in each scenario, as (m s, d)."""
        x = np.repeat(designs, len(self.values), axis=0)
        x[:, self.columns] = np.tile(self.values, (len(designs), 1))
        return x


@dataclass(frozen=True)
class Objective:
    model: Emulator
    sign: int  # 1 to maximise, and -1 to minimise. A gain is the output times this

    def gains(self, designs: Floats, scenarios: Scenarios) -> Floats:
        """The expected ones (m,)."""
        return self._averaged(self.model.mean(scenarios.at(designs)), scenarios)

    def outlook(self, designs: Floats, scenarios: Scenarios) -> tuple[Floats, Floats]:
        """The mean and the std (m,) of the `warped` gain. All scenarios are taken to err alike."""
        found = self.model.summarise(scenarios.at(designs), REACH, include_noise=False)
        ends = found.mean, (found.upper if self.sign > 0 else found.lower)
        mean, hope = (self.warped(self._averaged(each, scenarios)) for each in ends)
        return mean, np.maximum(hope - mean, 0) / REACH

    def warped(self, gains: Floats) -> Floats:
        """On the scale where the model's errors are about normal."""
        return self.sign * self.model.warp.forward(self.sign * gains)

    def warp_slope(self, gains: Floats) -> Floats:
        return self.model.warp.slope(self.sign * gains)

    def _averaged(self, values: Floats, scenarios: Scenarios) -> Floats:
        return self.sign * values.reshape(-1, len(scenarios.weights)) @ scenarios.weights


@dataclass(frozen=True)
class Limit:
    model: Emulator
    sign: int  # 1 if the output must stay above the bound, and -1 if below
    bound: float

    def slack(self, x: Floats) -> Floats:
        """By how much it holds, the model's std of that, and the noise's: (3, m) in spreads."""
        # Where the output sits on a bound of its own, only the function behind shows how firmly.
        model, ends = self.model.unbounded, self.sign * np.array(self.model.bounds)
        warp, found = model.warp, model.summarise(x, REACH, include_noise=False)
        mean, fear = map(warp.forward, (found.mean, found.lower if self.sign > 0 else found.upper))
        slack = self.sign * (mean - warp.forward(np.array(self.bound))) / self._unit
        noise = model.noise_std(x, found.mean) * warp.slope(found.mean)
        errors = np.stack([np.abs(mean - fear) / REACH, noise]) / self._unit
        is_tie = self._is_tie(x, np.abs(slack) + errors.sum(axis=0) < EXACT)
        slack[is_tie], errors[:, is_tie] = EXACT, 0
        if self.sign * self.bound <= ends.min():
            slack = np.maximum(slack, 0) + 1e6
        elif self.sign * self.bound > ends.max():
            slack = np.minimum(slack, 0) - 1e6
        return np.vstack([slack, errors])

    def _is_tie(self, x: Floats, is_close: Flags) -> Flags:
        """Where the output is known to equal the bound, as counts and constants do. That meets it.

        A model would give it even odds, however small its error.
        """
        runs = self.model.runs
        ties = (runs.y == self.bound) & (runs.known_noise == 0)
        if ties.any() and is_close.any() and not ties.all():
            return is_close & (runs.take(ties).find(x) >= 0)
        return is_close & bool(ties.all())

    @cached_property
    def _unit(self) -> float:
        model = self.model.unbounded
        return float(np.std(model.warp.forward(model.runs.y))) or model.runs.spread


class Slacks(NamedTuple):
    """Of one constraint. Each array is (designs, limits, scenarios)."""

    mean: Floats
    std: Floats  # of the model's error
    noise: Floats
    weights: Floats  # (scenarios,)
    probability: float

    def chances(self) -> Floats:
        """That it holds, for each design and scenario."""
        failing = ndtr(-self.mean / (np.hypot(self.std, self.noise) + 1e-300))
        return np.asarray(np.maximum(1 - failing.sum(axis=1), 0))

    def margin(self, doubt: float = 0.0, shift: float = 0.0) -> Floats:
        """The slack (m,) that is left with the stated probability. If it is positive, that is met.

        The model's error counts `doubt` times as one more random input, and `shift` times outright.
        """
        mean, std = self.mean + shift * self.std, np.hypot(doubt * self.std, self.noise)
        risk = 1 - self.probability
        low = (mean + ndtri(risk / mean.shape[1]) * std).min(axis=(1, 2))
        high = (mean + ndtri(risk) * std).min(axis=1).max(axis=1)
        for _ in range(BISECTIONS if mean[0].size > 1 else 0):
            middle = (low + high) / 2
            failing = ndtr((middle[:, None, None] - mean) / (std + 1e-300)) @ self.weights
            holds = failing.sum(axis=1) <= risk
            low, high = np.where(holds, middle, low), np.where(holds, high, middle)
        return np.asarray(low)


@dataclass(frozen=True)
class Constraint:
    limits: Sequence[Limit]  # one, or one on either side
    probability: float

    def slacks(self, designs: Floats, scenarios: Scenarios) -> Slacks:
        x, shape = scenarios.at(designs), (3, len(designs), -1)
        mean, std, noise = np.stack([each.slack(x).reshape(shape) for each in self.limits], axis=2)
        return Slacks(mean, std, noise, scenarios.weights, self.probability)


@dataclass(frozen=True)
class Goal:
    inputs: Inputs
    objectives: Sequence[Objective]
    constraints: Sequence[Constraint] = ()
    uncertain: Indices = field(default_factory=lambda: np.arange(0))  # their columns

    @property
    def models(self) -> list[Emulator]:
        """Each once."""
        models = [each.model for each in self.objectives]
        models += [limit.model for each in self.constraints for limit in each.limits]
        return list({id(each): each for each in models}.values())

    @cached_property
    def chosen(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.inputs)), self.uncertain)

    @cached_property
    def nominal(self) -> Floats:
        """The medians (u,) of the uncertain inputs."""
        return self.inputs.from_scores(np.zeros((1, len(self.inputs)))).take(self.uncertain)

    def designs(self, coordinates: Floats) -> Floats:
        """From the coordinates (m, c) of the chosen inputs."""
        whole = np.full((len(coordinates), len(self.inputs)), 0.5)
        whole[:, self.chosen] = coordinates
        return self.designs_of(self.inputs.from_coordinates(whole))

    def designs_of(self, x: Floats) -> Floats:
        designs = x.copy()
        designs[:, self.uncertain] = self.nominal
        return designs

    def coordinates(self, designs: Floats) -> Floats:
        return np.clip(self.inputs.coordinates(designs)[:, self.chosen], 0, 1)

    def typical(self, count: int, random: np.random.Generator) -> Scenarios:
        """Equally likely scenarios, for the objectives. The second half mirrors the first."""
        return self._scenarios(count, 0.0, random)

    def extreme(self, count: int, random: np.random.Generator) -> Scenarios:
        """Scenarios that reach the tails in which the constraints may fail."""
        index = max((ndtri(each.probability) for each in self.constraints), default=0.0)
        return self._scenarios(count, index, random)

    def _scenarios(self, count: int, index: float, random: np.random.Generator) -> Scenarios:
        if not (size := len(self.uncertain)):
            return Scenarios(self.uncertain, np.empty((1, 0)), np.ones(1))
        scores, weights = widened_scores(count // 2, size, 1 + index**2 / size, random)
        values = self.inputs.only(self.uncertain).from_scores(np.vstack([scores, -scores]))
        return Scenarios(self.uncertain, values, np.tile(weights, 2) / (2 * weights.sum()))

    def cost(self, scenarios: int) -> float:
        """Of judging one design, in floating-point operations."""
        return scenarios * sum(each.operations_per_point for each in self.models)
