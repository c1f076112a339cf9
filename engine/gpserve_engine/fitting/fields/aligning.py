"""Fit an alignment to some runs: ever freer warps, and the target that measures them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, prod

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.lattice import Lattice, reduced
from gpserve_engine.fitting.fields.registration import Registration, change_along, standardised
from gpserve_engine.fitting.fields.templates import templates_of
from gpserve_engine.models.alignment import Alignment, Warp, columns_of, resample

SHORTEST_AXIS, MOST_AXES = 12, 3
COARSE_NODES = 1_200  # warps are measured on a lattice of at most this many
ROOM = 2  # a template has at most this many times the field's values
LEAST_ROOM = 20_000
GAIN = 0.7  # the share of a plainer form's misfit that a warp may leave, to be worth trying
SLACK = 2.0  # and the multiple of what as many modes leave
WITNESSES = 3  # runs that must show a place of the template, for it to be trusted
LEAST_CHANGE = 0.1  # along an axis, beside the most along any, for a warp there to be determined
END = 0.15  # of a template's span


@dataclass(frozen=True)
class Warping:
    """Warps, and each run's displacements (n, parameters) under them."""

    warps: tuple[Warp, ...]
    displacements: Floats

    def as_in(self, warps: tuple[Warp, ...]) -> Floats:
        """The same displacements, under warps that both shift and stretch."""
        columns = []
        for (old, own), new in zip(columns_of(self.warps), warps, strict=True):
            shift, stretch = old.both(self.displacements[:, own])
            columns += [shift + np.expm1(stretch) * (new.anchor - old.anchor), stretch]
        return np.hstack(columns)


def promising_warpings(values: Floats, lattice: Lattice) -> Iterator[Warping]:
    """Of a shift, a stretch from the start and both, those that make the runs (n, size) alike.

    A warp must do more for that than the plainer ones, and about as much as modes in its place.
    """
    axes = [axis for axis, count in enumerate(lattice.shape) if count >= SHORTEST_AXIS]
    if not 0 < len(axes) <= MOST_AXES:
        return
    coarse = _coarse(values, lattice, axes)
    changes = {
        axis: np.mean(np.diff(coarse, axis=axis + 1) ** 2) * coarse.shape[axis + 1] ** 2
        for axis in axes
    }
    moving = [axis for axis in axes if changes[axis] >= LEAST_CHANGE * max(changes.values())]
    coarse, axes = _coarse(values, lattice, moving), moving
    profiles = [change_along(coarse, axis) for axis in axes]
    distances = sum(np.abs(each - np.median(each, axis=0)).mean(axis=1) for each in profiles)
    typical, rows = int(np.argmin(distances)), standardised(coarse)
    left_by_modes = 1 - np.cumsum(np.linalg.eigvalsh(rows @ rows.T)[::-1]) / len(rows)

    def register(warps: list[Warp], starts: list[Warping]) -> tuple[float, Warping]:
        task = Registration(coarse, tuple(warps), coarse[typical])
        rough = [task.best_of(task.guesses()), *(each.as_in(task.warps) for each in starts)]
        found = np.vstack([task.refined(each, steps=3, tolerance=1e-3) for each in rough])
        # A run that is caught in a false minimum borrows another's warp.
        moves = task.refined(task.best_of(found), steps=4, tolerance=1e-3)
        return float(task.misfits(moves).mean()), Warping(task.warps, moves)

    def bar(parameters: int) -> float:
        left = SLACK * left_by_modes[min(parameters, len(rows) // 3)]
        return float(min(left, GAIN * left_by_modes[0]))

    plain = [register([Warp(axis, each, not each) for axis in axes], []) for each in (True, False)]
    least, best = min(plain, key=lambda each: each[0])
    if least < bar(len(axes)):
        yield best
    if least < bar(0):
        anchors = [1 - float(each[typical].mean()) for each in profiles]
        warps = [Warp(axis, True, True, each) for axis, each in zip(axes, anchors, strict=True)]
        misfit, both = register(warps, [each for _, each in plain])
        if misfit < min(GAIN * least, bar(2 * len(axes))):
            yield both


def align(values: Floats, lattice: Lattice, start: Warping) -> tuple[Alignment, Floats]:
    """The alignment of the runs (n, size), and their displacements."""
    coarse = _coarse(values, lattice, [each.axis for each in start.warps])
    warps, moves = _spanning(start.warps, start.displacements), start.displacements
    shape = _template_shape(coarse.shape[1:], warps, 4 * COARSE_NODES)
    everyone = np.ones(len(values), dtype=bool)
    templates = templates_of(coarse, warps, moves, shape, everyone)
    target = standardised(templates).mean(axis=0).reshape(shape)
    warps = tuple(_with_rates(each, target) for each in warps)
    room = max(ROOM * prod(lattice.shape), LEAST_ROOM)
    alignment = Alignment(lattice, warps, _template_shape(lattice.shape, warps, room), target)
    return alignment, displacements_of(values, alignment, moves)


def displacements_of(values: Floats, alignment: Alignment, start: Floats) -> Floats:
    """Those of runs (n, size) under an alignment, from rough ones (n, parameters)."""
    coarse = _coarse(values, alignment.lattice, [each.axis for each in alignment.warps])
    task = Registration(coarse, alignment.warps, alignment.target)
    return task.refined(task.best_of(start), steps=30, tolerance=1e-7)


def _coarse(values: Floats, lattice: Lattice, axes: list[int]) -> Floats:
    found = values.take(lattice.order, axis=1).reshape(-1, *lattice.shape)
    shape = reduced(lattice.shape, COARSE_NODES)
    for axis in (each for each in axes if shape[each] < lattice.shape[each]):
        found = resample(found, np.linspace(0, 1, max(shape[axis], SHORTEST_AXIS))[None], axis)
    return found


def _spanning(warps: tuple[Warp, ...], displacements: Floats) -> tuple[Warp, ...]:
    """The warps, with templates that span all that any run shows."""
    spanning = []
    for warp, own in columns_of(warps):
        starts, ends = np.sort(warp.places(displacements[:, own], 2).T).tolist()
        trusted = starts[WITNESSES - 1], ends[-WITNESSES]
        spanning.append(replace(warp, lower=starts[0], upper=ends[-1], trusted=trusted))
    return tuple(spanning)


def _template_shape(shape: tuple[int, ...], warps: tuple[Warp, ...], most: int) -> tuple[int, ...]:
    """As fine as a lattice of this shape, if there is room."""
    spans = {each.axis: each.upper - each.lower for each in warps}
    shrink = min(most / prod(shape) / prod(spans.values()), 1) ** (1 / len(warps))
    return tuple(
        max(ceil(shrink * spans[axis] * (count - 1)) + 1, SHORTEST_AXIS) if axis in spans else count
        for axis, count in enumerate(shape)
    )


def _with_rates(warp: Warp, target: Floats) -> Warp:
    steps = np.diff(np.moveaxis(target, warp.axis, 0), axis=0)
    slopes = steps * len(steps) / (warp.upper - warp.lower) / (target.std() or 1.0)
    count = ceil(END * len(steps))
    rate, first, last = (
        float(np.sqrt(np.mean(each**2))) for each in (slopes, slopes[:count], slopes[-count:])
    )
    return replace(warp, rate=rate, end_rates=(first, last))
