"""How well predictions match runs that the model has not seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from gpserve_engine.arrays import Flags, Floats, Indices, blocks
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import ROUND_OFF, Runs
from gpserve_engine.models.emulator import Emulator, Prediction, interval_width
from gpserve_engine.models.field import Field

T = TypeVar("T", bound=np.generic)

TWO_SIGMA = float(2 * ndtr(2) - 1)  # 95.45%: what mean +- 2 std promises
LEVELS = np.append(np.arange(5, 100, 5), 99) / 100
MOST_VALUES = 10_000_000  # of a field that are scored: a dozen such arrays fill a gigabyte


@dataclass(frozen=True)
class HeldOut:
    """Runs beside their predictions, with intervals at 95%: (m,), or (m, size) for a field."""

    ids: Indices
    y: Floats
    predicted: Prediction
    tail_weight: float = 0.0  # which sets the widths of the intervals at other levels

    @property
    def is_field(self) -> bool:
        return self.y.ndim > 1

    @property
    def errors(self) -> Floats:
        return self.y - self.predicted.mean

    @cached_property
    def slack(self) -> float:
        """An error this small is round-off, and no miss however small the std."""
        # Not of the largest: one wild run would hide every other miss, and its own size.
        sizes = np.abs(by_run(self.y)).max(axis=1)
        return ROUND_OFF * float(np.median(sizes) or sizes.max())

    @cached_property
    def telling(self) -> Flags:
        """Which points (size,) test the model: not those where all runs give what was predicted.

        A fixed boundary is covered by any interval, and would hide the misses elsewhere.
        """
        is_right = np.abs(by_run(self.errors)).max(axis=0) <= self.slack
        return np.asarray(~is_right | _varies(by_run(self.y)))

    @property
    def is_constant(self) -> bool:
        """Whether all runs gave one value, which is also what was predicted."""
        return not self.telling.any()

    @property
    def residuals(self) -> Floats:
        """Errors in standard deviations."""
        return self.errors / np.maximum(self.predicted.std, max(self.slack, 1e-150))

    @property
    def distances(self) -> Floats:
        """The sizes (m, k) of the residuals at the telling points."""
        return np.abs(by_run(self.residuals)[:, self.telling])


@dataclass(frozen=True)
class Metrics:
    """None marks a figure that is undefined, as R^2 is for a constant."""

    count: int  # of runs
    rmse: float
    max_error: float
    relative_l2: float | None  # |y - mean| / |y|
    nrmse: float | None  # rmse over the spread of y
    r2: float | None
    coverage_2sigma: float | None
    coverage_interval: tuple[float, float] | None  # 95%, for the sampling of the rows
    coverage_95: float | None  # of the served interval, which a transform makes lopsided
    calibration: Floats | None  # the coverage at each of LEVELS


def hold_out(model: Emulator | Field, runs: Runs | FieldRuns) -> HeldOut:
    """Predict independent runs. Failed ones are left out, and known noise widens the interval."""
    runs = successful(runs)
    runs = runs.take(scored_rows(runs))
    predicted = model.predict(runs.x)
    if (noise := _unmodelled_noise(model, runs)).any():
        predicted = predicted.widened(noise, ndtri(0.975))
    return HeldOut(runs.row_ids, runs.y, predicted, model.tail_weight)


def successful(runs: Runs | FieldRuns) -> Runs | FieldRuns:
    rows = np.flatnonzero(np.isfinite(by_run(runs.y)).all(axis=1))
    return runs if len(rows) == len(runs) else runs.take(rows)  # a field is large to copy


def scored_rows(runs: Runs | FieldRuns) -> Indices:
    """All, unless they hold too many values. Then the ids decide, so that fits share their rows."""
    most = max(MOST_VALUES // by_run(runs.y).shape[1], 1)
    return np.sort(np.argsort(runs.row_ids * np.sqrt(2) % 1)[:most])


def measure(held: HeldOut) -> Metrics:
    """Over all values. Those of one field rise and fall together, so the evidence is in runs."""
    y, count, rmse = held.y, len(held.y), rms(held.errors)
    size, scatter = rms(y), spread(y)
    nrmse = rmse / scatter if scatter else None
    coverage, interval, coverage_95, calibration = None, None, None, None
    if not held.is_constant:
        distances = np.sort(held.distances, axis=None)
        widths = [interval_width(level, held.tail_weight) for level in LEVELS]
        calibration = np.searchsorted(distances, widths) / len(distances)
        coverage = float(np.searchsorted(distances, 2) / len(distances))
        interval = wilson_interval(coverage * count, count)
        inside = (held.predicted.lower - held.slack <= y) & (y <= held.predicted.upper + held.slack)
        coverage_95 = float(by_run(inside)[:, held.telling].mean())
    return Metrics(
        count=count,
        rmse=rmse,
        max_error=float(np.abs(held.errors).max()),
        relative_l2=rmse / size if size else None,
        nrmse=nrmse,
        r2=None if nrmse is None else 1 - nrmse * nrmse,
        coverage_2sigma=coverage,
        coverage_interval=interval,
        coverage_95=coverage_95,
        calibration=calibration,
    )


def by_run(values: NDArray[T]) -> NDArray[T]:
    """As (m, size), where a scalar has a size of 1."""
    return values[:, None] if values.ndim == 1 else values


def spread(y: Floats) -> float:
    """The std of runs; of fields, about their mean field. 0 if they differ by round-off alone."""
    return rms(y - y.mean(axis=0)) if _varies(y).any() else 0.0


def _varies(y: Floats) -> Flags:
    return np.asarray(np.ptp(y, axis=0) > ROUND_OFF * np.abs(y).max())


def rms(values: Floats) -> float:
    """The root mean square, safe from overflow and underflow."""
    return float(rms_along(np.ravel(values), 0))


def rms_along(values: Floats, axis: int) -> Floats:
    return np.asarray(np.hypot.reduce(values / np.sqrt(values.shape[axis]), axis, initial=0.0))


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    """The 95% score interval of a proportion (Wilson, 1927)."""
    z = ndtri(0.975)
    centre = (successes + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(successes * (count - successes) / count + z**2 / 4) / (count + z**2)
    return float(max(centre - half, 0)), float(min(centre + half, 1))


def leading(model: Emulator | Field) -> Emulator:
    """The scalar model that says what the design can show: of a field, its heaviest score."""
    return model.scores[0] if isinstance(model, Field) else model


def typical_std(model: Emulator | Field, x: Floats, include_noise: bool = True) -> Floats:
    """The predicted std (m,); of a field, its root mean square over the points."""
    parts = blocks(len(x), model.size if isinstance(model, Field) else 1, at_least=32)
    stds = (model.predict(x[rows], include_noise=include_noise).std for rows in parts)
    return np.concatenate([rms_along(by_run(each), 1) for each in stds])


def noise_level(model: Emulator | Field) -> float:
    """The root mean square of the noise in the runs, fitted and known, in the output's units."""
    runs = model.runs
    if isinstance(model, Field):
        return rms(model.noise_std(runs.x[:: 1 + len(runs) // 64]))
    return rms(np.hypot(model.noise_std(runs.x, runs.y), model.unmodelled_noise(runs)))


def _unmodelled_noise(model: Emulator | Field, runs: Runs | FieldRuns) -> Floats:
    if isinstance(model, Emulator) and isinstance(runs, Runs):
        return model.unmodelled_noise(runs)
    assert isinstance(model, Field)
    if runs.y_std is None:
        return np.zeros(1)
    stated, held = np.nan_to_num(runs.y_std), model.noise_std(runs.x)
    return np.sqrt(np.maximum(stated - held, 0)) * np.sqrt(stated + held)


def is_mostly_noise(noise: float, error: float, rows: int, inputs: int) -> bool:
    """Whether noise explains the error. With few rows, what a fit cannot resolve passes for it."""
    return rows >= max(50, 20 * inputs) and noise >= 0.85 * error
