"""Some scores of a field that share one kernel, and so one factor and one std."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs, members
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.posterior import Factor
from gpserve_engine.gp.transforms import Identity
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.composite import Widened
from gpserve_engine.models.emulator import DRAWS, Emulator
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.support import bounded


@dataclass(frozen=True)
class Band:
    """The guide is the model of the first score. The followers are kriged with its processes.

    Each follower is scaled so that its error is as large as the guide's. A band with followers has
    one smooth surface as its guide, with no transform of the output.
    """

    guide: Emulator
    followers: Floats  # (n, k - 1) their values at the guide's runs

    @classmethod
    def alone(cls, guide: Emulator) -> "Band":
        return cls(guide, np.empty((len(guide.runs), 0)))

    def __len__(self) -> int:
        return 1 + len(self.followers.T)

    def mean(self, x: Floats) -> Floats:
        """(m, k)."""
        return np.column_stack([self.guide.mean(x), self._followed(x)])

    def moments(self, x: Floats, include_noise: bool = True) -> tuple[Floats, Floats]:
        """The means (m, k), and the std (m,) of each of them."""
        found = self.guide.summarise(x, 0.0, include_noise)
        return np.column_stack([found.mean, self._followed(x)]), found.std

    def held_out(self, runs: Runs) -> tuple[Floats, Floats]:
        """`moments` at the runs' inputs, each as if the band had no run of its group."""
        own = self.guide.runs.find(runs.x)
        known = replace(runs, y=np.where(own < 0, self.guide.mean(runs.x), self.guide.runs.y[own]))
        found, followed = self.guide.held_out(known, 0.0), self._followed(runs.x)
        followed[own >= 0] = (self.followers - self.errors)[own[own >= 0]]
        return np.column_stack([found.mean, followed]), found.std

    @cached_property
    def errors(self) -> Floats:
        """The followers' held-out errors (n, k - 1)."""
        errors, groups = np.zeros_like(self.followers), members(self.guide.runs.groups)
        for each in self.processes:
            errors += each.weight * each.posterior.leave_one_out(groups)[0]
        return errors

    def gradient(self, x: Floats) -> Floats:
        """Of `mean`, as (m, k, d)."""
        gradient = np.zeros((len(x), len(self), x.shape[1]))
        gradient[:, 0] = self.guide.gradient(x)
        for each in self.processes:
            pairs = zip(each.posterior.weights.T, each.posterior.coefficients.T, strict=True)
            for j, pair in enumerate(pairs, 1):
                gradient[:, j] += each.weight * _solved(each, *pair).gradient(bounded(x))
        return gradient

    def deviations(self, x: Floats, count: int, seed: int, *, prior: bool = False) -> Floats:
        """Exact draws (count, m, k) of the scores less their mean; in the prior, less 0."""
        draw = self.guide.prior_paths if prior else self.guide.paths
        paths = draw(x, count * len(self), seed) - (0.0 if prior else self.guide.mean(x))
        return paths.reshape(count, len(self), len(x)).transpose(0, 2, 1)

    def ensemble(
        self, x: Floats, random: np.random.Generator
    ) -> Callable[[Floats], Callable[[int], Floats]]:
        """From points, and then from the number of a function, to its `deviations` (m, k).

        Each score takes one of the guide's functions. Every second function mirrors the one before.
        """
        draws = self.guide.ensemble(x, random)
        chosen = random.permuted(np.tile(np.arange(DRAWS), (len(self), 1)), axis=1)

        def at(x: Floats) -> Callable[[int], Floats]:
            deviations = draws(x) - self.guide.mean(x)
            return lambda k: (-1) ** k * deviations[chosen[:, k // 2 % DRAWS]].T

        return at

    @property
    def draws_on_cheaper_runs(self) -> bool:
        return isinstance(self.guide.unbounded, Multifidelity)

    @property
    def nbytes(self) -> int:
        return self.guide.nbytes + self.followers.nbytes * (2 + len(self.guide.processes))

    @property
    def operations_per_point(self) -> int:
        followed = 2 * self.followers.size * len(self.guide.processes)
        return self.guide.operations_per_point * (1 + bool(followed)) + followed

    @cached_property
    def processes(self) -> list[Component]:
        """The guide's, each with a column of weights for each follower. Empty if there are none."""
        return [
            _solved(each, *_solutions(each.posterior.factor, self.followers))
            for each in (self.guide.processes if len(self) > 1 else ())
        ]

    def _followed(self, x: Floats) -> Floats:
        total = np.zeros((len(x), len(self) - 1))
        for each in self.processes:
            total += each.weight * each.mean(bounded(x))
        return total


def can_be_followed(guide: Emulator) -> bool:
    """Whether its mean is a linear function of its runs' values."""
    while isinstance(guide, Widened):
        guide = guide.parts[0]
    transforms = [each.hyperparameters.output_transform for each in guide.processes]
    return isinstance(guide, Blend) and all(isinstance(each, Identity) for each in transforms)


def _solutions(factor: Factor, columns: Floats) -> tuple[Floats, Floats]:
    weights, coefficients, _ = zip(*map(factor.solve, columns.T), strict=True)
    return np.column_stack(weights), np.column_stack(coefficients)


def _solved(component: Component, weights: Floats, coefficients: Floats) -> Component:
    posterior = replace(component.posterior, weights=weights, coefficients=coefficients)
    return replace(component, posterior=posterior)
