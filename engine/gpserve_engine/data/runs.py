"""The simulator's evaluations of one output."""

from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices

ROUND_OFF = 1e-13  # values that differ by less than this share of their size are the same


@dataclass(frozen=True)
class Runs:
    """Rows as the user gave them. NaN in `y` marks a failed run."""

    x: Floats  # (n, d)
    y: Floats  # (n,)
    y_std: Floats | None = None  # (n,) known noise in the output's units; NaN or 0 where none
    ids: Indices | None = None  # (n,) what messages call the rows; by default their positions
    input_names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def failed(self) -> int:
        return int(np.isnan(self.y).sum())

    @property
    def is_constant(self) -> bool:
        """To within less than validation's round-off, so that no variation is thrown away."""
        return is_flat(self.y, ROUND_OFF / 10)

    @property
    def varying(self) -> Flags:
        """Which inputs (d,) take more than one value."""
        return np.asarray(np.ptp(self.x, axis=0) > 0)

    @property
    def known_noise(self) -> Floats:
        return np.zeros(len(self)) if self.y_std is None else np.nan_to_num(self.y_std)

    @property
    def row_ids(self) -> Indices:
        return np.arange(len(self)) if self.ids is None else self.ids

    def input_name(self, column: int) -> str:
        return self.input_names[column] if self.input_names else f"input {column + 1}"

    def take(self, rows: Indices | Flags) -> "Runs":
        y_std = None if self.y_std is None else self.y_std[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], y_std=y_std, ids=self.row_ids[rows])

    def usable(self) -> "Runs":
        """The successful runs, each once, sorted so that their order cannot affect a fit."""
        succeeded = self.take(np.isfinite(self.y))
        table = np.column_stack([succeeded.x, succeeded.y, succeeded.known_noise])
        _, first = np.unique(table, axis=0, return_index=True)
        return succeeded.take(first)

    def repeats(self) -> list[Indices]:
        """The groups of two or more rows that share their inputs."""
        _, group, sizes = np.unique(self.x, axis=0, return_inverse=True, return_counts=True)
        return [np.flatnonzero(group == shared) for shared in np.flatnonzero(sizes > 1)]

    def conflicts(self) -> list[Indices]:
        """The groups of rows that share their inputs and differ with no known noise to say why."""
        exact = self.known_noise == 0
        groups = (group[exact[group]] for group in self.repeats())
        return [group for group in groups if len(group) > 1 and np.ptp(self.y[group]) > 0]


def is_flat(values: Floats, tolerance: float = ROUND_OFF) -> bool:
    """Whether the values differ by no more than round-off."""
    return bool(np.ptp(values) <= tolerance * np.abs(values).max())
