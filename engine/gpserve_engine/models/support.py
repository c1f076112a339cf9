"""Where the runs support a prediction, and how fast trust is lost beyond."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.input_types import Wrapping
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.transforms import Log, Transform
from gpserve_engine.models.blind_spots import BlindSpot

REACH = 0.5  # how far outside the data, in ranges, the process's own variance is believed
LARGEST_INPUT = 1e120  # queries are held within this, well past any run, so that nothing overflows


@dataclass(frozen=True)
class Support:
    lower: Floats  # (d,) the box around the runs
    upper: Floats
    trusted_lower: Floats  # (d,) the box in which nothing is added to the variance
    trusted_upper: Floats
    std_below: Floats  # (d,) std added for each unit of input outside the trusted box
    std_above: Floats
    ordered: Flags  # (d,) the inputs that the boxes hold for: not levels, and not angles
    wrapping: Wrapping
    blind_spots: tuple[BlindSpot, ...] = ()

    @classmethod
    def of(cls, runs: Runs, transforms: list[tuple[Transform, ...]]) -> "Support":
        """The support of the runs, narrowed to where each component's logs are still logs."""
        lower, upper = runs.x.min(axis=0), runs.x.max(axis=0)
        width = upper - lower
        trusted = np.array([lower - REACH * width, upper + REACH * width])
        # An input that never varied could do anything; its own size is the only scale known.
        units = np.tile(
            np.where(width > 0, width, np.abs(lower) + (np.abs(lower) < 1e-100)), (2, 1)
        )
        for j, each in (pair for component in transforms for pair in enumerate(component)):
            if isinstance(each, Log) and not each.declared and width[j] > 0:
                side, knee = int(each.sign < 0), each.origin + each.sign * each.near
                if trusted[0, j] < knee < trusted[1, j]:
                    trusted[side, j] = knee
                    log_width = np.ptp(each.forward(runs.x[:, j]))
                    units[side, j] = min(units[side, j], each.near * log_width)
                    units[side, j] /= each.effect
        # One range further on, two stds span the output's whole range. The cap prevents overflow.
        growth = np.minimum(np.ptp(runs.y) / 2 / units, 1e150) * runs.ordered
        return cls(
            lower, upper, trusted[0], trusted[1], growth[0], growth[1], runs.ordered, runs.wrapping
        )

    def extrapolated(self, x: Floats) -> Flags:
        """Whether each row of x (m, d) is outside the box around the runs, or in a blind spot."""
        flags = np.asarray(((x < self.lower) | (x > self.upper)).dot(self.ordered))
        for each in self.blind_spots:
            flags |= each.flags(self.wrapping(bounded(x)))
        return flags

    def extrapolation_std(self, x: Floats) -> Floats:
        """The std (m,) that distance alone adds: 0 in the trusted box, then growing linearly."""
        below = np.maximum(self.trusted_lower - x, 0.0).dot(self.std_below)
        std: Floats = below + np.maximum(x - self.trusted_upper, 0.0).dot(self.std_above)
        return std


def bounded(x: Floats) -> Floats:
    return np.minimum(np.maximum(x, -LARGEST_INPUT), LARGEST_INPUT)
