"""Coordinates that run from 0 to 1 over the runs, linear or logarithmic for each input."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats


@dataclass(frozen=True)
class Scales:
    """Each (d,)."""

    floors: Floats  # a logarithmic input is held above its floor; 0 marks a linear one
    lower: Floats  # after any log
    widths: Floats

    @classmethod
    def linear(cls, x: Floats) -> "Scales":
        return cls._with(x, np.zeros(x.shape[1]))

    @classmethod
    def logarithmic(cls, x: Floats) -> "Scales":
        """Wherever the values are positive."""
        return cls._with(x, np.maximum(x.min(axis=0), 0) / 10)

    @classmethod
    def of(cls, x: Floats) -> "Scales":
        """Logarithmic where that spreads the distinct values clearly more evenly."""
        linear, logs = cls.linear(x), cls.logarithmic(x)
        medians = np.array([[np.median(np.unique(column)) for column in x.T]])
        skew, log_skew = (np.abs(each.unit(medians)[0] - 0.5) for each in (linear, logs))
        return cls._with(x, logs.floors * (log_skew < skew - 0.15))

    @classmethod
    def _with(cls, x: Floats, floors: Floats) -> "Scales":
        values = cls(floors, np.zeros_like(floors), np.ones_like(floors)).unit(x)
        widths = np.ptp(values, axis=0)
        return cls(floors, values.min(axis=0), np.where(widths > 0, widths, 1))

    def unit(self, x: Floats) -> Floats:
        logs = np.log(np.maximum(x, np.maximum(self.floors, 1e-300)))
        return (np.where(self.floors > 0, logs, x) - self.lower) / self.widths

    def values(self, unit: Floats) -> Floats:
        values = self.lower + unit * self.widths
        return np.where(self.floors > 0, np.exp(values * (self.floors > 0)), values)
