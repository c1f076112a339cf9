"""The family of transforms that a fit searches: from a straight line to a log, by one number.

On a unit coordinate s, w = log(1 - s + s e^r) / r runs from 0 to 1 whatever the warp r. It is a
straight line at r = 0, and otherwise the log of the distance from an origin outside the data:
below them if r > 0, above them if r < 0. The plain log is r = log(largest / smallest).
"""

from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.transforms import ShiftedLog, TransformName

EDGE_ROWS = 3
STRAIGHT = 1e-4  # a smaller warp is taken as none, since its log would lose too many digits


@dataclass(frozen=True)
class Warped:
    """Each (n, columns)."""

    values: Floats  # w
    motion: Floats  # dw/dr
    log_slope: Floats  # log dw/ds
    log_slope_motion: Floats  # its derivative in r


@dataclass(frozen=True)
class UnitColumns:
    """Columns (n, columns) scaled to [0, 1]. A constant column becomes 0."""

    lower: Floats
    upper: Floats
    width: Floats  # nominal, and far below the value, where the column is constant
    rising: Floats  # s
    falling: Floats  # 1 - s, without the cancellation

    @classmethod
    def of(cls, columns: Floats) -> "UnitColumns":
        lower, upper = columns.min(axis=0), columns.max(axis=0)
        nominal = np.where(upper == lower, np.maximum(1e-9 * np.abs(lower), 1e-90), 0.0)
        width = upper - lower + nominal
        rising, falling = (columns - lower) / width, (upper - columns + nominal) / width
        return cls(lower, upper, width, rising, falling)

    def take(self, rows: Indices) -> "UnitColumns":
        """Some of the rows, on the scale of all of them."""
        return replace(self, rising=self.rising[rows], falling=self.falling[rows])

    def plain_log(self) -> Floats:
        """The warp of each column's plain log, or 0 where its values are not all of one sign."""
        one_sign = (self.lower > 0) | (self.upper < 0)
        lower, upper = np.where(one_sign, np.abs([self.lower, self.upper]), 1.0)
        warps = np.log(upper) - np.log(lower)
        return np.where(warps < 350, warps, 0.0)  # beyond that, the square of its slope overflows

    def safe_warps(self) -> Floats:
        """The least and greatest warps (2, columns) whose origin new values are unlikely to pass.

        New values overshoot the data's edge by about the spacing of the values nearest to it.
        """
        nearest = min(EDGE_ROWS, len(self.rising) - 1)
        spacings = np.partition([self.falling, self.rising], nearest, axis=1)[:, nearest]
        below, above = np.log1p(1 / np.maximum(2 * spacings, 1e-30))
        return np.array([-below, above])

    def warp(self, warps: Floats) -> Warped:
        straight = np.abs(warps) < STRAIGHT
        r = np.where(straight, STRAIGHT, warps)
        growth = np.exp(r)
        mix = self.falling + self.rising * growth
        log_mix, share = np.log(mix), self.rising * growth / mix
        values = log_mix / r
        return Warped(
            values=np.where(straight, self.rising, values),
            motion=(share - values) / r,
            log_slope=np.where(straight, 0.0, np.log(np.expm1(r) / r) - log_mix),
            log_slope_motion=growth / np.expm1(r) - 1 / r - share,
        )

    def transform(self, column: int, warp: float) -> tuple[TransformName, float]:
        """A warp as a transform of the user's units, and that transform's range over the data."""
        width = float(self.width[column])
        if abs(warp) < STRAIGHT:
            return "none", width
        if warp == self.plain_log()[column]:
            return ShiftedLog(0.0), abs(warp)
        # The origin must stay a distinct number from the data's edge.
        edge = float(self.lower[column] if warp > 0 else self.upper[column])
        gap = max(width / np.expm1(abs(warp)), 8 * np.spacing(abs(edge)))
        return ShiftedLog(float(edge - np.sign(warp) * gap)), float(np.log1p(width / gap))
