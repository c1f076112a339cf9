"""Undo the warp of each run, to give its template.

A run that is shifted shows only a part of the template's span. The rest is filled in from the runs
that do show it, so that the template is a smooth function of the inputs all along.
"""

from itertools import pairwise

import numpy as np

from gpserve_engine.arrays import Flags, Floats, blocks
from gpserve_engine.models.alignment import Warp, columns_of, resample

SLICES = 20  # in which each end is filled
MEMORY = 0.8  # what a slice counts for, in judging which runs are alike, beside the next one
REACH = 0.5  # how far a filled value may lie outside all that are shown, in their range
MOST_DONORS = 200
RIDGES = (1.0, 1e-2, 1e-4, 1e-6, 1e-8)
CONSTANT = 100.0  # in the kernel, so that the ridge spares the mean


def templates_of(
    values: Floats,
    warps: tuple[Warp, ...],
    displacements: Floats,
    shape: tuple[int, ...],
    donors: Flags | None,
) -> Floats:
    """From runs on a lattice (n, ...) to (n, *shape). With no `donors`, each run's ends hold."""
    for warp, own in columns_of(warps):
        length, lines = shape[warp.axis], np.moveaxis(values, warp.axis + 1, 1)
        first, last = warp.places(displacements[:, own], 2).T[..., None]
        ticks = np.linspace(warp.lower, warp.upper, length)
        found = np.empty((len(lines), length, *lines.shape[2:]))
        shown = np.empty((len(lines), length), dtype=bool)
        for rows in blocks(len(lines), found[0].size):
            sources = (ticks - first[rows]) / (last - first)[rows]
            found[rows] = resample(lines[rows], sources, 0)
            shown[rows] = np.abs(sources - 0.5) <= 0.5 + 1e-9
        if donors is not None:
            _complete(found.reshape(len(found), length, -1), shown, donors)
        values = np.moveaxis(found, 1, warp.axis + 1)
    return values


def _complete(lines: Floats, shown: Flags, donors: Flags) -> None:
    """Fill lines (n, length, k) where they are not shown (n, length), outwards from the middle.

    The change over each slice is regressed on all that lies nearer the middle, over the donors
    that show the slice.
    """
    counts, ticks = shown.sum(axis=0), np.arange(lines.shape[1])
    limits = lines.min() - REACH * np.ptp(lines), lines.max() + REACH * np.ptp(lines)
    first, last = np.flatnonzero(counts == counts.max())[[0, -1]]
    for outwards in (ticks[last:], ticks[first::-1]):
        likeness = _gram(lines[:, first : last + 1])
        edges = np.linspace(0, len(outwards) - 1, SLICES)
        for start, stop in pairwise(np.unique(edges.astype(int))):
            base, part = lines[:, outwards[start], None], outwards[start + 1 : stop + 1]
            changes = (lines[:, part] - base).reshape(len(lines), -1)
            if (known := shown[:, part].all(axis=1) & donors).any():
                change = _regressed(likeness, known, changes).reshape(len(lines), len(part), -1)
                base = np.clip(base + change, *limits)
            lines[:, part] = np.where(shown[:, part, None], lines[:, part], base)
            likeness = MEMORY * likeness + _gram(lines[:, part])


def _regressed(likeness: Floats, shown: Flags, values: Floats) -> Floats:
    """Kernel ridge regression of values (n, k), with the ridge that leave-one-out prefers."""
    known = np.flatnonzero(shown)[:: 1 + int(shown.sum()) // MOST_DONORS]
    level = values[known].mean(axis=0)
    values, size = values[known] - level, likeness.trace() / len(likeness) + 1e-100
    kernel = likeness[known] / size + CONSTANT
    strengths, vectors = np.linalg.eigh(kernel[:, known])
    projected = vectors.T @ values
    root = np.transpose(np.linalg.qr(projected.T, mode="r"))  # the same squares, in fewer columns

    def held_out(ridge: float) -> float:
        scaled = vectors / (strengths + ridge)
        return float(np.sum(np.square(scaled @ root / np.vecdot(scaled, vectors)[:, None])))

    ridge = min(RIDGES[: len(values) // 2 + 1], key=held_out)  # a few runs can vouch for little
    return np.asarray(level + kernel.T @ (vectors / (strengths + ridge)) @ projected)


def _gram(lines: Floats) -> Floats:
    rows = lines.reshape(len(lines), -1)
    rows = rows - rows.mean(axis=0)
    return np.asarray(rows @ rows.T)
