"""The simulator's evaluations of one output."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.input_types import CONTINUOUS, InputType, Wrapping
from gpserve_engine.data.scales import Scales

ROUND_OFF = 1e-13  # values that differ by less than this share of their size are the same
NO_BOUNDS = (-np.inf, np.inf)
SWEEP_ROWS = 4  # a sweep has at least this many steps, on average


class Sites(NamedTuple):
    """The distinct points among some runs."""

    first: Indices  # (k,) the first row at each
    of_row: Indices  # (n,)
    counts: Indices  # (k,)


@dataclass(frozen=True)
class Runs:
    """Rows as the user gave them. NaN in `y` marks a failed run."""

    x: Floats  # (n, d)
    y: Floats  # (n,)
    y_std: Floats | None = None  # (n,) known noise in the output's units; NaN or 0 where none
    ids: Indices | None = None  # (n,) what messages call the rows; by default their positions
    input_names: tuple[str, ...] | None = None
    bounds: tuple[float, float] = NO_BOUNDS  # that the output cannot pass
    input_types: tuple[InputType, ...] | None = None
    gradients: Floats | None = None  # (n, d) of y; NaN where unknown
    cheaper: tuple["Runs", ...] = ()  # the runs of each lower fidelity, cheapest first
    fidelity: str | None = None  # what messages call the fidelity of these runs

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
    def spread(self) -> float:
        """The output's range. Of a constant, its own size is the only scale known."""
        return float(abs(self.y[0]) or 1.0) if self.is_constant else float(np.ptp(self.y))

    @property
    def typical_spread(self) -> float:
        """About the output's std, but not ruled by the few largest of many decades."""
        return float(np.ptp(np.quantile(self.y, [0.16, 0.84])) / 2 or self.y.std())

    @cached_property
    def sites(self) -> Sites:
        return _distinct(self.wrapping(self.x))

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self.x)

    @cached_property
    def swept(self) -> int | None:
        """The input that steps through many values while the others stand still, as time does."""
        x, varying = self.x[self.sites.first], np.flatnonzero(self.varying)
        repeated = sum(2 * len(np.unique(column)) <= len(x) for column in x.T[varying])
        if len(varying) < 2 or repeated < len(varying) - 1:
            return None
        counts = np.array([len(_distinct(np.delete(x, j, axis=1)).first) for j in varying])
        fewest, second = np.sort(counts)[:2]
        is_swept = 4 <= fewest <= min(len(x) / SWEEP_ROWS, second / 2)
        still = np.delete(varying, counts.argmin())
        # Levels and integers stand still of necessity, and new points fall on them too.
        is_swept = is_swept and not all(self.types[j].is_discrete for j in still)
        return int(varying[counts.argmin()]) if is_swept else None

    @cached_property
    def groups(self) -> Indices:
        """A label (n,) for each row. Rows that say much the same share one: repeats, and sweeps."""
        if self.swept is None:
            return self.sites.of_row
        return _distinct(np.delete(self.x, self.swept, axis=1)).of_row

    @property
    def independent_x(self) -> Floats:
        """One point (k, d) of each group."""
        return self.x[np.unique(self.groups, return_index=True)[1]]

    @property
    def varying(self) -> Flags:
        """Which inputs (d,) take more than one value."""
        return np.asarray(np.ptp(self.x, axis=0) > 0)

    @property
    def known_noise(self) -> Floats:
        return np.zeros(len(self)) if self.y_std is None else np.nan_to_num(self.y_std)

    @property
    def known_gradients(self) -> Floats:
        return np.full(self.x.shape, np.nan) if self.gradients is None else self.gradients

    @property
    def observations(self) -> int:
        """Values and derivatives. Each is a row of K, so the cost of a fit goes by this."""
        return len(self) + (0 if self.gradients is None else int(np.isfinite(self.gradients).sum()))

    @property
    def differentiated(self) -> Flags:
        """The inputs (d,) along which most runs have a derivative."""
        return np.asarray(2 * np.isfinite(self.known_gradients).sum(axis=0) > len(self))

    @property
    def row_ids(self) -> Indices:
        return np.arange(len(self)) if self.ids is None else self.ids

    @property
    def types(self) -> tuple[InputType, ...]:
        return self.input_types or (CONTINUOUS,) * self.x.shape[1]

    @cached_property
    def categorical(self) -> Flags:
        """Which inputs (d,) hold the index of a level, and so have no order and no distances."""
        return np.array([bool(each.levels) for each in self.types])

    @cached_property
    def ordered(self) -> Flags:
        """Which inputs (d,) lie on a line, and so have a range that a query can leave."""
        return np.array([each.is_ordered for each in self.types])

    @cached_property
    def wrapping(self) -> Wrapping:
        return Wrapping.of(self.types, self.x)

    def input_name(self, column: int) -> str:
        return self.input_names[column] if self.input_names else f"input {column + 1}"

    def level(self, index: int) -> "Runs":
        """The runs of a lower fidelity, as the dearest of those up to it."""
        return replace(self.cheaper[index], cheaper=self.cheaper[:index])

    def take(self, rows: Indices | Flags) -> "Runs":
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            y_std=None if self.y_std is None else self.y_std[rows],
            ids=self.row_ids[rows],
            gradients=None if self.gradients is None else self.gradients[rows],
        )

    def joined(self, other: "Runs") -> "Runs":
        gradients = None
        if self.gradients is not None or other.gradients is not None:
            gradients = np.vstack([self.known_gradients, other.known_gradients])
        return replace(
            self,
            gradients=gradients,
            x=np.vstack([self.x, other.x]),
            y=np.append(self.y, other.y),
            y_std=np.append(self.known_noise, other.known_noise),
            ids=np.append(self.row_ids, other.row_ids),
        )

    def find(self, x: Floats) -> Indices:
        """A row (m,) that has each of these points, or -1."""
        sites = _distinct(self.wrapping(np.vstack([self.x, x])))
        rows = sites.first[sites.of_row[len(self) :]]
        return np.where(rows < len(self), rows, -1)

    def usable(self) -> "Runs":
        """The successful runs, each once, sorted so that their order cannot affect a fit."""
        succeeded = self.take(np.isfinite(self.y))
        table = np.column_stack([succeeded.x, succeeded.y, succeeded.known_noise])
        cheaper = tuple(each.usable() for each in self.cheaper)
        return replace(succeeded.take(_distinct(table).first), cheaper=cheaper)

    def repeats(self) -> list[Indices]:
        """The groups of two or more rows that share their inputs."""
        return members(self.sites.of_row)

    def conflicts(self) -> list[Indices]:
        """The groups of rows that share their inputs and differ with no known noise to say why."""
        rows = np.flatnonzero(self.known_noise == 0)
        # Not `sites`: runs that are whole turns apart are bound to differ by round-off.
        first, site, _ = _distinct(self.x[rows])
        differs = np.bincount(site, self.y[rows] != self.y[rows[first]][site])[site] > 0
        return [rows[differs][group] for group in members(site[differs])]


def members(labels: Indices) -> list[Indices]:
    """The rows of each label that two or more have."""
    counts = np.bincount(labels)
    rows = np.flatnonzero(counts[labels] > 1)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.cumsum(counts[counts > 1]))[:-1]


def _distinct(x: Floats) -> Sites:
    """As `np.unique` along rows, but quicker: one column often tells all the rows apart."""
    ranks = np.zeros(len(x), dtype=np.intp)
    for column in x.T:
        values, own = np.unique(column, return_inverse=True)
        ranks = ranks * len(values) + own
        if ranks.max(initial=0) >= len(x) - 1:  # ranked again before they can overflow
            ranks = np.unique(ranks, return_inverse=True)[1]
            if ranks.max(initial=0) >= len(x) - 1:
                break
    return Sites(*np.unique(ranks, return_index=True, return_inverse=True, return_counts=True)[1:])


def is_flat(values: Floats, tolerance: float = ROUND_OFF) -> bool:
    """Whether the values differ by no more than round-off."""
    return bool(np.ptp(values) <= tolerance * np.abs(values).max())
