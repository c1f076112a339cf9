"""The best design by the models as they are, or the Pareto set of several objectives."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats
from gpserve_engine.design.evolution import Trials
from gpserve_engine.design.goal import Goal, Objective, Scenarios
from gpserve_engine.design.improvement import Acquisition
from gpserve_engine.design.pareto import OpenRegion, reference_of
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.search import Search
from gpserve_engine.uq.estimates import REPLICATES, Estimate, estimate

SCENARIOS = 64  # for the search; what it finds is checked on many more
CHECKED = (256, 2**14)  # the fewest and the most of those
CHECKED_POINTS, CHECKED_OPERATIONS = 2**16, 3e10  # for all designs together
CHECKS = 3
# A search ends where the models happen to err in its favour, so it takes their errors as larger.
CAUTION = 1.5
UNSAFE = 1e7  # the violation of a design whose run would fail


@dataclass(frozen=True)
class Designs:
    x: Floats  # (n, d) from the best in the first objective to the worst
    objectives: list[Estimate]  # each (n,)
    chances: Floats  # (n, constraints) that each holds
    feasible: Floats  # (n,) the chance that all do
    promising: Floats  # (1, d) the run that is worth most; no row if none is left to make
    headroom: float  # what that is expected to gain, over what these gain on a usual run


@dataclass(frozen=True)
class _Correction:
    """What many scenarios add to the margins that the search's few give, near checked designs."""

    coordinates: Floats  # (n, c)
    added: Floats  # (n, constraints)

    def at(self, coordinates: Floats) -> Floats:
        weights = 1 / (cdist(coordinates, self.coordinates, "sqeuclidean") + 1e-30) ** 2
        return np.asarray(weights @ self.added / (weights.sum(axis=1, keepdims=True) + 1e-300))


def find_optimum(goal: Goal, region: DesignRegion, count: int, seed: int) -> Designs:
    """Up to `count` of the Pareto set. If none is likely to be feasible, the closest design."""
    search = Search.of(goal, region, SCENARIOS, seed)
    starts = np.vstack([search.candidates(), goal.coordinates(search.tried())])
    uncorrected = _Correction(starts[:0], np.empty((0, len(goal.constraints))))
    found, last = _best(search, uncorrected, starts, count)
    x = goal.designs(found)
    promising, worth = Acquisition(search, x[:0]).best(x, Batch.empty(region, 1))

    affordable = min(CHECKED_OPERATIONS / goal.cost(1), CHECKED_POINTS) / len(x)
    many = 2 ** int(np.log2(np.clip(affordable, *CHECKED)))
    typical, extreme = goal.typical(many // 4, search.random), goal.extreme(many, search.random)
    if len(goal.uncertain) and goal.constraints:
        x = _checked(search, extreme, uncorrected, found, last, count)
    chances = np.array([each.slacks(x, extreme).chances() for each in goal.constraints])
    chances = chances.reshape(-1, len(x), len(extreme.weights))
    objectives = [_estimate(each, x, typical, search.random) for each in goal.objectives]
    # With several objectives a run's worth is a volume, and so is what it is compared with.
    gained = [
        np.abs(found.value - np.median(each.model.runs.y)).max() + 1e-3 * each.model.runs.spread
        for each, found in zip(goal.objectives, objectives, strict=True)
    ]
    return Designs(
        x,
        objectives,
        chances=np.minimum(chances @ extreme.weights, 1).T,
        feasible=np.minimum(chances.prod(axis=0) @ extreme.weights, 1),
        promising=promising,
        headroom=float(np.exp(min(worth - np.log(gained).sum(), 0))),
    )


def _best(
    search: Search, correction: _Correction, starts: Floats, count: int
) -> tuple[Floats, Floats]:
    """The coordinates of the best designs, and of the last that were tried."""
    assess = partial(_assess, search, correction)
    generations = (20 + 10 * len(search.goal.chosen)) * min(len(search.goal.objectives), 2)
    generations //= 3 if len(correction.added) else 1  # it then starts from the last search's end
    tried = search.evolve(assess, assess(starts), generations)
    return _spread(tried.leading, count).coordinates, tried.coordinates[-256:]


def _checked(
    search: Search,
    many: Scenarios,
    correction: _Correction,
    found: Floats,
    last: Floats,
    count: int,
) -> Floats:
    """Search again near what was `found`, until many scenarios bear out what the few say of it."""
    goal = search.goal
    margins = _margins(goal, goal.designs(found), many)
    for check in range(CHECKS):
        added = margins - _margins(goal, goal.designs(found), search.extreme)
        # The correction is itself a little off, so the next search leaves room for that.
        room = 0.03 * 4**check * np.abs(added - correction.at(found)).mean(axis=0)
        correction = _Correction(found, added - room - 1e-5)
        found, last = _best(search, correction, np.vstack([found, last]), count)
        margins = _margins(goal, goal.designs(found), many)
        if (holds := (margins >= 0).all(axis=1)).mean() >= 0.75:
            break
    return goal.designs(found[holds] if holds.any() else found[[margins.min(axis=1).argmax()]])


def _assess(search: Search, correction: _Correction, coordinates: Floats) -> Trials:
    goal, designs = search.goal, search.goal.designs(coordinates)
    margins = _margins(goal, designs, search.extreme) + correction.at(coordinates)
    violations = np.maximum(-margins, 0).sum(axis=1) + UNSAFE * ~search.region.is_safe(designs)
    gains = np.column_stack([each.gains(designs, search.typical) for each in goal.objectives])
    return Trials(coordinates, violations, gains)


def _margins(goal: Goal, designs: Floats, scenarios: Scenarios) -> Floats:
    """(m, constraints)."""
    found = [
        # At worse than even odds, a larger error would make a design look better.
        each.slacks(designs, scenarios).margin(doubt=CAUTION if each.probability > 0.5 else 1)
        for each in goal.constraints
    ]
    return np.reshape(found, (-1, len(designs))).T


def _spread(front: Trials, count: int) -> Trials:
    """The front's ends, and then one by one those that add most to its volume."""
    gains = (front.gains - front.gains.min(axis=0)) / (np.ptp(front.gains, axis=0) + 1e-300)
    rows = list(np.unique((gains + 1e-3 * gains.sum(axis=1, keepdims=True)).argmax(axis=0)))
    region = OpenRegion.of(gains[rows], reference_of(gains))
    added = region.improvement(gains)
    while len(rows) < count and added.max() > 1e-9:
        rows.append(row := added.argmax())
        added -= region.dominated_by(gains[row]).improvement(gains)
        region = region.without(gains[row])
    return front.take(np.array(rows)[np.argsort(-gains[rows, 0])])


def _estimate(
    objective: Objective, designs: Floats, scenarios: Scenarios, random: np.random.Generator
) -> Estimate:
    """Of the output, or of its mean over the uncertain inputs."""
    if not len(scenarios.columns):
        found = objective.model.predict(designs, include_noise=False)
        return Estimate(found.mean, found.lower, found.upper)
    # Each half of the scenarios mirrors the other, so a replicate takes the same rows of both.
    x = scenarios.at(designs)
    draws = objective.model.ensemble(x, random)(x)
    means = draws.reshape(len(draws), len(designs), 2, REPLICATES, -1).mean(axis=(2, 4))
    return estimate(means.transpose(0, 2, 1))
