"""All that an analysis or the service may ask of a fitted model, whatever its kind.

Points x are (m, d), and everything is in the user's units unless it is called latent.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.transforms import Identity, Transform
from gpserve_engine.models.support import Support

DRAWS = 192  # functions in an ensemble


@dataclass(frozen=True)
class Prediction:
    """Each (m,). The interval is central, and lopsided about the mean under a transform."""

    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def normal(cls, mean: Floats, std: Floats, width: float) -> "Prediction":
        return cls(mean, std, mean - width * std, mean + width * std)

    def widened(self, std: Floats, width: float) -> "Prediction":
        """With an independent error added, where the interval is `width` stds to either side."""
        below, above = self.mean - self.lower, self.upper - self.mean
        lower = self.lower - (np.hypot(below, width * std) - np.abs(below))
        upper = self.upper + (np.hypot(above, width * std) - np.abs(above))
        return Prediction(self.mean, np.hypot(self.std, std), lower, upper)


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class Ensemble(Protocol):
    """DRAWS functions that the simulator could be, which are cheap to evaluate anywhere."""

    def __call__(self, x: Floats, noise: Floats | None = None) -> Floats:
        """Their values (DRAWS, m), plus the fitted noise if given its normal scores (m,)."""


class Belief(Protocol):
    """A Gaussian belief about a latent function, which rises with the output.

    The latent function has a prior variance of 1. A model holds one belief or several.
    """

    @property
    def weight(self) -> float:
        """Its share among the model's beliefs."""

    @property
    def run_noise(self) -> float:
        """The variance with which a new run would show the latent function."""

    def mean(self, x: Floats) -> Floats: ...

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance, each (m,)."""

    def covariance(self, x: Floats) -> Floats: ...

    def after(self, x: Floats) -> "Belief":
        """The belief once runs are made at x. What they remove of the variance is known now."""

    def output(self, latent: Floats) -> Floats: ...

    def output_slope(self, y: Floats) -> Floats:
        """The derivative of `output`, where its value is y."""


@dataclass(frozen=True, kw_only=True)
class Emulator(ABC):
    """The fitted model of one output."""

    runs: Runs  # those that it is conditioned on
    failed_runs: int = 0
    screens: bool = False  # whether runs are checked against each other, later ones too
    set_aside: tuple[int, ...] = ()  # the ids of runs that the others contradict
    tail_weight: float = 0.0  # 1 / the degrees of freedom of its errors; 0 if they are normal
    warnings: tuple[Notice, ...] = ()
    explanation: tuple[str, ...] = ()  # what was chosen and why, a sentence each

    # Predictions

    def predict(self, x: Floats, level: float = 0.95, include_noise: bool = True) -> Prediction:
        """The distribution of a new evaluation at each point."""
        return self.summarise(x, interval_width(level, self.tail_weight), include_noise)

    @abstractmethod
    def summarise(self, x: Floats, width: float, include_noise: bool) -> Prediction:
        """`predict`, with an interval that is `width` latent stds to either side."""

    @abstractmethod
    def mean(self, x: Floats) -> Floats:
        """`predict`'s mean (m,), at less cost."""

    @abstractmethod
    def gradient(self, x: Floats) -> Floats:
        """The gradient (m, d) of `mean`."""

    @abstractmethod
    def std_gradient(self, x: Floats) -> Floats:
        """The gradient (m, d) of `predict`'s std."""

    @abstractmethod
    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        """The covariance (m, m) of new evaluations; on its diagonal is `predict`'s variance."""

    @abstractmethod
    def noise_std(self, x: Floats, y: Floats) -> Floats:
        """The std (m,) of the fitted noise, where the output is y (m,)."""

    @property
    def warp(self) -> Transform:
        """A rising map of the output, under which its errors are about normal."""
        return Identity()

    def unmodelled_noise(self, runs: Runs) -> Floats:
        """The part (n,) of these runs' `y_std` that a prediction does not hold."""
        return runs.known_noise

    # Joint draws

    @abstractmethod
    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        """Exact draws (count, m) of the output without its noise. They cost m^3."""

    @abstractmethod
    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        """The same, as if no run had been made."""

    @abstractmethod
    def ensemble(self, x: Floats, random: np.random.Generator) -> Ensemble:
        """Approximate draws for any number of points, which are most faithful around x."""

    # Other runs

    @abstractmethod
    def condition(self, runs: Runs) -> Self:
        """Keep all that was fitted, and take these usable runs in place of its own."""

    @abstractmethod
    def held_out(self, runs: Runs, width: float, groups: Indices | None = None) -> Prediction:
        """`summarise` at the runs, each as if the model had no run of its group.

        `groups` (n,) are labels, and by default those of the runs.
        """

    def leave_one_out(self, level: float = 0.95) -> Prediction:
        """Predict each of `runs` from the others, known noise included, without refitting.

        What was fitted has seen every run, so this can flatter.
        """
        width = interval_width(level, self.tail_weight)
        return self.held_out(self.runs, width).widened(self.unmodelled_noise(self.runs), width)

    @property
    def unseen(self) -> Runs | None:
        """Some runs to judge it by, if it has too many to leave out each."""
        return None

    @abstractmethod
    def beliefs(self) -> list[Belief]:
        """What acquisitions work on; the heaviest comes first."""

    # Where it holds

    @property
    @abstractmethod
    def support(self) -> Support: ...

    def extrapolated(self, x: Floats) -> Flags:
        """Whether each point lies where the runs cannot vouch for the model."""
        return self.support.extrapolated(x)

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """Values that the output cannot pass; infinite where there are none."""

    @property
    def unbounded(self) -> "Emulator":
        """The function behind a bounded output, which shows how near it is to leaving a bound."""
        return self

    @property
    def without_blind_spots(self) -> "Emulator":
        """The model as it would be if the simulator held nothing that the runs cannot show."""
        return self

    @abstractmethod
    def scaled_inputs(self, x: Floats) -> Floats:
        """The points in coordinates (m, d) along all of which the output changes equally fast."""

    # What it costs

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that it holds once prepared."""

    @property
    @abstractmethod
    def operations_per_point(self) -> int:
        """The rough cost of one more point in `predict`, in floating-point operations."""

    @abstractmethod
    def path_operations(self, points: int) -> int:
        """The rough cost of `paths`."""

    def prepare(self) -> Self:
        """Rebuild now what the first prediction would otherwise wait for."""
        self.predict(self.runs.x[:1])
        return self

    # What it is made of

    @property
    def surface(self) -> "Emulator":
        """The model to whose runs `processes` were fitted, which may be a cheaper fidelity's."""
        return self

    @property
    def is_calibrated(self) -> bool:
        return self.processes[0].inflation is not None

    @property
    @abstractmethod
    def processes(self) -> tuple[Component, ...]:
        """Its Gaussian processes, heaviest first: for fitting, reports and figures alone."""


@lru_cache(maxsize=256)
def interval_width(level: float, tail_weight: float) -> float:
    """How many stds an interval reaches to either side.

    Calibration makes 1.96 stds hold 95%. Other levels take the shape of Student's t: without
    noise, most errors are far smaller than the std, and a few are far larger.
    """
    tail = (1 - level) / 2
    if not tail_weight:
        return float(-ndtri(tail))
    return float(ndtri(0.975) * stdtrit(1 / tail_weight, tail) / stdtrit(1 / tail_weight, 0.025))
