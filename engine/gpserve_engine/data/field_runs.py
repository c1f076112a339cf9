"""The simulator's evaluations of one field: an output that is a curve or a map."""

from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.input_types import InputType
from gpserve_engine.data.runs import NO_BOUNDS, Runs


@dataclass(frozen=True)
class FieldRuns:
    """As `Runs`, with a row of values for each run. A row of NaN marks a failed run."""

    x: Floats  # (n, d)
    y: Floats  # (n, size)
    y_std: Floats | None = None  # (n, size) known noise; NaN or 0 where none
    ids: Indices | None = None
    input_names: tuple[str, ...] | None = None
    bounds: tuple[float, float] = NO_BOUNDS  # that no value can pass
    input_types: tuple[InputType, ...] | None = None
    coordinates: Floats | None = None  # (size, axes)
    cheaper: tuple["FieldRuns", ...] = ()  # the runs of each lower fidelity, cheapest first
    fidelity: str | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def size(self) -> int:
        return int(self.y.shape[1])

    @property
    def succeeded(self) -> Flags:
        return np.asarray(np.isfinite(self.y).all(axis=1))

    @property
    def failed(self) -> int:
        return int(np.sum(~self.succeeded))

    @property
    def row_ids(self) -> Indices:
        return np.arange(len(self)) if self.ids is None else self.ids

    @property
    def levels(self) -> tuple["FieldRuns", ...]:
        """The runs of every fidelity, cheapest first."""
        return (*self.cheaper, self)

    def scalar(self, y: Floats, y_std: Floats | None = None) -> Runs:
        """The runs of this fidelity alone, with one number (n,) in the place of each field."""
        return Runs(
            x=self.x,
            y=y,
            y_std=y_std,
            ids=self.row_ids,
            input_names=self.input_names,
            input_types=self.input_types,
            fidelity=self.fidelity,
        )

    def take(self, rows: Indices | Flags) -> "FieldRuns":
        y_std = None if self.y_std is None else self.y_std[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], y_std=y_std, ids=self.row_ids[rows])

    def usable(self) -> "FieldRuns":
        """The successful runs, each once, sorted so that their order cannot affect a fit."""
        rows = np.flatnonzero(self.succeeded)
        # Any digest of its values tells a repeat from another run at the same inputs.
        digests = [hash(tuple(self.y[row].tolist())) % 2**52 for row in rows]
        table = np.column_stack([self.x[rows], digests])
        kept = self.take(rows[np.unique(table, axis=0, return_index=True)[1]])
        return replace(kept, cheaper=tuple(each.usable() for each in self.cheaper))
