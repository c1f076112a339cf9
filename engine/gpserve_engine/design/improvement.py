"""The runs most likely to improve on the best designs so far.

A design is worth the volume that it is expected to add to the Pareto front, times the chance that
it is feasible. With one objective that volume is the expected improvement. Until some design is
feasible, the chance alone counts. Pending points are believed to give the models' means.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.design.aims import Aim
from gpserve_engine.design.evolution import Trials
from gpserve_engine.design.goal import Constraint, Goal
from gpserve_engine.design.pareto import OpenRegion, reference_of
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.search import Search
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Belief, Emulator
from gpserve_engine.models.layers import layers

SCENARIOS, RUN_SCENARIOS = 32, 128  # to judge a design by, and to choose its run from
TAIL_WEIGHT = 4.0  # of a constraint that is wholly in doubt, against the objectives' means
HOPEFUL = 3.0  # a design that misses a constraint by fewer stds may yet meet it
CLIMBS, CLIMBERS = 3, 8  # rounds of small steps that end a search, and the best that take them


@dataclass(frozen=True)
class Acquisition:
    search: Search
    presumed: Floats  # designs that count as run, and so leave nothing to learn

    def best(self, believed: Floats, batch: Batch) -> tuple[Floats, float]:
        """The run (1, d) whose design would add most to these, and the log of its worth.

        If none may join the batch, there is no row.
        """
        search, goal, region = self.search, self.search.goal, self.search.region
        candidates = search.candidates()
        starts = np.vstack(
            [candidates, self._around(goal.coordinates(believed), len(candidates) // 4)]
        )
        seen = self._outlook(starts)
        front = self._front(believed, goal.designs(starts[(seen[2] > -HOPEFUL).all(axis=1)]))

        def trials(coordinates: Floats, means: Floats, stds: Floats, scores: Floats) -> Trials:
            worth, x = log_ndtr(scores).sum(axis=1), goal.designs(coordinates)
            if front:
                worth += front.log_expected_improvement(goal.objectives, means, stds)
            # With uncertain inputs, a design can be run again while it has a scenario left.
            is_left = _is_untaken(search.extreme.at(x), batch).reshape(len(x), -1).any(axis=1)
            free = is_left & region.is_safe(x)
            return Trials(coordinates, (~free).astype(float), worth[:, None])

        def assess(coordinates: Floats) -> Trials:
            return trials(coordinates, *self._outlook(coordinates))

        tried = search.evolve(assess, trials(starts, *seen), 6 + min(2 * len(goal.chosen), 32))
        # Where peaks are of like height, the members stay spread over them and reach no summit.
        for _ in range(CLIMBS):
            best = np.lexsort([-tried.gains[:, 0], tried.violations])[:CLIMBERS]
            around = self._around(tried.coordinates[best], len(candidates) // 4)
            tried = Trials.joined(tried.take(best), assess(around))
        found = tried.leading
        if found.violations[0]:
            return believed[:0], -np.inf
        x = goal.designs(found.coordinates)
        return _in_best_scenario(search, x, batch) if len(goal.uncertain) else x, found.gains[0, 0]

    def scores(self, designs: Floats) -> Floats:
        """By how many of the models' stds each constraint is met, as (m, constraints)."""
        found = [self._score(each, designs) for each in self.search.goal.constraints]
        return np.reshape(found, (-1, len(designs))).T

    def _score(self, constraint: Constraint, designs: Floats) -> Floats:
        slacks = constraint.slacks(designs, self.search.extreme)
        margin, unknown = slacks.margin(), self._unknown(constraint.limits[0].model, designs)
        std = unknown * (margin - slacks.margin(shift=-1))
        return np.asarray(margin / (np.maximum(std, 0) + 1e-9))

    def _front(self, believed: Floats, hopeful: Floats) -> OpenRegion | None:
        """Its reference allows for designs that may prove feasible, and so widen the front."""
        if not (is_feasible := (self.scores(believed) >= 0).all(axis=1)).any():
            return None
        gains = self._gains(believed[is_feasible])
        reference = reference_of(gains)
        if len(reference) > 1 and len(hopeful):
            reference = np.minimum(reference, reference_of(self._gains(hopeful)))
        return OpenRegion.of(gains, reference)

    def _gains(self, designs: Floats) -> Floats:
        objectives = self.search.goal.objectives
        return np.column_stack([each.gains(designs, self.search.typical) for each in objectives])

    def _outlook(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """The objectives' warped means and stds (m, k), and the constraints' `scores`."""
        goal, designs = self.search.goal, self.search.goal.designs(coordinates)
        outlooks = [each.outlook(designs, self.search.typical) for each in goal.objectives]
        means, stds = np.stack(outlooks, axis=2)
        stds *= np.column_stack([self._unknown(each.model, designs) for each in goal.objectives])
        return means, stds, self.scores(designs)

    def _unknown(self, model: Emulator, designs: Floats) -> Floats:
        """The share (m,) of a model's std that the presumed runs leave."""
        if not len(self.presumed):
            return np.ones(len(designs))
        now, then = (each.moments(designs)[1] for each in self._beliefs[id(model)])
        return np.sqrt(np.minimum(then / (now + 1e-300), 1))

    @cached_property
    def _beliefs(self) -> dict[int, tuple[Belief, Belief]]:
        # Only a share is wanted, and a model's core gives that soonest, unless it has blind spots.
        def now_and_then(model: Emulator) -> tuple[Belief, Belief]:
            core = model.unbounded if model.support.blind_spots else layers(model)[-1]
            return (belief := core.beliefs()[0]), belief.after(self.presumed)

        return {id(each): now_and_then(each) for each in self.search.goal.models}

    def _around(self, coordinates: Floats, count: int) -> Floats:
        """Coordinates close to these, where peaks are too narrow for candidates to find."""
        random = self.search.random
        centres = random.choice(coordinates, count)
        sizes = 10 ** random.uniform(-3.5, -0.7, (count, 1))
        return np.asarray(np.clip(centres + sizes * random.normal(size=centres.shape), 0, 1))


def towards(goal: Goal, region: DesignRegion, count: int, seed: int) -> Floats:
    """The runs (count, d) that are most likely to improve on the best designs."""
    search, batch = Search.of(goal, region, SCENARIOS, seed), Batch.empty(region, count)
    known = np.vstack([search.tried(), region.pending])
    for _ in range(count):
        presumed, believed = (np.vstack([each, batch.x]) for each in (region.presumed, known))
        acquisition = Acquisition(search, goal.designs_of(presumed))
        x, _ = acquisition.best(goal.designs_of(believed), batch)
        if not len(x):
            raise EngineError(NO_ROOM.format(count=count))
        batch.add(x)
    return batch.x


def expects_feasible(goal: Goal, region: DesignRegion, x: Floats, seed: int) -> bool:
    """Whether the design of any run so far, or of any of x, is expected to meet the constraints."""
    if not goal.constraints:
        return True
    search = Search.of(goal, region, SCENARIOS, seed)
    designs = np.vstack([search.tried(), goal.designs_of(np.vstack([region.pending, x]))])
    return bool((Acquisition(search, x[:0]).scores(designs) >= 0).all(axis=1).any())


def _is_untaken(x: Floats, batch: Batch) -> Flags:
    region = batch.region
    return region.is_new(x, batch.count) & batch.is_apart(region.inputs.coordinates(x))


def _in_best_scenario(search: Search, design: Floats, batch: Batch) -> Floats:
    """The run that teaches most of this design's means, and of its doubtful constraints' tails."""
    goal, scenarios = search.goal, search.goal.extreme(RUN_SCENARIOS, search.random)
    scores = Acquisition(replace(search, extreme=scenarios), design[:0]).scores(design)[0]
    x, weights = scenarios.at(design), scenarios.weights
    for each, score in zip(goal.constraints, scores, strict=True):
        slacks = each.slacks(design, scenarios)
        tail = scenarios.weights * ((slacks.mean - slacks.std)[0].min(axis=0) <= slacks.margin())
        doubt = 4 * ndtr(score) * ndtr(-score)
        weights = weights + TAIL_WEIGHT * doubt * tail / (tail.sum() + 1e-300)
    region = replace(search.region, pending=np.vstack([search.region.pending, batch.x]))
    # The search's own scenarios are on offer too, since one of those is known to be left.
    x = np.vstack([x, search.extreme.at(design)])
    weights, free = np.pad(weights, (0, len(x) - len(weights))), _is_untaken(x, batch)
    if (safe := free & region.is_safe(x)).any():
        free = safe
    aim = Aim(x[free], weights[free], np.ones(free.sum()), is_integrated=True)
    return pursue(goal.models, region, 1, aim)
