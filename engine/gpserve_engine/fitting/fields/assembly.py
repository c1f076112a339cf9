"""From encoded runs to modes and scores, and from models of those to a field."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.fields import guides
from gpserve_engine.fitting.fields.forms import Encoded
from gpserve_engine.fitting.fields.modes import ROUND_OFF, Modes
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.band import Band
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field

LEADING = 3  # modes that have a rough kernel apart from the rest
FEWEST_VALUES = 16  # that can show whether a mode is white
WHITE = 0.4  # the correlation of neighbouring values in a mode, below which it is
NO_SKILL = 0.7  # the share of a score's variance that is left when runs are held out


class Group(NamedTuple):
    band: Band
    members: Indices  # (k,) its modes
    sizes: Floats  # (k,) what their scores were divided by


@dataclass(frozen=True)
class Kernels:
    """Guides that the scores of one fidelity could follow."""

    scores: FieldRuns
    guides: tuple[Emulator, ...] = ()
    squares: tuple[Floats, ...] = ()  # under each, the scores' mean squared held-out errors (k,)

    @classmethod
    def rough(cls, scores: FieldRuns, options: FitOptions) -> "Kernels":
        pools = (slice(0, LEADING), slice(LEADING, None))[: 1 + (scores.size > LEADING)]
        return cls.of(scores, [guides.sketched(scores.part(each), options) for each in pools])

    @classmethod
    def of(cls, scores: FieldRuns, guides: Iterable[Emulator]) -> "Kernels":
        return reduce(cls.including, guides, cls(scores))

    def including(self, guide: Emulator) -> "Kernels":
        squares = np.mean(guides.held_out_errors(guide, self.scores) ** 2, axis=0)
        return Kernels(self.scores, (*self.guides, guide), (*self.squares, squares))

    @property
    def least(self) -> Floats:
        return np.asarray(np.min(self.squares, axis=0))

    def groups(
        self, modes: Indices, finish: Callable[[Emulator], Emulator] = lambda guide: guide
    ) -> list[Group]:
        """Each of these modes joins the kernel that predicts it best."""
        chosen, groups = np.argmin(self.squares, axis=0)[modes], []
        for k in np.unique(chosen):
            own = self.scores.part(members := modes[chosen == k])
            sizes = guides.relative_sizes(self.guides[k], own)
            own = own.having(own.y / sizes, None if own.y_std is None else own.y_std / sizes)
            guide = finish(self.guides[k].condition(own.column(0)))
            groups.append(Group(Band(guide, own.y[:, 1:]), members, sizes))
        return groups

    def before_noise(self, modes: Modes) -> int:
        """How many modes come before those that are white along the field and follow no input."""
        shapes = modes.shapes * modes.emphasis
        if shapes.shape[1] < FEWEST_VALUES:
            return len(modes)
        is_white = np.vecdot(shapes[:, 1:], shapes[:, :-1]) < WHITE * np.vecdot(shapes, shapes)
        is_noise = is_white & (self.least > NO_SKILL * self.scores.y.var(axis=0))
        # Among many modes of noise, one will seem to be something else by chance.
        return int(np.argmin(np.cumsum([0, *np.where(is_noise, 1, -1)])))


@dataclass(frozen=True)
class Reduction:
    encoded: Encoded
    modes: Modes
    rough: Kernels  # at the fidelity that has the most runs
    is_noisy: bool  # what the modes leave out is noise

    @classmethod
    def of(cls, encoded: Encoded, options: FitOptions) -> "Reduction":
        every = Modes.none(encoded.centre, encoded.encoding.transform).extended(encoded.templates)
        rough = Kernels.rough(every.scores(encoded.templates.fullest), options)
        count = len(every) if options.noise == "none" else max(rough.before_noise(every), 1)
        if count == len(every):
            return cls(encoded, every, rough, is_noisy=False)
        modes = every.part(slice(count)).smoothed(encoded.templates)
        rough = Kernels.of(modes.scores(encoded.templates.fullest), rough.guides)
        return cls(encoded, modes, rough, is_noisy=True)

    @cached_property
    def scores(self) -> FieldRuns:
        return self.modes.scores(self.encoded.templates)

    def field(self, controls: list[Emulator], groups: list[Group]) -> Field:
        """With the std that the bands give it, and no calibration of its own."""
        modes, bands = self.modes, (*map(Band.alone, controls), *(each.band for each in groups))
        left_out = modes.left_out(self.encoded.templates, is_smoothed=self.is_noisy)
        return Field(
            runs=replace(self.scores.column(0), bounds=self.encoded.runs.bounds),
            encoding=self.encoded.encoding,
            bands=bands,
            band_weights=np.ones(len(bands)),
            centre=modes.centre,
            modes=np.vstack([modes.shapes[each.members] * each.sizes[:, None] for each in groups]),
            truncation=left_out * (not self.is_noisy) + self.encoded.lost() + ROUND_OFF**2,
            noise=left_out * self.is_noisy,
        )
