"""One search of the designs: its samples, its starting points, and the effort it can afford."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.distributions import sobol_points
from gpserve_engine.data.marginals import Discrete
from gpserve_engine.design.evolution import Trials, evolve
from gpserve_engine.design.goal import Goal, Scenarios
from gpserve_engine.design.region import DesignRegion

CANDIDATES = 1024
MOST_TRIED = 256  # designs among the runs that are looked at again
CHEAP = 1e6  # operations for one design, up to which the full effort is made


@dataclass(frozen=True)
class Search:
    goal: Goal
    region: DesignRegion
    typical: Scenarios  # for the objectives
    extreme: Scenarios  # for the constraints
    random: np.random.Generator

    @classmethod
    def of(cls, goal: Goal, region: DesignRegion, scenarios: int, seed: int) -> "Search":
        random = region.generator(seed)
        count = scenarios if goal.cost(scenarios) < 30 * CHEAP else scenarios // 2
        fewer = count // 2 if len(goal.uncertain) < 3 else count  # constraints cost the most
        return cls(goal, region, goal.typical(count, random), goal.extreme(fewer, random), random)

    def tried(self) -> Floats:
        """The designs of the runs; of many, the newest and the best by each objective."""
        x = [self.region.succeeded[-MOST_TRIED:]]
        for each in self.goal.objectives:
            runs = each.model.runs
            x.append(runs.x[np.argsort(-each.sign * runs.y)[: MOST_TRIED // 4]])
        return np.unique(self.goal.designs_of(np.vstack(x)), axis=0)

    def candidates(self) -> Floats:
        """Coordinates that fill the space."""
        count = min(256 * len(self.goal.chosen), CANDIDATES) * self._effort
        return sobol_points(int(count), len(self.goal.chosen), self.random)

    def evolve(self, assess: Callable[[Floats], Trials], start: Trials, generations: int) -> Trials:
        size = int((48 + 16 * start.gains.shape[1]) * self._effort**0.4)
        return evolve(assess, start, self._levels, size, generations, self.random)

    @property
    def _effort(self) -> float:
        return float(np.clip(CHEAP / self.goal.cost(len(self.typical.weights)), 1 / 8, 1))

    @property
    def _levels(self) -> Indices:
        marginals = (self.goal.inputs.marginals[j] for j in self.goal.chosen)
        return np.array([len(k.values) if isinstance(k, Discrete) else 0 for k in marginals])
