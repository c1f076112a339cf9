"""The simulator's evaluations of one field: an output that is a curve or a map."""

from dataclasses import dataclass, replace
from hashlib import sha256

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

    @property
    def fullest(self) -> "FieldRuns":
        """The fidelity with the most runs; of equals, the dearest."""
        return replace(max(reversed(self.levels), key=len), cheaper=())

    @property
    def known_noise(self) -> Floats:
        return np.zeros(self.y.shape) if self.y_std is None else np.nan_to_num(self.y_std)

    def stacked(self) -> "FieldRuns":
        """The runs of all `levels` as if they were of one."""
        if not self.cheaper:
            return self
        x, y = (np.vstack([getattr(each, name) for each in self.levels]) for name in "xy")
        is_stated = any(each.y_std is not None for each in self.levels)
        y_std = np.vstack([each.known_noise for each in self.levels]) if is_stated else None
        return replace(self, x=x, y=y, y_std=y_std, ids=None, cheaper=())

    def having(self, y: Floats, y_std: Floats | None = None) -> "FieldRuns":
        """The same runs with other values, whose rows are those of `stacked`."""
        ends = np.cumsum([0, *map(len, self.levels)])
        *cheaper, dear = (
            replace(each, y=y[a:b], y_std=None if y_std is None else y_std[a:b], coordinates=None)
            for each, a, b in zip(self.levels, ends, ends[1:], strict=False)
        )
        return replace(dear, cheaper=tuple(cheaper))

    def column(self, j: int) -> Runs:
        """One of the values as a scalar output, at every fidelity."""
        *cheaper, dear = (
            each.scalar(each.y[:, j], None if each.y_std is None else each.y_std[:, j])
            for each in self.levels
        )
        return replace(dear, cheaper=tuple(cheaper))

    def columns(self) -> list[Runs]:
        return list(map(self.column, range(self.size)))

    def part(self, columns: Indices | slice) -> "FieldRuns":
        """The same runs, with some of their values."""
        stacked = self.stacked()
        y_std = None if stacked.y_std is None else stacked.y_std[:, columns]
        return self.having(stacked.y[:, columns], y_std)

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
        digests = [_digest(self.y[row]) for row in rows]
        table = np.column_stack([self.x[rows], digests])
        kept = self.take(rows[np.unique(table, axis=0, return_index=True)[1]])
        return replace(kept, cheaper=tuple(each.usable() for each in self.cheaper))


def _digest(values: Floats) -> int:
    return int.from_bytes(sha256(values.tobytes()).digest()[:6])
