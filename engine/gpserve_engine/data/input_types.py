"""What values an input can take."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats, Indices


@dataclass(frozen=True)
class InputType:
    """At most one field is set. With none, the input is continuous."""

    levels: tuple[str, ...] = ()  # of a categorical input, whose value is a level's index
    is_integer: bool = False
    period: float | None = None

    @property
    def is_discrete(self) -> bool:
        return self.is_integer or bool(self.levels)

    @property
    def is_ordered(self) -> bool:
        """Whether its values lie on a line."""
        return not (self.levels or self.period)


CONTINUOUS = InputType()


@dataclass(frozen=True)
class Wrapping:
    """Moves each periodic input by whole periods, into one turn. Each array is (k,)."""

    columns: Indices
    starts: Floats
    periods: Floats

    @classmethod
    def of(cls, types: tuple[InputType, ...], x: Floats) -> "Wrapping":
        """The turn that starts at the least of x (n, d)."""
        columns = np.flatnonzero([bool(each.period) for each in types])
        periods = np.array([types[j].period for j in columns], dtype=float)
        return cls(columns, x[:, columns].min(axis=0, initial=np.inf), periods)

    def __call__(self, x: Floats) -> Floats:
        if not len(self.columns):
            return x
        x = x.copy()
        turns = np.floor((x[:, self.columns] - self.starts) / self.periods)
        x[:, self.columns] -= turns * self.periods
        return x
