"""Functions that the simulator could hold without any run showing them.

The likelihood learns nothing about these, so a fit is free to be certain that they are absent.
Each is added to the model with a normal coefficient. It is 0 at the runs, so there the model stays
as sharp as it was.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Flags, Floats, Indices, blocks
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.wording import listed

ARCH_HEIGHT = 0.35  # of the output's range: the size of the curvature that two levels cannot show
FEW_LEVELS = 4
LEVEL_SLACK = 0.004  # of an arch's height: a level that was rounded on its way is still that level
UNRUN_HEIGHT = 0.5  # of the output's range, over the number of levels that have runs
WIDE_GAP = 0.3  # of an input's range


class Limit(NamedTuple):
    """Something that the design cannot show, in words."""

    finding: str
    remedy: str


class BlindSpot(ABC):
    @abstractmethod
    def loadings(self, x: Floats) -> Floats:
        """The functions (m, k) at x (m, d), in the output's units."""

    def std(self, x: Floats) -> Floats:
        parts = (self.loadings(x[rows]) for rows in blocks(len(x), self.size // 20, at_least=8))
        return np.concatenate([np.sqrt(np.vecdot(each, each)) for each in parts])

    def flags(self, x: Floats) -> Flags:
        """Where the runs cannot vouch for the model."""
        return self.std(x) > 0

    def given(self, runs: Runs) -> Self | None:
        """What is left of it with these runs. None if it is to be sought afresh in them."""
        return None

    def limits(self, runs: Runs) -> list[Limit]:
        """Empty unless it is a shortcoming of the design."""
        return []

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(np.size(each) for each in vars(self).values())


@dataclass(frozen=True)
class Gaps(BlindSpot):
    """An arch over each stretch or level of an input that has no run. Each array is (k,)."""

    columns: Indices
    lower: Floats
    upper: Floats
    heights: Floats
    measured: bool = False  # by holding levels out, so the runs do vouch for these heights

    @classmethod
    def of(cls, runs: Runs) -> "Gaps | None":
        x = runs.wrapping(runs.x[runs.sites.first])
        found = [
            (j, *gap)
            for j, unit in enumerate(runs.scales.unit(x).T)
            for gap in (
                _over_levels(runs, j) if runs.categorical[j] else _along(runs, j, x[:, j], unit)
            )
        ]
        return cls.of_arches(found)

    @classmethod
    def of_arches(cls, arches: Sequence[Sequence[float]], measured: bool = False) -> "Gaps | None":
        """Each is a column, two ends and a height."""
        if not arches:
            return None
        columns, lower, upper, heights = np.array(arches).T
        return cls(columns.astype(np.intp), lower, upper, heights, measured)

    def loadings(self, x: Floats) -> Floats:
        along = np.clip(x[:, self.columns], self.lower, self.upper) - self.lower
        along /= self.upper - self.lower
        return self.heights * np.maximum(4 * along * (1 - along) - LEVEL_SLACK, 0)

    def flags(self, x: Floats) -> Flags:
        return super().flags(x) & (not self.measured)

    def given(self, runs: Runs) -> Self | None:
        return self if self.measured else None

    def limits(self, runs: Runs) -> list[Limit]:
        if self.measured:
            return []
        counts = {int(j): len(np.unique(runs.x[:, j])) for j in self.columns}
        counts = {j: count for j, count in counts.items() if not runs.categorical[j]}
        two = [runs.input_name(j) for j, count in counts.items() if count == 2]
        few = [runs.input_name(j) for j, count in counts.items() if 2 < count <= FEW_LEVELS]
        found = [few_levels(few)] if few else []
        if two:
            finding = f"The runs take only two values of {listed(two)}, and two levels cannot show "
            found.append(Limit(finding + "curvature: the model holds at those values.", _BETWEEN))
        for j, lower, upper in zip(self.columns.tolist(), self.lower, self.upper, strict=True):
            if counts.get(j, 0) > FEW_LEVELS:
                finding = f"No run has {runs.input_name(j)} between {lower:.4g} and {upper:.4g}: "
                found.append(Limit(finding + "the model holds on either side.", "Add runs there."))
        if unrun := about_unrun_levels(runs):
            found.append(Limit(unrun, "Add runs there."))
        return found


def _along(runs: Runs, j: int, column: Floats, unit: Floats) -> list[tuple[float, float, float]]:
    """The ends and the height of each gap. `unit` is the column, scaled to run from 0 to 1."""
    kind, chances = runs.types[j], len(runs.independent_x)
    levels, first, counts = np.unique(column, return_index=True, return_counts=True)
    widths, below = np.diff(unit[first]), np.cumsum(counts)[:-1]
    is_inner = np.minimum(below, len(column) - below) >= 3
    is_coarse = len(levels) <= min(FEW_LEVELS, 0.6 * len(column))
    if kind.period:
        levels = np.append(levels, levels[0] + kind.period)
        widths, is_inner = np.diff(levels) / kind.period, np.ones(len(levels) - 1, dtype=bool)
    # Scattered runs leave a wide gap only by rare chance, or in a thin tail.
    is_gap = (widths > WIDE_GAP) & (chances * (1 - widths) ** chances < 1e-3) & is_inner
    is_gap = (is_gap | is_coarse) & (np.diff(levels) > kind.is_integer)
    # What three levels leave unseen is of higher order than what two do, and so smaller.
    heights = ARCH_HEIGHT * runs.spread * (widths * (2 if kind.period else 1)) ** 2.5
    return [(levels[k], levels[k + 1], heights[k]) for k in np.flatnonzero(is_gap)]


def _over_levels(runs: Runs, j: int) -> list[tuple[float, float, float]]:
    """The process expects a new level to be like the others, which few of them cannot vouch for."""
    unrun = _unrun_levels(runs, j)
    height = UNRUN_HEIGHT * runs.spread / (len(runs.types[j].levels) - len(unrun))
    return [(level - 0.5, level + 0.5, height) for level in unrun]


def _unrun_levels(runs: Runs, j: int) -> list[int]:
    return sorted(set(range(len(runs.types[j].levels))) - set(runs.x[:, j]))


def about_unrun_levels(runs: Runs) -> str:
    """Empty if there are none."""
    columns = np.flatnonzero(runs.categorical).tolist()
    names = {j: [repr(runs.types[j].levels[k]) for k in _unrun_levels(runs, j)] for j in columns}
    return " ".join(
        f"No run has {runs.input_name(j)} at {listed(names[j])}." for j in columns if names[j]
    )


_BETWEEN = "Add runs between those values, or declare the input categorical or integer."


def few_levels(names: list[str]) -> Limit:
    finding = (
        f"The runs take only a few values of {listed(names)}: the model holds at those values."
    )
    return Limit(finding, _BETWEEN)


@dataclass(frozen=True)
class Peaks(BlindSpot):
    """A dome over each run that was set aside, in case it was right."""

    origin: Floats  # (d,)
    units: Floats  # (d,) of distance
    centres: Floats  # (k, d) in those units
    radii: Floats  # (k,)
    heights: Floats  # (k,)

    @classmethod
    def of(cls, kept: Runs, x: Floats, errors: Floats) -> "Peaks":
        """Each dome ends at the nearest run that was kept, or at the runs' usual spacing."""
        origin, width = kept.x.min(axis=0), np.ptp(kept.x, axis=0)
        units = np.where(width > 0, width, 1)
        others, centres = KDTree((kept.x[kept.sites.first] - origin) / units), (x - origin) / units
        spacing = np.median(others.query(others.data[:: 1 + others.n // 10_001], [2])[0])
        radii = np.maximum(others.query(centres)[0], spacing)
        return cls(origin, units, centres, radii, np.minimum(np.abs(errors) / 1.5, 5 * kept.spread))

    def loadings(self, x: Floats) -> Floats:
        points = np.clip((x - self.origin) / self.units, -FAR, FAR)
        squared: Floats = cdist(points, self.centres, "sqeuclidean")
        return self.heights * np.maximum(1 - squared / self.radii**2, 0)


@dataclass(frozen=True)
class Outskirts(BlindSpot):
    """A ramp that rises outside a polytope round the runs."""

    origin: Floats  # (d,)
    slopes: Floats  # (d, k) of the ramp beyond each face
    offsets: Floats  # (k,)

    @classmethod
    def of(cls, runs: Runs, slopes: Floats, margin: Floats | float = 0.0) -> "Outskirts":
        """Each face is pushed out until all runs are behind it, and then by `margin`."""
        origin = runs.x.min(axis=0)
        along = (runs.x - origin) @ slopes
        return cls(origin, slopes, along.max(axis=0) + 1e-9 * np.ptp(along, axis=0) + margin)

    @classmethod
    def beyond_hull(cls, runs: Runs) -> "Outskirts":
        """For a fit that is exact: another branch can take over wherever runs do not surround it.

        With many inputs nearly every new point is outside the hull, so a few faces stand for it.
        """
        spanned = runs.varying & runs.ordered
        x, axes = runs.x[:, spanned], np.eye(spanned.sum())
        d, std = len(axes), x.std(axis=0)
        if 1 < d <= 4 and len(x) > 2 * d:
            faces = ConvexHull((x - x.mean(axis=0)) / std, qhull_options="QJ").equations[:, :-1]
        else:
            faces = np.random.default_rng(0).standard_normal((np.clip(len(x) // 4, 1, 64), d))
        faces = np.vstack([axes, -axes, faces / np.linalg.norm(faces, axis=1, keepdims=True)])
        slopes = np.zeros((len(spanned), len(faces)))
        slopes[spanned] = (faces / std).T * (runs.typical_spread / 6)
        return cls.of(runs, slopes)

    @classmethod
    def beyond_box(cls, runs: Runs) -> "Outskirts":
        """For branches, which add no extrapolation std of their own. As `Support`'s."""
        lower, width = runs.x.min(axis=0), np.ptp(runs.x, axis=0)
        units = np.where(width > 0, width, np.abs(lower) + (np.abs(lower) < 1e-100))
        slopes = np.diag(np.minimum(runs.spread / 2 / units, 1e25) * runs.ordered)
        return cls.of(runs, np.hstack([slopes, -slopes]), np.tile(width @ slopes / 2, 2))

    def loadings(self, x: Floats) -> Floats:
        along = (x - self.origin) @ self.slopes - self.offsets
        return np.asarray(np.clip(along.max(axis=1, keepdims=True), 0, 1e150))

    def given(self, runs: Runs) -> "Outskirts":
        strips = (runs.x[rows] for rows in blocks(len(runs), len(self.offsets), at_least=256))
        offsets = reduce(
            np.maximum, (((x - self.origin) @ self.slopes).max(axis=0) for x in strips)
        )
        return Outskirts(self.origin, self.slopes, np.maximum(self.offsets, offsets * (1 + 1e-9)))
