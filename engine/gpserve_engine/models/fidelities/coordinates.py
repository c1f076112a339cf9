"""The inputs as a correction sees them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.input_types import InputType
from gpserve_engine.gp.embedding import Features
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.gp.transforms import InputTransforms, Transform

RADIUS = 0.4  # of a periodic input's circle; other inputs span 1
LEVEL = 0.5  # a categorical input has this in the column of its level, and 0 in the others


@dataclass(frozen=True)
class Coordinates:
    """One column for most inputs, two for a periodic one, and one for each categorical level.

    Levels that the cheap model cannot tell apart may differ in the dear one, so they get no
    latent coordinates here.
    """

    types: tuple[InputType, ...]
    transforms: tuple[Transform, ...]  # those that the cheap model chose
    centre: Floats  # (d,) after them
    widths: Floats  # (d,)
    rates: Floats  # (d,) the factor on each input's columns

    @classmethod
    def of(
        cls,
        x: Floats,
        types: tuple[InputType, ...],
        transforms: tuple[Transform, ...],
        rates: Floats,
    ) -> "Coordinates":
        """In which the points x span about `rates`."""
        values = InputTransforms(transforms).forward(x)
        lower, widths = values.min(axis=0), np.ptp(values, axis=0)
        spans = np.where(widths > 0, widths, np.abs(lower) + (np.abs(lower) < 1e-100))
        return cls(types, transforms, lower + widths / 2, spans, rates)

    @cached_property
    def inputs(self) -> InputTransforms:
        return InputTransforms(self.transforms)

    @cached_property
    def owners(self) -> Indices:
        """The input (D,) that each column stands for."""
        counts = [len(each.levels) or 1 + bool(each.period) for each in self.types]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.types)

    def at(self, x: Floats) -> Floats:
        """(m, D)."""
        unit = np.clip((self.inputs.forward(x) - self.centre) / self.widths, -FAR, FAR)
        columns, features = unit[:, self.owners], self._features
        sizes = np.where(features.levels < 0, RADIUS / features.radii, LEVEL)
        columns[:, ~features.on_a_line(len(self.types))[self.owners]] = features.at(x) * sizes
        return np.asarray(columns * self.rates[self.owners])
