"""Which of the gradients that were given a fit can take, whether or not they are right."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.enhanced import MOST_ROWS

MOST_RUNS = 2_500  # with more, K has no room for enough derivatives to matter
IDLE = 1e-7  # of the output's range: what an input with no effect moves it by, through round-off
FEWEST_ZEROS = 10
STEEPEST = 1e40  # of that range too; squares of anything steeper could overflow


def holders(runs: Runs) -> Flags:
    """The runs (n,) that have any derivative."""
    return np.asarray(np.isfinite(runs.known_gradients).any(axis=1))


def given_inputs(runs: Runs) -> Flags:
    """The inputs (d,) that have any derivative."""
    return np.asarray(np.isfinite(runs.known_gradients).any(axis=0))


def without(runs: Runs, dropped: Flags) -> Runs:
    """With no derivative where `dropped`, which is (n, 1) for runs or (d,) for inputs."""
    return replace(runs, gradients=np.where(dropped, np.nan, runs.known_gradients))


def unit_slopes(runs: Runs, gradients: Floats) -> Floats:
    """What each derivative (n, d) would add over its input's range, in ranges of the output."""
    return np.asarray(gradients * (np.ptp(runs.x, axis=0) / runs.spread))


def vouched_for(runs: Runs, set_aside: tuple[int, ...]) -> Runs:
    """A run that failed, or whose value is wrong, has no gradient worth having."""
    return runs.take(np.isfinite(runs.y) & ~np.isin(runs.row_ids, set_aside))


def with_gradients_of(runs: Runs, given: Runs) -> Runs:
    """Each of the runs' points takes the mean of the gradients that were given there, once.

    A run that is made again for its adjoint repeats the point, and two equal rows would only make
    K singular.
    """
    rows, known = runs.find(given.x), np.isfinite(given.known_gradients)
    sums, counts = np.zeros((2, len(runs) + 1, runs.x.shape[1]))
    ranges = np.ptp(runs.x, axis=0)
    steepest = STEEPEST * runs.spread / np.where(ranges > 0, ranges, 1)
    np.add.at(sums, rows, np.where(known, np.clip(given.known_gradients, -steepest, steepest), 0))
    np.add.at(counts, rows, known)
    means = (sums / np.where(counts > 0, counts, np.nan))[:-1]
    return with_slopes(replace(runs, gradients=means))


def with_slopes(runs: Runs) -> Runs:
    """With derivatives only along inputs that the runs spread along a line, or round a circle."""
    counts = np.array([len(np.unique(column)) for column in runs.wrapping(runs.x).T])
    return without(runs, (counts < np.where(runs.ordered, 2, 3)) | runs.categorical)


def steepest_slopes(runs: Runs) -> Floats:
    """The largest of each input's `unit_slopes` (d,); 0 if it has none."""
    return np.asarray(np.nan_to_num(np.abs(unit_slopes(runs, runs.known_gradients))).max(axis=0))


def idle_inputs(runs: Runs) -> Flags:
    """The inputs (d,) whose derivative is known in enough runs, and is 0 in all of those."""
    is_known = runs.differentiated | (np.isfinite(runs.known_gradients).sum(axis=0) >= FEWEST_ZEROS)
    return np.asarray(is_known & (steepest_slopes(runs) <= IDLE))


def thinned(runs: Runs, preferred: Flags | bool = False) -> Runs:
    """With the gradients of as many runs as K has room for: the `preferred` (n,), then any."""
    counts = np.isfinite(runs.known_gradients).sum(axis=1)
    order = np.argsort(np.random.default_rng(0).random(len(runs)) - preferred)
    room = (MOST_ROWS - len(runs)) * (len(runs) <= MOST_RUNS)
    dropped = np.isin(np.arange(len(runs)), order[np.cumsum(counts[order]) > room])
    return without(runs, dropped[:, None])
