"""Find out whether an output is made of smooth branches, and which run lies on which.

From a rough first split, each branch is fitted without its doubtful runs, and each run moves to the
branch that predicts it best. When that has settled, the branches are joined, and kept if they
predict held-out runs clearly better than one surface does.
"""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.joining import join
from gpserve_engine.fitting.sketch import Sketch, log_densities
from gpserve_engine.fitting.splitting import FEWEST_ROWS, doubtful, promising_splits
from gpserve_engine.gp.component import Component

MOST_ROWS = 1_000
MOST_BRANCHES = 4
LEAST_ERROR = 5e-3  # of the output's std; one surface that does this well is left alone
TRIMMED = 0.15
ROUNDS = 8
SHARPER = 2.0  # a split must make the runs this much more probable, each


@dataclass(frozen=True)
class _Split:
    labels: Indices  # (n,) each run's branch
    components: list[Component]  # by branch
    scores: Floats  # (n,) each run's held-out error on its branch, in stds
    misses: Floats  # (n,) the same, in the output's units
    log_density: float  # of the held-out runs, on average

    @classmethod
    def of(cls, runs: Runs, sketches: list[Sketch]) -> "_Split":
        densities = np.array([each.log_densities for each in sketches])
        site = runs.sites.of_row  # runs at one point are on one branch, however they differ
        labels = np.argmax([np.bincount(site, each) for each in densities], axis=0)[site]
        return cls(
            labels,
            [each.component for each in sketches],
            np.choose(labels, [each.scores for each in sketches]),
            np.choose(labels, [each.misses for each in sketches]),
            float(np.choose(labels, densities).mean()),
        )


def find_regimes(smooth: Fitted, seed: int) -> Fitted | None:
    """The output as branches, if that is clearly better than this one surface."""
    runs, (errors, stds) = smooth.model.runs, smooth.held_out
    if len(runs) > MOST_ROWS and is_rough(smooth):
        return _from_a_sample(smooth, seed)
    fewest = max(20, 5 * runs.varying.sum())
    if not (fewest <= len(runs.sites.first) and is_rough(smooth)):
        return None
    scores, best = np.abs(errors) / stds, smooth
    density = float(log_densities(scores, stds).mean())
    whole = np.zeros(len(runs), dtype=np.intp)
    split = _Split(whole, [smooth.model.processes[0]], scores, errors, density)
    while finer := _divide(runs, split):
        split = finer
        found = join(smooth, split.labels, seed)
        best = found if found and found.is_clearly_better_than(best) else best
        if len(split.components) == MOST_BRANCHES or best.error < LEAST_ERROR / 10 * runs.y.std():
            break
    return None if best is smooth else best


def _from_a_sample(smooth: Fitted, seed: int) -> Fitted | None:
    """The branches are sought among some of the runs, and then take them all."""
    runs = smooth.model.runs
    some = runs.take(np.sort(np.random.default_rng(seed).permutation(len(runs))[:MOST_ROWS]))
    if not (found := find_regimes(Fitted(smooth.model.condition(some)), seed)):
        return None
    whole = Fitted(found.model.condition(runs))
    return whole if whole.is_clearly_better_than(smooth) else None


def is_rough(fitted: Fitted) -> bool:
    return bool(fitted.error > LEAST_ERROR * fitted.model.runs.y.std())


def _divide(runs: Runs, split: _Split) -> _Split | None:
    """Split the branch that fits worst, if that makes its runs far more probable."""
    branch = np.bincount(split.labels, split.misses**2).argmax()
    rows = np.flatnonzero(split.labels == branch)
    if len(rows) < 4 * FEWEST_ROWS:
        return None
    share, best = len(rows) / len(runs), None
    bar = split.log_density + share * np.log(SHARPER)
    for side, sure in promising_splits(
        split.components[branch], runs.take(rows), split.scores[rows]
    ):
        labels, trusted = split.labels.copy(), np.ones(len(runs), dtype=bool)
        labels[rows[side]], trusted[rows] = len(split.components), sure
        found = _settle(runs, labels, trusted, split.log_density - share * 0.25, share)
        if found and found.log_density > bar:
            best, bar = found, found.log_density
    return best


def _settle(
    runs: Runs, labels: Indices, trusted: Flags, least_density: float, share: float
) -> _Split | None:
    """Refit and reassign until no run moves. None if a branch starves, or nothing is gained."""
    branches, is_trimming = range(labels.max() + 1), True
    sketches: list[Sketch | None] = [None for _ in branches]
    for step in range(ROUNDS):
        members = [(labels == k) & trusted for k in branches]
        if min(len(np.unique(runs.sites.of_row[each])) for each in members) < FEWEST_ROWS:
            return None
        fitted = [Sketch.of(runs, *each) for each in zip(members, sketches, strict=True)]
        split = _Split.of(runs, fitted)
        has_settled = (split.labels == labels).all()
        if split.log_density < least_density + share * 0.4 * min(step, 2):
            return None
        if has_settled and not is_trimming:
            break
        is_trimming = is_trimming and step < ROUNDS - 3 and not (step and has_settled)
        labels, sketches = split.labels, list(fitted)
        left_out = [doubtful(labels == k, split.scores, TRIMMED * is_trimming) for k in branches]
        trusted = ~np.any(left_out, axis=0)
    is_fed = np.bincount(split.labels, minlength=len(branches)).min() >= FEWEST_ROWS
    return split if is_fed else None
