"""Inputs that stand still in all the runs of a level, as they must if it has only one.

The process takes them to act there as they do at the other levels, and no run can contradict it.
"""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.models.blind_spots import LEVEL_SLACK, BlindSpot, Limit
from gpserve_engine.wording import listed


@dataclass(frozen=True)
class Confounding(BlindSpot):
    """A ramp to either side of each such input's value, at that level alone. Each array is (k,)."""

    choices: Indices  # the column of the categorical input
    levels: Floats
    columns: Indices  # of the input that stands still
    values: Floats
    widths: Floats  # over which the ramp rises
    heights: Floats

    @classmethod
    def of(cls, runs: Runs) -> "Confounding | None":
        found = [each for j in np.flatnonzero(runs.categorical) for each in _ramps(runs, int(j))]
        if not found:
            return None
        choices, levels, columns, *shapes = np.array(found).T
        return cls(choices.astype(np.intp), levels, columns.astype(np.intp), *shapes)

    def loadings(self, x: Floats) -> Floats:
        along = np.clip((x[:, self.columns] - self.values) / self.widths, -1, 1)
        along -= np.clip(along, -LEVEL_SLACK, LEVEL_SLACK)
        return np.asarray(self.heights * along * (np.abs(x[:, self.choices] - self.levels) < 0.5))

    def limits(self, runs: Runs) -> list[Limit]:
        found = []
        for j in np.unique(self.choices).tolist():
            own, names = self.choices == j, runs.types[j].levels
            levels = listed(repr(names[int(k)]) for k in np.unique(self.levels[own]))
            still = listed(map(runs.input_name, np.unique(self.columns[own]).tolist()))
            finding = (
                f"With {runs.input_name(j)} at {levels}, the runs have one value of {still}: "
                "the model holds at that value."
            )
            found.append(Limit(finding, "Add runs with other values at those levels."))
        return found


def _ramps(runs: Runs, choice: int) -> list[tuple[float, ...]]:
    """The more levels show an input's effect, the less another is likely to differ."""
    x = runs.wrapping(runs.x)
    levels, first = np.unique(x[:, choice], return_index=True)
    is_still = np.array([np.ptp(x[x[:, choice] == each], axis=0) == 0 for each in levels])
    showing, widths = np.sum(~is_still, axis=0), np.ptp(x, axis=0)
    # A few runs often share a level or an integer by chance, but not those of every level.
    is_chance = np.array([each.is_discrete for each in runs.types]) & (showing > 0)
    is_still &= (widths > 0) & ~is_chance & ~runs.differentiated
    is_still[:, choice], widths[runs.categorical] = False, 1
    heights = runs.spread / (1 + showing)
    return [
        (choice, levels[k], j, x[first[k], j], widths[j], heights[j] / is_still[k].sum() ** 0.5)
        for k, j in np.argwhere(is_still)
    ]
