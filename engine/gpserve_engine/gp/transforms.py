"""Increasing maps from the user's units to the scale on which the Gaussian process lives.

Each is defined, and invertible, on the whole real line: no query falls outside its domain.
"""

from dataclasses import dataclass
from math import exp, inf, log
from typing import Literal

import numpy as np

from gpserve_engine.arrays import Floats

# A fitted log is trusted up to this multiple of the data's distance from its origin.
FAR_REACH = 4.0


@dataclass(frozen=True)
class ShiftedLog:
    """The log of the distance from `origin`, continued as a straight line away from the data."""

    origin: float


TransformName = Literal["none", "log"] | ShiftedLog


@dataclass(frozen=True)
class Identity:
    @property
    def name(self) -> TransformName:
        return "none"

    @property
    def bounds(self) -> tuple[float, float]:
        return -inf, inf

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
    effect: float = 1.0  # of an input: the share of the output's range that it moves

    @property
    def name(self) -> TransformName:
        return "log" if self.declared else ShiftedLog(self.origin)

    @property
    def bounds(self) -> tuple[float, float]:
        """By asking for a log of the output, a user vouches for its sign."""
        if not self.declared:
            return -inf, inf
        return (self.near, inf) if self.sign > 0 else (-inf, -self.near)

    def forward(self, value: Floats) -> Floats:
        distance = self.sign * (value - self.origin)
        knee = np.clip(distance, self.near, self.far)
        return self.sign * (np.log(knee) + (distance - knee) / knee)

    def inverse(self, latent: Floats) -> Floats:
        knee, beyond = self._split(latent)
        return self.origin + self.sign * np.exp(knee) * (1.0 + beyond)

    def slope(self, value: Floats) -> Floats:
        """The derivative of `forward`."""
        return 1 / np.clip(self.sign * (value - self.origin), self.near, self.far)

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

    def magnification(self, latent: Floats) -> Floats:
        """How much more an error on the log scale costs here than anywhere among the data."""
        return np.maximum(self.inverse_slope(latent) * (FAR_REACH / self.far), 1.0)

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
    return Log(origin, sign, nearest / 2, farthest * FAR_REACH, declared=False)


class InputTransforms:
    """One transform for each column of x, all applied in one pass.

    Nearer its origin than `near`, an input's log turns into its own mirror image. The tangent is
    so steep there that a query just outside the data would land far outside on the log scale.
    """

    def __init__(self, transforms: tuple[Transform, ...]) -> None:
        self.is_log = np.array([isinstance(each, Log) for each in transforms])
        self.any_log = bool(self.is_log.any())
        fields = [
            (t.origin, t.sign, t.near) if isinstance(t, Log) else (0, 1, 1) for t in transforms
        ]
        self.origin, self.sign, self.near = np.array(fields, dtype=float).T.copy()
        self.log_near = np.log(self.near)

    def forward(self, x: Floats) -> Floats:
        if not self.any_log:
            return x
        past = self.sign * (x - self.origin) - self.near
        rise = np.copysign(np.log(self.near + np.abs(past)) - self.log_near, past)
        return np.where(self.is_log, self.sign * (self.log_near + rise), x)

    def slope(self, x: Floats) -> Floats:
        past = self.sign * (x - self.origin) - self.near
        return np.where(self.is_log, 1 / (self.near + np.abs(past)), 1.0)


def transform_inputs(transforms: tuple[Transform, ...], x: Floats) -> Floats:
    """Apply one transform to each column of x (m, d)."""
    return InputTransforms(transforms).forward(x)
