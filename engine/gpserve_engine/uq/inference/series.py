"""Measured values whose errors go together: the points of one field, or all scalar outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp.kernels import matern32
from gpserve_engine.models.alignment import Moments
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.threads import in_threads
from gpserve_engine.uq.inference.covariance import principal, root

FIELD_LENGTH_SCALE = 0.3  # of a discrepancy, as a share of each axis
LANDMARKS = 128  # points of a field, from which its discrepancy is kriged
OWN_SHARE = 0.5  # of a scalar's discrepancy, the part that no other output shares


@dataclass(frozen=True)
class Measured:
    """One output in every experiment."""

    name: str
    model: Emulator | Field
    y: Floats  # (experiments, size), NaN where it was not measured
    y_std: Floats  # the same; NaN throughout an experiment whose noise is to be estimated
    coordinates: Floats | None = None  # (size, axes) of a field


@dataclass(frozen=True)
class Series(ABC):
    """Its outputs lie side by side, as `size` columns. Modes are rows (k, size)."""

    outputs: tuple[Measured, ...]

    @cached_property
    def y(self) -> Floats:
        return np.hstack([each.y for each in self.outputs])

    @cached_property
    def y_std(self) -> Floats:
        return np.hstack([each.y_std for each in self.outputs])

    @cached_property
    def owners(self) -> Indices:
        """The output (size,) that each column belongs to."""
        return np.repeat(np.arange(len(self.outputs)), [len(each.y.T) for each in self.outputs])

    @abstractmethod
    def predict(self, x: Floats) -> Moments:
        """The mean and the std, each (m, size)."""

    def mean(self, x: Floats) -> Floats:
        return np.column_stack(in_threads(lambda each: each.model.mean(x), self.outputs))

    @property
    @abstractmethod
    def spread(self) -> Floats:
        """About how far (size,) each column varies over the runs; never 0."""

    @property
    @abstractmethod
    def guides(self) -> Sequence[Emulator]:
        """Scalar models that show how its errors at two settings are correlated."""

    @abstractmethod
    def error_modes(self, x: Floats) -> Floats:
        """Of the correlation of the surrogate's errors, on average over these points."""

    @property
    @abstractmethod
    def discrepancy_modes(self) -> Floats:
        """Of the correlation of the simulator's own errors."""


@dataclass(frozen=True)
class Curve(Series):
    field: Field

    def predict(self, x: Floats) -> Moments:
        return self.field.summary([each.moments(x) for each in self.field.bands])

    @cached_property
    def spread(self) -> Floats:
        """Where the simulator is pinned, as at a clamp, the real thing need not be."""
        x = self.field.runs.x
        values = self.field.central(x[:: len(x) // 64 + 1])
        unit = np.abs(values).max() or 1.0
        variances = (values / unit).var(axis=0)
        spread: Floats = unit * np.sqrt((variances + variances.mean()) / 2)
        return spread if variances.mean() > 1e-24 else np.full(len(spread), unit)

    @property
    def guides(self) -> Sequence[Emulator]:
        return self.field.scores[:1]

    def error_modes(self, x: Floats) -> Floats:
        loadings = self.field.loadings(x)
        std = np.maximum(self.predict(x)[1], np.hypot.reduce(loadings, axis=1))
        shares = loadings / np.maximum(std, 1e-300)[:, None]
        return principal(shares.reshape(-1, self.field.size) / np.sqrt(len(x)))

    @cached_property
    def discrepancy_modes(self) -> Floats:
        """Distances are in ranks, so that a logarithmic axis is as smooth as a plain one."""
        axes = self.outputs[0].coordinates
        ranks = rankdata(np.c_[: self.field.size] if axes is None else axes, "dense", axis=0)
        places = ranks / ranks.max(axis=0) / FIELD_LENGTH_SCALE
        chosen = np.random.default_rng(0).permutation(len(places))[:LANDMARKS]
        cross = matern32(cdist(places[chosen], places, "sqeuclidean"), None)
        return principal(np.linalg.pinv(root(cross[:, chosen]).T) @ cross)


class Scalars(Series):
    @cached_property
    def guides(self) -> Sequence[Emulator]:
        return [each.model for each in self.outputs if isinstance(each.model, Emulator)]

    def predict(self, x: Floats) -> Moments:
        found = in_threads(lambda model: model.predict(x), self.guides)
        return np.transpose([k.mean for k in found]), np.transpose([k.std for k in found])

    @cached_property
    def spread(self) -> Floats:
        runs = [each.runs for each in self.guides]
        return np.array([k.spread if k.is_constant else k.typical_spread for k in runs])

    def error_modes(self, x: Floats) -> Floats:
        return self._error_modes

    @cached_property
    def _error_modes(self) -> Floats:
        """Each output has a model of its own, but their held-out errors show what they share."""
        if len(self.guides) == 1:
            return np.ones((1, 1))
        return _shared_modes([_held_out_errors(each) for each in self.guides], 0.05)

    @cached_property
    def discrepancy_modes(self) -> Floats:
        """Outputs that rise and fall together over the runs are apt to be wrong together."""
        runs = [each.runs for each in self.guides]
        ranks = [(k.row_ids, rankdata(k.y) - (len(k) + 1) / 2) for k in runs]
        return _shared_modes(ranks, OWN_SHARE)


def series_of(outputs: Sequence[Measured]) -> list[Series]:
    scalars = tuple(each for each in outputs if isinstance(each.model, Emulator))
    curves = [Curve((each,), each.model) for each in outputs if isinstance(each.model, Field)]
    return [*curves, Scalars(scalars)] if scalars else [*curves]


def _held_out_errors(model: Emulator) -> tuple[Indices, Floats]:
    """The ids of some runs, and the error at each in stds."""
    runs = model.unseen or model.runs
    found = model.predict(runs.x) if model.unseen else model.leave_one_out()
    bound = 3 * found.std
    return runs.row_ids, np.clip(runs.y - found.mean, -bound, bound) / np.maximum(found.std, 1e-300)


def _shared_modes(columns: list[tuple[Indices, Floats]], least_own: float) -> Floats:
    """The correlation of values that are paired by their runs' ids.

    It is shrunk by as much as chance could explain (Schäfer and Strimmer's rule).
    """
    ids = np.unique(np.concatenate([each for each, _ in columns]))
    table = np.zeros((len(columns), len(ids)))
    for row, (own, values) in zip(table, columns, strict=True):
        row[np.searchsorted(ids, own)] = values / (np.linalg.norm(values) or 1.0)
    correlation = table @ table.T
    squares = np.square(correlation[np.triu_indices(len(columns), 1)])
    chance = np.square(1 - squares).sum() / len(ids)
    correlation *= 1 - np.clip(chance / (squares.sum() + 1e-300), least_own, 1)
    np.fill_diagonal(correlation, 1)
    return root(correlation)
