"""The measurements, and the model of them, after Kennedy and O'Hagan (2001):

    y = surrogate(settings, unknowns) + its error + the simulator's discrepancy + noise.

The three errors are normal and are integrated out. Their sizes are sampled with the unknowns. A
*trial* is a row of standard normal scores: those of the unknowns, and then those of the sizes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.gp.kernels import matern32
from gpserve_engine.models.alignment import Moments
from gpserve_engine.uq.inference.covariance import Error, root
from gpserve_engine.uq.inference.series import Measured, Series, series_of

DISCREPANCY_CHANCE = 0.1  # a priori, if the measurements are left to decide
SETTING_LENGTH_SCALE = 0.5  # of a discrepancy, as a share of each known input's range
LEAST_DISCREPANCY = 1e-4  # the least scale of its prior, as a share of the spread
USUAL_NOISE, NOISE_LOG_STD = 0.05, 1.5  # the prior of unstated noise, as a share of the spread
FEWEST_FOR_NOISE = 5  # outputs with fewer values share one estimate of their noise
MOST_NOISES = 8
PRECISION = 1e-9  # as a share of the spread, nothing is known better, and nothing is further off


@dataclass(frozen=True)
class Problem:
    inputs: Inputs
    settings: Floats  # (experiments, d), with NaN in the columns of the unknown inputs
    outputs: Sequence[Measured]
    discrepancy: bool | None = None  # with None, there is one if the measurements show it

    @cached_property
    def unknown(self) -> Indices:
        return np.flatnonzero(np.isnan(self.settings[0]))

    @cached_property
    def prior(self) -> Inputs:
        return self.inputs.only(self.unknown)

    @cached_property
    def series(self) -> list[Series]:
        return series_of(self.outputs)

    @cached_property
    def count(self) -> int:
        """Of measured values."""
        return sum(int(np.isfinite(each.y).sum()) for each in self.outputs)

    @cached_property
    def unstated(self) -> Counter[str]:
        """How many of each output's values have no stated noise."""
        counts = {k.name: int(np.sum(np.isfinite(k.y) & np.isnan(k.y_std))) for k in self.outputs}
        return +Counter(counts)

    @cached_property
    def noise_columns(self) -> dict[str, int]:
        """Where a trial holds the noise of each output that does not state it."""
        own = [k for k, n in self.unstated.most_common(MOST_NOISES) if n >= FEWEST_FOR_NOISE]
        first = len(self.unknown) + 1 + len(self.series)
        return {k: first + (own.index(k) if k in own else len(own)) for k in self.unstated}

    @property
    def dimensions(self) -> int:
        """Of a trial: the unknowns, the surrogate's error, each series' discrepancy, the noises."""
        return len(self.unknown) + 1 + len(self.series) + len({*self.noise_columns.values()})

    def unknowns(self, trials: Floats) -> Floats:
        return self.prior.from_scores(trials[:, : len(self.unknown)])

    def sizes(self, trials: Floats) -> "Sizes":
        own = trials[:, len(self.unknown) :]
        chance = DISCREPANCY_CHANCE if self.discrepancy is None else 1.0
        tail = ndtr(-np.minimum(own[:, 1 : 1 + len(self.series)], 7)) / chance
        half_cauchy = np.tan(np.pi / 2 * np.maximum(1 - tail, 0))
        noise = {
            name: USUAL_NOISE * np.exp(NOISE_LOG_STD * trials[:, j])
            for name, j in self.noise_columns.items()
        }
        # A surrogate's errors have heavy tails: in one region of six they are larger than it says.
        surrogate = np.exp(np.maximum(own[:, 0] - 1, 0))
        return Sizes(surrogate, half_cauchy * (self.discrepancy is not False), noise)

    def points(self, unknowns: Floats, settings: Floats) -> Floats:
        """All inputs (m * settings, d), each row of the unknowns at every setting in turn."""
        x = np.tile(settings, (len(unknowns), 1, 1))
        x[:, :, self.unknown] = unknowns[:, None]
        return x.reshape(-1, x.shape[2])

    @cached_property
    def observed(self) -> list["Observed"]:
        return [Observed(self, each) for each in self.series]

    @cached_property
    def operations(self) -> int:
        """The rough cost of predicting one trial."""
        return sum(
            len(each.settings) * sum(k.model.operations_per_point for k in each.series.outputs)
            + 1_000 * len(each.y)
            for each in self.observed
        )


@dataclass(frozen=True)
class Sizes:
    """Of the errors, in m trials."""

    surrogate: Floats  # (m,) a factor on its std
    discrepancy: Floats  # (m, series) as a multiple of the series' typical noise
    noise: dict[str, Floats]  # (m,) by output, as a share of its spread

    def take(self, rows: slice | Indices) -> "Sizes":
        noise = {name: each[rows] for name, each in self.noise.items()}
        return Sizes(self.surrogate[rows], self.discrepancy[rows], noise)


class Observed:
    """The n measured values of a series, by experiment. Each is in units of its cell's spread."""

    def __init__(self, problem: Problem, series: Series) -> None:
        self.problem, self.series = problem, series
        experiments, self.columns = np.nonzero(np.isfinite(series.y))
        cells = experiments * len(series.outputs) + series.owners[self.columns]
        _, self.starts, self.counts = np.unique(cells, return_index=True, return_counts=True)
        self.names = [series.outputs[k].name for k in series.owners[self.columns[self.starts]]]
        # Repeats of an experiment are predicted once, and share all errors but the noise.
        self.settings, self.rows = np.unique(
            np.nan_to_num(problem.settings[experiments]), axis=0, return_inverse=True
        )
        self._places = self.rows * len(series.owners) + self.columns
        self.spreads = np.bincount(series.owners, series.spread) / np.bincount(series.owners)
        self.unit = self.spreads[series.owners[self.columns]]
        self.y = series.y[experiments, self.columns]
        stated = series.y_std[experiments, self.columns] / self.unit
        self.is_stated: Flags = np.isfinite(stated)
        self.noise = np.clip(np.nan_to_num(stated, nan=USUAL_NOISE), PRECISION, 1 / PRECISION)

    def predict(self, unknowns: Floats) -> Moments:
        """The residuals and the surrogate's variance, each (m, n)."""
        mean, std = self.series.predict(self.problem.points(unknowns, self.settings))
        std = np.maximum(self._scaled(self._measured(std)), PRECISION)
        return self._scaled(self.y - self._measured(mean)), np.square(std)

    def residuals(self, unknowns: Floats) -> Floats:
        mean = self.series.mean(self.problem.points(unknowns, self.settings))
        return self._scaled(self.y - self._measured(mean))

    def _measured(self, values: Floats) -> Floats:
        return values.reshape(-1, len(self.settings) * values.shape[1]).take(self._places, axis=1)

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            values /= self.unit
        return values.clip(-1 / PRECISION, 1 / PRECISION, out=values)

    def cell_means(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts, axis=-1) / self.counts)

    @cached_property
    def typical_noise(self) -> float:
        """As a share of the spread. It is the scale of the discrepancy's prior."""
        shares = self.noise * self.unit / self.series.spread[self.columns]
        return max(float(np.median(shares)), LEAST_DISCREPANCY)

    @cached_property
    def discrepancy(self) -> Error:
        """At a size of 1."""
        inputs = self.problem.inputs
        places = inputs.coordinates(self.settings)
        gaps = np.abs(places[:, None] - places)
        levels = [j for j, each in enumerate(inputs.types or ()) if each.levels]
        gaps[..., levels] = SETTING_LENGTH_SCALE * (gaps[..., levels] > 0)
        between = root(matern32(np.vecdot(gaps, gaps) / SETTING_LENGTH_SCALE**2, None))
        std = self.typical_noise * self.series.spread[self.columns] / self.unit
        along = self.series.discrepancy_modes
        return Error.separable(between, along, (self.rows, self.columns), std)

    def surrogate_error(self, unknowns: Floats, std: Floats) -> Error:
        """With this std (n,), and its average correlation at these values of the unknowns."""
        x = np.array(np.split(self.problem.points(unknowns, self.settings), len(unknowns)))
        between = np.eye(count := len(self.settings))
        if count > 1:
            guides = self.series.guides
            total = sum(
                guide.covariance(x[k % len(x)]) / guide.runs.spread**2
                for k, guide in enumerate([*guides] * -(-len(x) // len(guides)))
            )
            total = total + PRECISION**2 * between
            between = total / np.sqrt(np.outer(total.diagonal(), total.diagonal()))
        spaced = np.arange(len(x)) * count // len(x)
        along = self.series.error_modes(x[np.arange(len(x)), spaced])
        return Error.separable(root(between), along, (self.rows, self.columns), std)
