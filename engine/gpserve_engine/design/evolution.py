"""Differential evolution in the unit cube, towards one objective or the front of several.

It needs no gradient, so choices, integers and the cliffs around failed runs are all alike to it.
Each member follows its own mix of the objectives. It steps towards a member that does well by that
mix, and along the difference of two others, which is how it follows the edge of a constraint.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.distributions import sobol_points
from gpserve_engine.design.pareto import best_rows

SETTLED = 1e-5  # of the first members' range of gains; they then agree
STRICT = 0.8  # of the generations, after which no violation is let pass


@dataclass(frozen=True)
class Trials:
    coordinates: Floats  # (n, c)
    violations: Floats  # (n,) 0 where all constraints are met
    gains: Floats  # (n, k)

    @classmethod
    def joined(cls, *parts: "Trials") -> "Trials":
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def take(self, rows: Indices | Flags) -> "Trials":
        return Trials(self.coordinates[rows], self.violations[rows], self.gains[rows])

    @property
    def leading(self) -> "Trials":
        """The Pareto set of those that violate least."""
        least = self.take(self.violations == self.violations.min())
        return least.take(best_rows(least.gains))


def evolve(
    assess: Callable[[Floats], Trials],
    start: Trials,
    levels: Indices,
    size: int,
    generations: int,
    random: np.random.Generator,
) -> Trials:
    """All that were tried, by `size` members from `start`. `levels` (c,) is 0 but for choices."""
    size, objectives = min(size, len(start.gains)), start.gains.shape[1]
    mixes = -np.log(sobol_points(size, objectives, random))
    mixes = np.vstack([np.eye(objectives), mixes / mixes.sum(axis=1, keepdims=True)])[:size]
    members, own = start.take(_founders(start, mixes, levels)), np.arange(size)
    tried, first_range = [start], np.ptp(members.gains)
    first_leeway = np.median(members.violations) - members.violations.min()
    for generation in range(generations):
        # Members could not move along a thin feasible region, so it is wider at first.
        left = max(1 - generation / (STRICT * generations), 0)
        leeway = min(first_leeway * left**3, np.quantile(members.violations, 0.7 * left))
        # At first each combination of choices evolves apart, so that none wins by an early start.
        kinds = _kinds(members.coordinates, levels * (2 * generation < generations))
        costs, is_kin = _costs(members, mixes, leeway), kinds[:, None] == kinds
        tried.append(assess(_offspring(members.coordinates, costs, is_kin, levels, random)))
        both = Trials.joined(members, tried[-1])
        costs = _costs(both, mixes, leeway)
        members = both.take(own + size * (costs[own, own + size] <= costs[own, own]))
        if not members.violations.any() and np.ptp(members.gains) < SETTLED * first_range:
            break
    return Trials.joined(*tried)


def _costs(trials: Trials, mixes: Floats, leeway: float = 0.0) -> Floats:
    """Of each trial to each mix, as (mixes, n): its violation, or else Chebyshev's distance."""
    front = trials.leading.gains
    extent = np.ptp(front, axis=0) + 1e-3 * np.median(np.abs(trials.gains - front[0]), axis=0)
    gaps = (front.max(axis=0) - trials.gains) / (extent + 1e-150)
    distances = (mixes.T[:, :, None] * gaps.T[:, None]).max(axis=0) + 0.01 * gaps.sum(axis=1)
    return np.where(trials.violations > leeway, 1e3 + trials.violations, np.arcsinh(distances))


def _kinds(coordinates: Floats, levels: Indices) -> Indices:
    """A label for each combination of choices."""
    return np.unique(np.floor(coordinates * levels * (1 - 1e-12)), axis=0, return_inverse=True)[1]


def _founders(start: Trials, mixes: Floats, levels: Indices) -> Indices:
    """For each mix the best that is left, from each combination of choices in turn."""
    kinds, costs = _kinds(start.coordinates, levels), _costs(start, mixes)
    turns, rows = np.zeros(len(kinds)), []
    for cost in costs:
        rows.append(row := np.where(turns == turns.min(), cost, np.inf).argmin())
        turns[kinds == kinds[row]] += 1
        turns[row] = np.inf
    return np.array(rows)


def _offspring(
    x: Floats, costs: Floats, is_kin: Flags, levels: Indices, random: np.random.Generator
) -> Floats:
    size, c = x.shape
    is_heard = is_kin & ((random.random((size, size)) < 0.25) | np.eye(size, dtype=bool))
    leaders = np.where(is_heard, costs, np.inf).argmin(axis=1)
    a, b = (is_kin * random.random((2, size, size))).argmax(axis=2)
    pull, stride = random.uniform(0.3, 1.0, (2, size, 1))
    steps = pull * (x[leaders] - x) + stride * (x[a] - x[b])
    steps *= random.random((size, c)) < random.choice([0.5, 1.0, 1.0], (size, 1))
    # A few random steps of all sizes, for what the members have come to agree on too soon.
    sizes = np.where(levels > 0, 1.0, 10 ** random.uniform(-3.5, -0.5, (size, c)))
    is_shaken = (random.random((size, c)) < 0.3 / c) | ((a == b)[:, None] & (levels == 0))
    return np.asarray(np.clip(x + steps + is_shaken * sizes * random.normal(size=x.shape), 0, 1))
