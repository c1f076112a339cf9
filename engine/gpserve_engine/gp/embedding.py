"""Coordinates for inputs that do not lie on a line.

A periodic input goes round a circle. Each level of a categorical input has an axis of its own, and
may also have a place on a few latent axes, where levels that behave alike lie close together
(Zhang, Tao, Chen and Apley, 2020).
"""

from dataclasses import dataclass
from functools import cached_property
from math import pi

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.input_types import InputType

LEAST_ARC = 1e-9  # in radians; angles that are whole turns apart differ by far less


@dataclass(frozen=True)
class Features:
    """An indicator for each level, and two sines for each period. Each array is (f,)."""

    inputs: Indices  # the column of x that it comes from
    levels: Floats  # -1 for a sine
    radii: Floats  # so that a short arc is as long as the step of the input
    phases: Floats

    @classmethod
    def of(cls, types: tuple[InputType, ...]) -> "Features":
        rows: list[tuple[float, ...]] = []
        for j, each in enumerate(types):
            rows += [(j, level, 1, 0) for level in range(len(each.levels))]
            if each.period:
                rows += [(j, -1, each.period / (2 * pi), phase) for phase in (0, pi / 2)]
        inputs, levels, radii, phases = np.array(rows, dtype=float).reshape(-1, 4).T
        return cls(inputs.astype(np.intp), levels, radii, phases)

    def __len__(self) -> int:
        return len(self.inputs)

    def at(self, x: Floats) -> Floats:
        """(m, f)."""
        values = x[:, self.inputs]
        sines = self.radii * np.sin(values / self.radii + self.phases)
        return np.where(self.levels < 0, sines, np.rint(values) == self.levels)

    def slopes(self, x: Floats) -> Floats:
        """Of each feature (m, f), in its own input."""
        return np.cos(x[:, self.inputs] / self.radii + self.phases) * (self.levels < 0)

    def box(self, values: Floats) -> Floats:
        """The corners (2, f) of a box round some features (m, f), which is square for each angle.

        Runs at 0 and 180 degrees differ in their sines by round-off, which is no scale to go by.
        """
        box, sines = np.array([values.min(axis=0), values.max(axis=0)]), self.levels < 0
        sides = np.ptp(box[:, sines], axis=0).reshape(-1, 2).max(axis=1).repeat(2)
        sides = np.maximum(sides, LEAST_ARC * self.radii[sines]) * (sides > 0)
        box[:, sines] = box[:, sines].mean(axis=0) + np.outer([-0.5, 0.5], sides)
        return box

    def on_a_line(self, inputs: int) -> Flags:
        """Which of the inputs (d,) have no features, and stand for themselves."""
        return np.asarray(np.bincount(self.inputs, minlength=inputs) == 0)


@dataclass(frozen=True)
class Embedding:
    """Axes that follow the inputs' own. An input that has features is 0 on its own axis."""

    features: Features
    loadings: Floats  # (f, k) from features to axes; the features of one axis are of one input

    @classmethod
    def plain(cls, types: tuple[InputType, ...]) -> "Embedding | None":
        """Each feature as an axis. None if there are none."""
        features = Features.of(types)
        return cls(features, np.eye(len(features))) if features else None

    @cached_property
    def owners(self) -> Indices:
        """The input (k,) of each axis."""
        owners: Indices = self.features.inputs[np.abs(self.loadings).argmax(axis=0)]
        return owners

    def extend(self, x: Floats) -> Floats:
        """From (m, d) to (m, d + k)."""
        own = x * self.features.on_a_line(x.shape[1])
        return np.hstack([own, self.features.at(x) @ self.loadings])

    def pull_back(self, x: Floats, gradient: Floats) -> Floats:
        """From a gradient (..., m, d + k) along the axes to one (..., m, d) along the inputs."""
        d = x.shape[1]
        by_feature = gradient[..., d:] @ self.loadings.T * self.features.slopes(x)
        own = gradient[..., :d] * self.features.on_a_line(d)
        return np.asarray(own + by_feature @ np.eye(d)[self.features.inputs])
