"""How well predictions match runs that the model has not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import ROUND_OFF, Runs, is_flat
from gpserve_engine.models.emulator import Emulator, Prediction, interval_width

TWO_SIGMA = float(2 * ndtr(2) - 1)  # 95.45%: what mean +- 2 std promises
LEVELS = np.append(np.arange(5, 100, 5), 99) / 100


@dataclass(frozen=True)
class HeldOut:
    """Runs beside their predictions. Each is (m,); the prediction's interval is at 95%."""

    ids: Indices
    y: Floats
    predicted: Prediction
    tail_weight: float = 0.0  # which sets the widths of the intervals at other levels

    @property
    def errors(self) -> Floats:
        return self.y - self.predicted.mean

    @property
    def slack(self) -> float:
        """An error this small is round-off, and no miss however small the std."""
        # Not of the largest: one wild run would hide every other miss, and its own size.
        return ROUND_OFF * float(np.median(np.abs(self.y)) or np.abs(self.y).max())

    @property
    def is_constant(self) -> bool:
        """Whether all runs gave one value, which is also what was predicted."""
        return bool(np.abs(self.errors).max() <= self.slack) and is_flat(self.y)

    @property
    def residuals(self) -> Floats:
        """Errors in standard deviations."""
        return self.errors / np.maximum(self.predicted.std, max(self.slack, 1e-150))


@dataclass(frozen=True)
class Metrics:
    """None marks a figure that is undefined, as R^2 is for a constant."""

    count: int
    rmse: float
    max_error: float
    relative_l2: float | None  # |y - mean| / |y|
    nrmse: float | None  # rmse over the standard deviation of y
    r2: float | None
    coverage_2sigma: float | None
    coverage_interval: tuple[float, float] | None  # 95%, for the sampling of the rows
    coverage_95: float | None  # of the served interval, which a transform makes lopsided
    calibration: Floats | None  # the coverage at each of LEVELS


def hold_out(model: Emulator, runs: Runs) -> HeldOut:
    """Predict independent runs. Failed ones are left out, and known noise widens the interval."""
    runs = runs.take(np.isfinite(runs.y))
    predicted = model.predict(runs.x).widened(model.unmodelled_noise(runs), ndtri(0.975))
    return HeldOut(runs.row_ids, runs.y, predicted, model.tail_weight)


def measure(held: HeldOut) -> Metrics:
    y, count, distances = held.y, len(held.y), np.abs(held.residuals)
    rmse, size = rms(held.errors), rms(y)
    nrmse = None if is_flat(y) else rmse / rms(y - y.mean())
    covered = int(np.sum(distances < 2))
    inside = (held.predicted.lower - held.slack <= y) & (y <= held.predicted.upper + held.slack)
    widths = [interval_width(level, held.tail_weight) for level in LEVELS]
    calibration = np.searchsorted(np.sort(distances), widths) / count
    judged = not held.is_constant
    return Metrics(
        count=count,
        rmse=rmse,
        max_error=float(np.abs(held.errors).max()),
        relative_l2=rmse / size if size else None,
        nrmse=nrmse,
        r2=None if nrmse is None else 1 - nrmse * nrmse,
        coverage_2sigma=covered / count if judged else None,
        coverage_interval=wilson_interval(covered, count) if judged else None,
        coverage_95=float(inside.mean()) if judged else None,
        calibration=calibration if judged else None,
    )


def rms(values: Floats) -> float:
    """The root mean square, safe from overflow and underflow."""
    return float(np.hypot.reduce(values / np.sqrt(len(values)), initial=0.0))


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """The 95% score interval of a proportion (Wilson, 1927)."""
    z = ndtri(0.975)
    centre = (successes + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(successes * (count - successes) / count + z**2 / 4) / (count + z**2)
    return float(max(centre - half, 0)), float(min(centre + half, 1))


def noise_level(model: Emulator) -> float:
    """The root mean square of the noise in the runs, fitted and known, in the output's units."""
    runs = model.runs
    return rms(np.hypot(model.noise_std(runs.x, runs.y), model.unmodelled_noise(runs)))


def is_mostly_noise(noise: float, error: float, rows: int, inputs: int) -> bool:
    """Whether noise explains the error. With few rows, what a fit cannot resolve passes for it."""
    return rows >= max(50, 20 * inputs) and noise >= 0.85 * error
