"""A least-squares quadratic of many values at once."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats


@dataclass(frozen=True)
class Quadratic:
    centre: Floats  # (d,)
    scale: Floats  # (d,)
    coefficients: Floats  # (monomials, k)
    bounds: tuple[Floats, Floats]  # each (k,); far from its points, a quadratic would run away

    @classmethod
    def fit(cls, x: Floats, values: Floats) -> "Quadratic":
        """To values (m, k) at x (m, d)."""
        centre, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0), np.ptp(x, axis=0), 1)
        coefficients = np.linalg.pinv(_monomials((x - centre) / scale), 1e-8) @ values
        room = np.ptp(values, axis=0)
        bounds = values.min(axis=0) - room, values.max(axis=0) + room
        return cls(centre, scale, coefficients, bounds)

    def __call__(self, x: Floats) -> Floats:
        values = _monomials((x - self.centre) / self.scale) @ self.coefficients
        return np.asarray(values.clip(*self.bounds))


def _monomials(x: Floats) -> Floats:
    padded = np.column_stack([np.ones(len(x)), x])
    i, j = np.triu_indices(padded.shape[1])
    return np.asarray(padded[:, i] * padded[:, j])
