"""Acquisitions that choose the runs which would most lower the models' variance.

Each takes a pool of candidates and picks from it greedily. A pick, like a pending or a
failed run, lowers the covariance around it, and so sends the next pick elsewhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.design.aims import Aim
from gpserve_engine.design.region import Batch, DesignRegion
from gpserve_engine.design.space_filling import NO_ROOM
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Belief, Emulator
from gpserve_engine.models.field import Field

MOST_BELIEFS = 8  # each holds a matrix of the pool's size squared

Models = Sequence[Emulator | Field]


@dataclass
class Pool:
    """One belief's covariance over the candidates, as it will be once the batch so far has run."""

    covariance: Floats  # (m, m) of the latent function
    noise: Floats  # (m,) of a run at each
    worth: Floats  # (m,) of removing a unit of that variance at each point

    @classmethod
    def of(cls, belief: Belief, x: Floats, worth: Floats, region: DesignRegion) -> "Pool":
        noise = np.full(len(x), belief.run_noise)
        return cls(belief.after(region.presumed).covariance(x), noise, worth)

    @property
    def variance(self) -> Floats:
        return np.maximum(self.covariance.diagonal(), 0)

    def fall_in_integral(self) -> Floats:
        """What a run at each point would take off the weighted sum of all variances."""
        squares = np.einsum("ij,ij,j->i", self.covariance, self.covariance, self.worth)
        fall = squares / (self.variance + self.noise)
        # Once the variances are down to round-off, this bound keeps it from passing for gain.
        return np.asarray(np.minimum(fall, self.worth @ self.variance))

    def gain(self, aim: Aim) -> Floats:
        """Of a run at each point."""
        return self.fall_in_integral() if aim.is_integrated else self.worth * self.variance

    def run(self, row: int) -> None:
        bound = np.sqrt(self.variance)
        column = self.covariance[row] / np.sqrt(self.variance[row] + self.noise[row])
        column = np.clip(column, -bound, bound)
        self.covariance = blas.dger(-1.0, column, column, a=self.covariance.T, overwrite_a=True).T


def pursue(models: Models, region: DesignRegion, count: int, aim: Aim) -> Floats:
    """The runs (count, d) that do most for the aim, one after another."""
    pools, batch = _pools(models, region, aim), Batch.empty(region, count)
    coordinates = region.inputs.coordinates(aim.x)
    for _ in range(count):
        gain = aim.appeal * sum(each.gain(aim) for each in pools)
        row = best_free(gain, batch.is_apart(coordinates), count)
        batch.add(aim.x[row])
        for each in pools:
            each.run(row)
    return batch.x


def best_free(gain: Floats, free: Flags, count: int) -> int:
    if not free.any():
        raise EngineError(NO_ROOM.format(count=count))
    return int(np.argmax(np.where(free, gain, -1)))


def scalars(models: Models) -> list[tuple[Emulator, float]]:
    """The scalar models that vary, each with the std that its errors are counted against.

    A field is one output, so its scores are counted against the std of all of it.
    """
    found: list[tuple[Emulator, float]] = []
    for model in models:
        if isinstance(model, Field):
            weights, stds = model.score_weights, [np.std(each.runs.y) for each in model.scores]
            spreads = np.hypot.reduce(np.sqrt(weights) * stds) / np.sqrt(weights)
            found += zip(model.scores, spreads.tolist(), strict=True)
        else:
            found.append((model, float(np.std(model.runs.y))))
    varying = [each for each in found if not each[0].runs.is_constant]
    return [(model, spread or 1.0) for model, spread in varying or found]


def _pools(models: Models, region: DesignRegion, aim: Aim) -> list[Pool]:
    """Of the beliefs with most at stake."""
    stakes = []
    for model, spread in scalars(models):
        for each in (model.unbounded if aim.is_relative else model).beliefs():
            mean, variance = each.moments(aim.x)
            if aim.is_relative:
                worth = each.weight * aim.weights / (variance + each.run_noise)
            else:
                # A slope from beyond the runs' values is a guess, and would outweigh all others.
                y = np.clip(each.output(mean), model.runs.y.min(), model.runs.y.max())
                relative = np.minimum(each.output_slope(y) / spread, 1e100) ** 2
                worth = each.weight * aim.weights * (relative if np.ptp(model.runs.y) else 1.0)
            stakes.append((float(worth @ variance), each, worth))
    stakes.sort(key=lambda stake: -stake[0])
    return [Pool.of(each, aim.x, worth, region) for _, each, worth in stakes[:MOST_BELIEFS]]
