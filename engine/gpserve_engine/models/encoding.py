"""From a template, which is a sum of modes, to the field in the user's units."""

from dataclasses import dataclass

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.gp.transforms import Identity, Log, Transform
from gpserve_engine.models.alignment import Alignment, Moments

SECANT = 2.0  # stds to either side, between which a log is taken as straight


@dataclass(frozen=True)
class Encoding:
    """field = unit * transform.inverse(alignment(amplitude * template)).

    Its controls are what this takes for each run: any displacements, then any amplitude.
    """

    unit: float = 1.0  # a power of two near the largest value, so that nothing overflows
    transform: Transform = Identity()  # noqa: RUF009 (it is frozen)
    alignment: Alignment | None = None
    has_amplitude: bool = False

    @property
    def displacements(self) -> int:
        return self.alignment.parameters if self.alignment else 0

    @property
    def controls(self) -> int:
        return self.displacements + self.has_amplitude

    def values(self, templates: Floats, controls: Floats) -> Floats:
        """The fields (m, size), from templates (m, width) and controls (m, controls)."""
        if self.has_amplitude:
            templates = templates * controls[:, -1:]
        if self.alignment:
            templates = self.alignment.values(templates, controls[:, : self.displacements])
        return self.unit * self.transform.inverse(templates)

    def summary(self, template: Moments, controls: Moments) -> tuple[Floats, Floats]:
        """The mean and the std of `values`, where all that goes in is independent and normal."""
        mean, variance = template
        if self.has_amplitude:
            amplitude, its_variance = (each[:, -1:] for each in controls)
            variance = variance * (amplitude**2 + its_variance) + its_variance * mean**2
            mean = mean * amplitude
        if self.alignment:
            moves = controls[0][:, : self.displacements], controls[1][:, : self.displacements]
            mean, variance = self.alignment.moments((mean, variance), moves)
        std = np.sqrt(variance)
        if isinstance(log := self.transform, Log):
            # The median stands for the mean, which a doubtful small value could make enormous.
            high, low = (log.inverse(mean + each * std) for each in (SECANT, -SECANT))
            mean, std = log.inverse(mean), (high - low) / (2 * SECANT)
        return self.unit * mean, self.unit * std
