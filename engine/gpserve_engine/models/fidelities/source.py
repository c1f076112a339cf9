"""The model of a cheaper level, as a dearer level draws on it."""

from dataclasses import dataclass, replace
from functools import cached_property, singledispatch

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import BlindSpot, Limit
from gpserve_engine.models.composite import Composite
from gpserve_engine.models.emulator import Emulator, Prediction
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.two_scale import TwoScale

RESOLUTION = 1e-6  # of a process's prior std


@dataclass(frozen=True)
class Source:
    model: Emulator
    level: int  # its place in the dear runs' `cheaper`
    ignored: Flags  # (d,) inputs that only dearer runs vary, since the cheap simulator lacks them

    def under(self, runs: Runs) -> "Source":
        """As these dearer runs see it."""
        support = self.model.support
        ignored = (support.lower == support.upper) & (runs.x != support.lower).any(axis=0)
        return self if (ignored == self.ignored).all() else replace(self, ignored=ignored)

    @cached_property
    def signal(self) -> Emulator:
        """Its noise is not passed on to a dear run."""
        return without_noise(self.model)

    def pinned(self, x: Floats) -> Floats:
        """The points at which to ask it about x (m, d)."""
        return np.where(self.ignored, self.model.runs.x[0], x)

    def at(self, x: Floats) -> Prediction:
        return self.signal.summarise(self.pinned(x), 0.0, include_noise=True)

    def held_out(self, x: Floats) -> Prediction:
        """`at`, as if no cheap run had been made at x either: a new point will have none."""
        found, rows = self.at(x), self.model.runs.find(self.pinned(x))
        if (rows < 0).all() or self.model.unseen:  # among very many runs, one changes nothing
            return found
        mean = np.where(rows < 0, found.mean, self._left_out.mean[rows])
        return Prediction.normal(mean, np.where(rows < 0, found.std, self._left_out.std[rows]), 0.0)

    @cached_property
    def resolution(self) -> Floats:
        """At each of its runs, a std (n,) some thousand times the round-off in its mean."""
        processes = [each.hyperparameters for each in self.model.processes]
        y = self.model.runs.y
        stds = [each.variance**0.5 / each.output_transform.slope(y) for each in processes]
        return np.asarray(RESOLUTION * np.max(stds, axis=0))

    @property
    def blind_spots(self) -> tuple[BlindSpot, ...]:
        return tuple(_Inherited(self, each) for each in self.model.support.blind_spots)

    @cached_property
    def _left_out(self) -> Prediction:
        return self.signal.held_out(self.model.runs, 0.0)


@dataclass(frozen=True)
class _Inherited(BlindSpot):
    """What the cheap runs cannot show, a few dear ones do not show either."""

    source: Source
    spot: BlindSpot

    def loadings(self, x: Floats) -> Floats:
        return self.spot.loadings(self._placed(x))

    def flags(self, x: Floats) -> Flags:
        return self.spot.flags(self._placed(x))

    def limits(self, runs: Runs) -> list[Limit]:
        return self.spot.limits(self.source.model.runs)

    @property
    def size(self) -> int:
        return self.spot.size

    def _placed(self, x: Floats) -> Floats:
        return self.source.model.support.wrapping(self.source.pinned(x))


@singledispatch
def without_noise(model: Emulator) -> Emulator:
    """The model, with no noise in a new run. It shares the factors of the original."""
    if isinstance(model, Blend):
        components = tuple(replace(each, noise_inflation=0.0) for each in model.components)
        return replace(model, components=components)
    if isinstance(model, TwoScale):
        return replace(model, noise_inflation=0.0)
    if isinstance(model, Heteroscedastic):
        return without_noise(model.parts[0])
    assert isinstance(model, Composite)
    return replace(model, parts=tuple(map(without_noise, model.parts)))
