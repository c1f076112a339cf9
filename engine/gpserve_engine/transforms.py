"""Increasing maps from the user's units to the scale on which the Gaussian process lives.

Each is defined, and invertible, on the whole real line: no query falls outside its domain.
"""

from dataclasses import dataclass
from math import exp, log

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.options import ShiftedLog, TransformName

Field = float | Floats  # of one transform, or of one for each column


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
        return _log(value, self.origin, self.sign, self.near, self.far)

    def inverse(self, latent: Floats) -> Floats:
        knee, beyond = self._split(latent)
        return self.origin + self.sign * np.exp(knee) * (1.0 + beyond)

    def slope(self, value: Floats) -> Floats:
        """The derivative of `forward`."""
        return _log_slope(value, self.origin, self.sign, self.near, self.far)

    def inverse_slope(self, latent: Floats) -> Floats:
        """The derivative of `inverse`."""
        return np.exp(self._split(latent)[0])

    def departure(self, latent: Floats) -> Floats:
        """How far `inverse` is from the exponential, which the data cannot rule out either."""
        knee, beyond = self._split(latent)
        if not np.count_nonzero(beyond):
            return beyond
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


class InputTransforms:
    """One transform for each column of x, all applied in one pass."""

    def __init__(self, transforms: tuple[Transform, ...]) -> None:
        self.is_log = np.array([isinstance(each, Log) for each in transforms])
        self.any_log = bool(self.is_log.any())
        stand_in = Log(0.0, 1.0, 1.0, 1.0, declared=True)  # its slope is 1 everywhere
        logs = [each if isinstance(each, Log) else stand_in for each in transforms]
        self.logs = tuple(np.array([(e.origin, e.sign, e.near, e.far) for e in logs]).T.copy())

    def forward(self, x: Floats) -> Floats:
        return np.where(self.is_log, _log(x, *self.logs), x) if self.any_log else x

    def slope(self, x: Floats) -> Floats:
        return _log_slope(x, *self.logs)


def transform_inputs(transforms: tuple[Transform, ...], x: Floats) -> Floats:
    """Apply one transform to each column of x (m, d)."""
    return InputTransforms(transforms).forward(x)


def _log(value: Floats, origin: Field, sign: Field, near: Field, far: Field) -> Floats:
    distance = sign * (value - origin)
    knee = np.minimum(np.maximum(distance, near), far)
    return sign * (np.log(knee) + (distance - knee) / knee)


def _log_slope(value: Floats, origin: Field, sign: Field, near: Field, far: Field) -> Floats:
    return 1 / np.clip(sign * (value - origin), near, far)
