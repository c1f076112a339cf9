"""The ways in which a field can be encoded, and the runs under one of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.lattice import Lattice
from gpserve_engine.fitting.fields.aligning import Warping, align
from gpserve_engine.fitting.fields.templates import templates_of
from gpserve_engine.gp.transforms import ShiftedLog, TransformName, make_transform
from gpserve_engine.models.alignment import Alignment
from gpserve_engine.models.encoding import Encoding

RESAMPLED_RUNS = 40


@dataclass(frozen=True)
class FieldForm:
    """The discrete choices of an encoding."""

    transform: TransformName = "none"
    warping: Warping | None = None
    has_amplitude: bool = False


@dataclass(frozen=True)
class Encoded:
    """Usable runs of every fidelity, taken apart."""

    runs: FieldRuns
    encoding: Encoding
    templates: FieldRuns
    controls: FieldRuns

    @classmethod
    def of(cls, runs: FieldRuns, lattice: Lattice, form: FieldForm) -> "Encoded":
        y, name = runs.stacked().y, form.transform
        extremes = np.array([y.min(), y.max()])
        unit = float(2 ** np.frexp(np.abs(extremes).max())[1].astype(float))
        name = ShiftedLog(name.origin / unit) if isinstance(name, ShiftedLog) else name
        transform = make_transform(name, extremes / unit, is_output=True)
        encoding, displacements = Encoding(unit, transform, None, form.has_amplitude), y[:, :0]
        if form.warping:
            alignment, displacements = align(transform.forward(y / unit), lattice, form.warping)
            encoding = replace(encoding, alignment=alignment)
        return cls.under(runs, encoding, displacements, np.ones(len(y), dtype=bool))

    @classmethod
    def under(
        cls, runs: FieldRuns, encoding: Encoding, displacements: Floats, donors: Flags
    ) -> "Encoded":
        """`displacements` and `donors`, which fill the templates' ends, are of the stacked runs."""
        stacked, transform, noise = runs.stacked(), encoding.transform, None
        seen = transform.forward(stacked.y / encoding.unit)
        templates = _unwarped(seen, encoding.alignment, displacements, donors)
        if stacked.y_std is not None:
            slopes = transform.slope(stacked.y / encoding.unit) / encoding.unit
            noise = _unwarped(stacked.known_noise * slopes, encoding.alignment, displacements, None)
        controls = displacements
        if encoding.has_amplitude:
            amplitudes = np.sqrt(np.vecdot(templates, templates) / templates.shape[1])[:, None]
            controls, divisors = np.hstack([controls, amplitudes]), np.maximum(amplitudes, 1e-30)
            templates, noise = templates / divisors, None if noise is None else noise / divisors
        return cls(runs, encoding, runs.having(templates, noise), runs.having(controls))

    def lost(self) -> Floats | float:
        """The variance (width,) of what is lost in resampling a run, there and back."""
        if (alignment := self.encoding.alignment) is None:
            return 0.0
        encoding, rows = self.encoding, slice(0, None, 1 + len(self.runs) // RESAMPLED_RUNS)
        controls, templates = self.controls.y[rows], self.templates.y[rows]
        both = np.array([self.runs.y[rows], encoding.values(templates, controls)])
        given, again = encoding.transform.forward(both / encoding.unit)
        errors = _unwarped(given - again, alignment, controls, None)
        errors /= np.maximum(controls[:, -1:], 1e-30) if encoding.has_amplitude else 1
        return np.asarray(np.mean(errors**2, axis=0))

    @cached_property
    def centre(self) -> Floats:
        """The mean template; exactly their value where all agree."""
        y = self.templates.y
        return np.asarray(y[0] + (y - y[0]).mean(axis=0))


def _unwarped(
    values: Floats, alignment: Alignment | None, displacements: Floats, donors: Flags | None
) -> Floats:
    """`templates_of`, from and to flat values."""
    if alignment is None:
        return values
    values = values.take(alignment.lattice.order, axis=1).reshape(-1, *alignment.lattice.shape)
    found = templates_of(values, alignment.warps, displacements, alignment.shape, donors)
    return found.reshape(len(values), -1)
