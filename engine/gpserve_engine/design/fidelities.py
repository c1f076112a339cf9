"""Choose each run's fidelity along with its point: the most gain for its cost.

The dear output's error is a sum of independent parts, one from each level. A run shows the parts
of its own level and of all cheaper ones, so only a dear run can remove the last.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.design.aims import POOL, Aim
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.space_filling import Design, space_filling
from gpserve_engine.design.variance_reduction import Models, Pool, best_free, scalars
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.checks import FEWEST_ROWS
from gpserve_engine.gp.sampling import square_root
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.model import errors_by_level

MOST_MODELS = 6  # each holds a matrix of the pool's size squared
MOST_PRESUMED = 256  # of each level
TRIAL_RUNS = 5  # for each input: a level with fewer has not had the chance to be of use


class Chosen(NamedTuple):
    x: Floats  # (count, d)
    levels: Indices  # (count,)

    def joined(self, other: "Chosen") -> "Chosen":
        return Chosen(np.vstack([self.x, other.x]), np.append(self.levels, other.levels))


@dataclass(frozen=True)
class Levels:
    """The fidelities, cheapest first."""

    regions: tuple[DesignRegion, ...]  # each with the runs and the pending points of its level
    costs: Floats  # of one run; infinite where none may be suggested

    @property
    def offered(self) -> list[int]:
        """Dearest first."""
        return [int(each) for each in np.flatnonzero(np.isfinite(self.costs))[::-1]]

    @property
    def counts(self) -> Floats:
        """Of the runs that are paid for."""
        return np.array(
            [len(k.succeeded) + len(k.failed) + len(k.pending) for k in self.regions], float
        )

    def region(self, level: int) -> DesignRegion:
        """A run may repeat one of another level. It avoids where cheaper ones fail."""
        pending = np.vstack([each.pending for each in self.regions])
        return replace(self.regions[level], pending=pending, cheaper=self.regions[:level])

    def reserving(self, chosen: Chosen) -> "Levels":
        regions = tuple(
            replace(each, pending=np.vstack([each.pending, chosen.x[chosen.levels == level]]))
            for level, each in enumerate(self.regions)
        )
        return replace(self, regions=regions)


def fill_levels(levels: Levels, count: int, design: Design, seed: int) -> Chosen:
    """With no model to ask: the dear runs that a fit needs, and then runs as 1 / sqrt(cost)."""
    counts, wanted, dearest = levels.counts, [], levels.offered[0]
    needed = FEWEST_ROWS + len(levels.regions[dearest].failed)
    for _ in range(count):
        level = int(np.argmin((counts + 0.5) * np.sqrt(levels.costs)))
        if counts[dearest] < needed:
            level = dearest
        counts[level] += 1
        wanted.append(level)
    return _filled(levels, np.bincount(wanted, minlength=len(counts)), design, seed)


def trial_runs(models: Models, levels: Levels, count: int, seed: int) -> Chosen:
    """Up to `count` runs at levels that no model draws on, and that have too few to be judged.

    A level's trial costs no more than the dear runs have.
    """
    x, counts = models[0].runs.x[:1], levels.counts
    enough = TRIAL_RUNS * (1 + levels.regions[-1].inputs.varying)
    affordable = counts[-1] * levels.costs[levels.offered[0]] // levels.costs
    wanted = np.maximum(np.minimum(affordable, enough) - counts, 0)
    wanted[[level for each, _ in scalars(models) for level in errors_by_level(each, x)]] = 0
    try:
        return _filled(levels, np.diff(np.minimum(np.cumsum([0, *wanted]), count)), "sobol", seed)
    except EngineError:  # choices leave no room for a trial, though there may be some for dear runs
        return Chosen(x[:0], np.empty(0, np.intp))


def _filled(levels: Levels, counts: Floats | Indices, design: Design, seed: int) -> Chosen:
    chosen = Chosen(levels.regions[0].pending[:0], np.empty(0, np.intp))
    for level in levels.offered:
        if count := int(counts[level]):
            x = space_filling(levels.reserving(chosen).region(level), count, design, seed)
            chosen = chosen.joined(Chosen(x, np.full(count, level)))
    return chosen


def pursue_levels(models: Models, levels: Levels, count: int, aim: Aim) -> Chosen:
    """Greedily, among the aim's candidates at all the levels that are offered."""
    dearest, region = len(levels.regions) - 1, levels.region(levels.offered[0])
    # The variance that counts is the dear output's, whether or not dear runs are offered.
    listed = list(dict.fromkeys([dearest, *levels.offered]))
    x = aim.x[: max(POOL // len(listed), 2 * count)]
    rows, level = np.tile(np.arange(len(x)), len(listed)), np.repeat(listed, len(x))
    may_run = np.isfinite(levels.costs[level])
    for each in levels.offered[1:]:
        may_run[level == each] = levels.regions[each].is_new(x, count)

    worth = aim.weights[rows] * ((level == dearest) | (not aim.is_integrated))
    pools = [
        _pool(model, spread, levels, x, listed, worth, aim.is_relative)
        for model, spread in _least_known(models, x)
    ]
    batch, coordinates, chosen = Batch.empty(region, count), region.inputs.coordinates(x), []
    for _ in range(count):
        gain = aim.appeal[rows] * sum(each.gain(aim) for each in pools) / levels.costs[level]
        best = best_free(gain, may_run & batch.is_apart(coordinates)[rows], count)
        batch.add(x[rows[best]])
        chosen.append(level[best])
        for pool in pools:
            pool.run(best)
    return Chosen(batch.x, np.array(chosen))


def _least_known(models: Models, x: Floats) -> list[tuple[Emulator, float]]:
    found = scalars(models)
    errors = [model.predict(x[:128], include_noise=False).std.mean() / k for model, k in found]
    return [found[k] for k in np.argsort(errors)[::-1][:MOST_MODELS]]


def _pool(
    model: Emulator,
    spread: float,
    levels: Levels,
    x: Floats,
    listed: list[int],
    worth: Floats,
    is_relative: bool,
) -> Pool:
    """Of what a run at each point would show, level after level, once pending runs are made."""
    presumed = [each.presumed[-MOST_PRESUMED:] for each in levels.regions]
    points, size = np.vstack([x, *presumed]), len(x) * len(listed)
    rows = np.append(np.tile(np.arange(len(x)), len(listed)), np.arange(len(x), len(points)))
    level = np.repeat(
        [*listed, *range(len(presumed))], [len(x)] * len(listed) + [*map(len, presumed)]
    )
    joint, noise = np.zeros((len(rows), len(rows))), np.zeros(len(rows))
    parts, unit = errors_by_level(model, points), spread**2
    for own, (covariance, run_noise) in parts.items():
        # A level that the model does not draw on shows nothing.
        shows = np.flatnonzero((level >= own) & np.isin(level, list(parts)))
        joint[np.ix_(shows, shows)] += covariance[np.ix_(rows[shows], rows[shows])] / unit
        noise[level == own] = run_noise[rows[level == own]] / unit
    noise += 1e-9 * joint.diagonal().max() + 1e-300
    root = square_root(joint[size:, size:])  # which drops what round-off has made negative
    lower = np.linalg.cholesky(root @ root + np.diag(noise[size:]))
    loadings = np.linalg.solve(lower, joint[size:, :size]).T
    if is_relative:
        worth = worth / (joint.diagonal() + noise)[:size]
    return Pool(joint[:size, :size] - loadings @ loadings.T, noise[:size], worth)
