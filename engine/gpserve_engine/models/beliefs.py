"""A belief that any model can give: the Gaussian with its mean and covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.gp.lookahead import whitener
from gpserve_engine.models.emulator import Emulator

MOST_PRESUMED = 256  # each call takes their covariance afresh


@dataclass(frozen=True)
class MomentBelief:
    """The latent function is the output over its spread among the runs."""

    model: Emulator
    presumed: tuple[Floats, ...] = ()  # batches of points that count as run
    weight: float = 1.0

    @cached_property
    def run_noise(self) -> float:
        runs = self.model.runs
        noise = np.hypot(self.model.noise_std(runs.x, runs.y), runs.known_noise)
        return float(np.median(noise) / self._unit) ** 2 + 1e-14

    def mean(self, x: Floats) -> Floats:
        return self.model.mean(x) / self._unit

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        if self.presumed:
            parts = [self.covariance(x[rows]).diagonal() for rows in blocks(len(x), MOST_PRESUMED)]
            return self.mean(x), np.maximum(np.concatenate(parts), 0)
        predicted = self.model.predict(x, include_noise=False)
        return predicted.mean / self._unit, (predicted.std / self._unit) ** 2

    def covariance(self, x: Floats) -> Floats:
        m, points = len(x), np.vstack([x, np.vstack([x[:0], *self.presumed])[-MOST_PRESUMED:]])
        joint = self.model.covariance(points, include_noise=False) / self._unit**2
        loadings = joint[:m, m:] @ whitener(joint[m:, m:], self.run_noise)
        return joint[:m, :m] - loadings @ loadings.T

    def after(self, x: Floats) -> "MomentBelief":
        return MomentBelief(self.model, (*self.presumed, x)) if len(x) else self

    def output(self, latent: Floats) -> Floats:
        return self._unit * latent

    def output_slope(self, y: Floats) -> Floats:
        return np.full_like(y, self._unit)

    @cached_property
    def _unit(self) -> float:
        return self.model.runs.spread
