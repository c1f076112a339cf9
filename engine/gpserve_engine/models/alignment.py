"""A field as a template that each run shifts and stretches along the axes.

A front or a peak that moves is a steep function of the inputs at every fixed place, and takes many
modes. Its position is a gentle one, and in coordinates that move with it a few modes are enough.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.lattice import Lattice

Moments = tuple[Floats, Floats]  # a mean and a variance

MOST_STRETCH = 3.0
CUBIC, LINEAR = 4, 2  # samples in an interpolation
NODES, WEIGHTS = hermegauss(3)  # over which an uncertain warp is averaged
WEIGHTS /= WEIGHTS.sum()


@dataclass(frozen=True)
class Warp:
    """Along an axis, a run shows the template's place t at anchor + shift + e^stretch (t - anchor).

    Places run from 0 to 1 over the field. The parameters are the shift and the stretch, or either.
    """

    axis: int
    shifts: bool
    stretches: bool
    anchor: float = 0.0  # amid the template's features, so that the two are told apart
    lower: float = 0.0  # the places that the template spans
    upper: float = 1.0
    trusted: tuple[float, float] = (0.0, 1.0)  # those of them that several runs show
    # How fast the template changes, in its own stds: over all its span, and near each end.
    rate: float = 0.0
    end_rates: tuple[float, float] = (0.0, 0.0)

    @property
    def parameters(self) -> int:
        return self.shifts + self.stretches

    def both(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The shift and the stretch, each (m, 1), from (m, parameters)."""
        return parameters[:, :1] * self.shifts, parameters[:, -1:] * self.stretches

    def places(self, parameters: Floats, count: int) -> Floats:
        """The template's places (m, count) that evenly spaced samples of the field show."""
        shift, stretch = self.both(parameters)
        scale = np.exp(-np.clip(stretch, -MOST_STRETCH, MOST_STRETCH))
        return self.anchor + (np.linspace(0, 1, count) - self.anchor - shift) * scale

    def sample(self, templates: Floats, places: Floats, stencil: int = CUBIC) -> Floats:
        shares = (places - self.lower) / (self.upper - self.lower)
        return resample(templates, shares, self.axis, stencil)

    def moments(
        self, template: Moments, parameters: Moments, count: int, spread: Floats
    ) -> Moments:
        """Of templates (m, ...) at `count` samples. `spread` is each one's variance over places."""
        (mean, variance), places = template, self.places(parameters[0], count)
        of_shift, of_stretch = self.both(parameters[1])
        scale = (places[:, -1:] - places[:, :1]) ** 2
        stds = np.sqrt(of_shift * scale + of_stretch * (places - self.anchor) ** 2)
        seen = [self.sample(mean, places + node * stds) for node in NODES]
        average = sum(weight * each for weight, each in zip(WEIGHTS, seen, strict=True))
        total = self.sample(variance, places, LINEAR)  # beside a spike, a cubic would fall to 0
        for weight, each in zip(WEIGHTS, seen, strict=True):
            total += weight * np.square(each - average)
        # Past what the runs show, or once a feature can fall between the nodes, anything that the
        # template holds could be anywhere.
        beyond = np.maximum(self.trusted[0] - places, 0) * self.end_rates[0]
        beyond += np.maximum(places - self.trusted[1], 0) * self.end_rates[1]
        lost = beyond**2 + (stds * self.rate) ** 4
        total += along(spread[:, None] * lost / (1 + lost), self.axis, mean.ndim - 1)
        return np.asarray(average), total


@dataclass(frozen=True)
class Alignment:
    lattice: Lattice
    warps: tuple[Warp, ...]
    shape: tuple[int, ...]  # of a template
    target: Floats  # a coarse template, against which a run's displacements are measured

    @property
    def parameters(self) -> int:
        return sum(each.parameters for each in self.warps)

    @cached_property
    def nodes(self) -> Indices:
        """Where (size,) each of the field's values lies in the lattice."""
        return np.argsort(self.lattice.order)

    def values(self, templates: Floats, displacements: Floats) -> Floats:
        """The fields (m, size), from flat templates and their displacements (m, parameters)."""
        templates = templates.reshape(-1, *self.shape)
        return self._flat(warped(templates, self.warps, displacements, self.lattice.shape))

    def moments(self, template: Moments, displacements: Moments) -> Moments:
        """`values`, from means and variances to a mean and a variance."""
        mean, variance = (each.reshape(-1, *self.shape) for each in template)
        spread = template[0].var(axis=1)
        for warp, own in columns_of(self.warps):
            moves, count = (displacements[0][:, own], displacements[1][:, own]), self.lattice.shape
            mean, variance = warp.moments((mean, variance), moves, count[warp.axis], spread)
        return self._flat(mean), self._flat(variance)

    def _flat(self, values: Floats) -> Floats:
        return values.reshape(len(values), -1).take(self.nodes, axis=1)


def columns_of(warps: tuple[Warp, ...]) -> list[tuple[Warp, slice]]:
    """Each warp, and its own among the displacements of all."""
    ends = np.cumsum([0, *(each.parameters for each in warps)]).tolist()
    return [(each, slice(ends[k], ends[k + 1])) for k, each in enumerate(warps)]


def warped(
    templates: Floats, warps: tuple[Warp, ...], displacements: Floats, shape: tuple[int, ...]
) -> Floats:
    """Templates (m or 1, ...) as seen on a lattice, (m, *shape)."""
    for warp, own in columns_of(warps):
        templates = warp.sample(templates, warp.places(displacements[:, own], shape[warp.axis]))
    return templates


def resample(values: Floats, places: Floats, axis: int, stencil: int = CUBIC) -> Floats:
    """Interpolate lattices (m or 1, ...) at places (m or 1, k) in [0, 1] along an axis.

    Past either end the value at that end holds.
    """
    lines = np.moveaxis(values, axis + 1, 1)
    count = lines.shape[1]
    at = np.clip(places, 0, 1) * (count - 1)
    first = np.clip(at.astype(np.intp) - (stencil // 2 - 1), 0, count - stencil)
    t = along(at - first, 0, lines.ndim - 1)
    first = first + count * np.arange(len(lines))[:, None]
    rows = lines.reshape(-1, *lines.shape[2:])
    found: Floats = polynomial([rows.take(first + k, axis=0) for k in range(stencil)], t)
    return np.moveaxis(found, 1, axis + 1)


def polynomial(samples: list[Any], t: Any) -> Any:
    """Through samples at 0, 1, 2..., by Newton's form, which leaves a constant exactly as it is.

    They may be arrays, or anything else that has arithmetic.
    """
    differences = [samples[0]]
    while samples := [b - a for a, b in pairwise(samples)]:
        differences.append(samples[0])
    found = differences.pop()
    for k in range(len(differences) - 1, 0, -1):
        found = differences[k] + (t - k) / (k + 1) * found
    return differences[0] + t * found


def along(values: Floats, axis: int, axes: int) -> Floats:
    """Values (m, k), shaped to run along one axis of m lattices."""
    return np.expand_dims(values, tuple(each + 1 for each in range(axes) if each != axis))
