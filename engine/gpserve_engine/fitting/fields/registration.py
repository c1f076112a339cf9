"""Find the warp that lays a template over each run: curve registration, by least squares.

Each run may scale the template and add a constant to it, so the misfit is 1 - correlation^2.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.models.alignment import Warp, columns_of, warped

STIFFNESS = 1e-3  # the cost of a parameter's square, which settles what a run leaves open
LONGEST_SHIFT, LONGEST_STRETCH = 0.8, 1.6
GUESSED_VALUES = 150_000  # guesses times the values of a run
FINEST_GRID = 101
HIDING = 0.3  # the cost of hiding all of the target
NUDGE = 1e-6  # of a parameter, for a derivative


@dataclass(frozen=True)
class Registration:
    """Runs on a lattice, and the target that is to be laid over them."""

    values: Floats  # (n, *shape)
    warps: tuple[Warp, ...]
    target: Floats

    def misfits(self, displacements: Floats) -> Floats:
        """(n,), for displacements (n, parameters)."""
        likeness = np.vecdot(standardised(self.values), standardised(self._seen(displacements)))
        return self._cost(likeness, displacements)

    def best_of(self, candidates: Floats) -> Floats:
        """For each run, the best of these displacements (k, parameters).

        A warp that pushes the target's features out of sight can fit well, and is seldom right.
        """
        likeness = standardised(self.values) @ standardised(self._seen(candidates)).T
        costs = self._cost(likeness, candidates)
        for warp, own in columns_of(self.warps):
            shares = change_along(self.target[None], warp.axis)[0]
            ticks = np.linspace(warp.lower, warp.upper, len(shares))
            first, last = np.interp(warp.places(candidates[:, own], 2), ticks, shares).T
            costs -= HIDING * (last - first)
        return np.asarray(candidates[costs.argmin(axis=1)])

    def guesses(self) -> Floats:
        """A grid over all likely displacements."""
        limits, count = 0.75 * self._limits(), GUESSED_VALUES / self.values[0].size
        evenly = np.linspace(-1, 1, min(round(count ** (1 / len(limits))), FINEST_GRID) | 1)
        return np.stack(np.meshgrid(*[evenly] * len(limits)), -1).reshape(-1, len(limits)) * limits

    def refined(self, start: Floats, steps: int, tolerance: float) -> Floats:
        """By Gauss-Newton steps, each of which is cut short until it helps."""
        displacements, costs = start.copy(), self.misfits(start)
        moving, lengths = np.arange(len(start)), np.ones(len(start))
        for _ in range(steps):
            some = replace(self, values=self.values[moving])
            step = lengths[moving, None] * some._step(displacements[moving])
            trial = some.misfits(displacements[moving] + step)
            helps = trial < costs[moving]
            displacements[moving[helps]] += step[helps]
            costs[moving[helps]] = trial[helps]
            lengths[moving] = np.where(helps, 1.0, lengths[moving] / 4)
            if not len(moving := moving[np.abs(step).max(axis=1) > tolerance]):
                break
        return displacements

    def _seen(self, displacements: Floats) -> Floats:
        return warped(self.target[None], self.warps, displacements, self.values.shape[1:])

    def _limits(self) -> Floats:
        used = [(each.shifts, each.stretches) for each in self.warps]
        return np.asarray(np.tile([LONGEST_SHIFT, LONGEST_STRETCH], (len(used), 1))[np.array(used)])

    def _cost(self, likeness: Floats, displacements: Floats) -> Floats:
        is_wild = (np.abs(displacements) > self._limits()).any(axis=1)
        strain = STIFFNESS * np.vecdot(displacements, displacements)
        return np.asarray(1 - likeness * np.abs(likeness) + strain + 3 * is_wild)

    def _step(self, displacements: Floats) -> Floats:
        runs, seen = standardised(self.values), standardised(self._seen(displacements))
        identity = np.eye(displacements.shape[1])
        nudged = [standardised(self._seen(displacements + NUDGE * each)) for each in identity]
        jacobian = np.stack(nudged, axis=1) - seen[:, None]
        likeness = np.abs(np.vecdot(runs, seen))[:, None]
        jacobian *= likeness[..., None] / NUDGE
        pull = jacobian @ (runs - likeness * seen)[..., None] - STIFFNESS * displacements[..., None]
        step = np.linalg.solve(jacobian @ jacobian.mT + STIFFNESS * identity, pull)
        return np.asarray(step[..., 0], float)


def change_along(values: Floats, axis: int) -> Floats:
    """The share (n, k) of each lattice's squared change along an axis that is before a node."""
    lines = np.moveaxis(values, axis + 1, 1)
    steps = np.square(np.diff(lines, axis=1, prepend=lines[:, :1]))
    sums = steps.reshape(*steps.shape[:2], -1).sum(axis=2).cumsum(axis=1)
    return np.asarray(sums / np.maximum(sums[:, -1:], 1e-200))


def standardised(values: Floats) -> Floats:
    """Each lattice as a row with a mean of 0 and, unless it is constant, a length of 1."""
    rows = values.reshape(len(values), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12)[:, None])
