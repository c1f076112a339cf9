"""Increasing maps from the user's units to the scale on which the Gaussian process lives.

Each is defined, and invertible, on the whole real line: no query falls outside its domain.
"""

from dataclasses import dataclass
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.options import ShiftedLog, TransformName


@dataclass(frozen=True)
class Identity:
    @property
    def name(self) -> TransformName:
        return "none"

    def forward(self, value: Floats) -> Floats:
        return value

    def inverse(self, latent: Floats) -> Floats:
        return latent

    def slope(self, value: Floats) -> Floats:
        return np.ones_like(value)


@dataclass(frozen=True)
class Log:
    """sign log(sign (value - origin)) at distances from `near` to `far`; its tangent elsewhere."""

    origin: float
    sign: float  # 1 if the data lie above the origin, -1 if below
    near: float
    far: float
    declared: bool  # the user asked for a plain log, and so vouches for it beyond the data

    @property
    def name(self) -> TransformName:
        return "log" if self.declared else ShiftedLog(self.origin)

    def forward(self, value: Floats) -> Floats:
        distance = self.sign * (value - self.origin)
        knee = np.minimum(np.maximum(distance, self.near), self.far)
        return self.sign * (np.log(knee) + (distance - knee) / knee)

    def inverse(self, latent: Floats) -> Floats:
        knee, beyond = self._split(latent)
        return self.origin + self.sign * np.exp(knee) * (1 + beyond)

    def slope(self, value: Floats) -> Floats:
        """The derivative of `forward`."""
        return 1 / np.clip(self.sign * (value - self.origin), self.near, self.far)

    def inverse_slope(self, latent: Floats) -> Floats:
        """The derivative of `inverse`."""
        return np.exp(self._split(latent)[0])

    def departure(self, latent: Floats) -> Floats:
        """How far `inverse` is from the exponential, which the data cannot rule out either."""
        knee, beyond = self._split(latent)
        beyond = np.minimum(beyond, 10.0)  # a factor of 20,000 says "no idea" well enough
        return np.exp(knee) * (np.expm1(beyond) - beyond)

    def _split(self, latent: Floats) -> tuple[Floats, Floats]:
        log_distance = self.sign * latent
        knee = np.minimum(np.maximum(log_distance, log(self.near)), log(self.far))
        return knee, log_distance - knee


Transform = Identity | Log


def make_transform(name: TransformName, values: Floats, *, is_output: bool) -> Transform:
    """The named transform for data that all lie on one side of its origin."""
    if name == "none":
        return Identity()
    origin = name.origin if isinstance(name, ShiftedLog) else 0.0
    sign = 1.0 if values[0] > origin else -1.0
    distances = np.abs(values - origin)
    nearest, farthest = float(distances.min()), float(distances.max())
    if name == "log":
        # The tangents serve only to keep answers finite. An output must keep its sign.
        near = max(nearest * (exp(-200) if is_output else 1e-6), 1e-300)
        return Log(origin, sign, near, farthest * 1e12, declared=True)
    return Log(origin, sign, nearest / 2, farthest * 4, declared=False)


def transform_inputs(transforms: tuple[Transform, ...], x: Floats) -> Floats:
    """Apply one transform to each column of x (m, d)."""
    return np.column_stack([each.forward(x[:, j]) for j, each in enumerate(transforms)])
