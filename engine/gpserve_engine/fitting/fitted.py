"""A whole model, and what it makes of each of its runs when that is held out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.models.bounded import bounded_by
from gpserve_engine.models.emulator import Emulator

CLEAR_GAIN = 1.3  # the factor by which the mean error must fall


@dataclass(frozen=True)
class Fitted:
    model: Emulator  # its runs hold any bounds, which are not yet applied to it
    corrected_error: float = 0.0  # the search's own estimate, which allows for the hyperparameters

    @cached_property
    def held_out(self) -> tuple[Floats, Floats]:
        """The errors (n,) and their stds."""
        runs, predicted = self.model.runs, bounded_by(self.model).leave_one_out()
        return runs.y - predicted.mean, np.maximum(predicted.std, 1e-14 * runs.spread)

    @property
    def error(self) -> float:
        """The root mean square."""
        return float(np.sqrt(np.mean(self.held_out[0] ** 2)))

    @property
    def expected_error(self) -> float:
        """On new runs."""
        return self.corrected_error or self.error

    @property
    def mean_error(self) -> float:
        return float(np.abs(self.held_out[0]).mean())

    @cached_property
    def noise_share(self) -> float:
        """Of a typical run's held-out variance."""
        model, runs = self.model, self.model.runs
        noise = np.hypot(model.noise_std(runs.x, runs.y), model.unmodelled_noise(runs))
        return float(np.median(np.minimum(noise / self.held_out[1], 1) ** 2))

    @property
    def is_honest(self) -> bool:
        errors, stds = self.held_out
        return bool(np.mean(np.abs(errors) > 5 * stds) < 0.05 + 1 / len(errors))

    def is_clearly_better_than(self, other: "Fitted") -> bool:
        """The mean error decides, since the largest few are down to luck; but they count too."""
        mean_falls = CLEAR_GAIN * self.mean_error < other.mean_error
        return bool(self.is_honest and mean_falls and self.error < 1.15 * other.error)
