"""What the user may decide about a fit. Whatever is left at its default is chosen from the data."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Literal

from gpserve_engine.data.input_types import InputType
from gpserve_engine.errors import EngineError
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import Trend
from gpserve_engine.gp.transforms import TransformName

EXACT_ROWS = 4_000  # above this the approximation is as accurate, and several times as quick
MOST_EXACT_ROWS = 10_000  # the factor of so many takes 800 MB


@dataclass(frozen=True)
class FitOptions:
    """Options for one output. Numbers are in the user's units, or in natural logs under a log."""

    kernel: str = "auto"
    trend: Literal["auto"] | Trend = "auto"
    output_transform: Literal["auto"] | TransformName = "auto"
    input_transform: Literal["auto"] | TransformName | tuple[TransformName, ...] = "auto"
    noise: Literal["auto", "none", "fit", "varying"] | float = "auto"
    variance: float | None = None
    length_scales: tuple[float, ...] | None = None
    initial_length_scales: tuple[float, ...] | None = None
    length_scale_bounds: tuple[float, float] | None = None
    nugget: float | None = None
    calibrate: bool = True
    restarts: int = 2
    seed: int = 0
    outliers: Literal["auto", "keep"] = "auto"
    approximation: Literal["auto", "none"] = "auto"

    @property
    def is_textbook(self) -> bool:
        """One process with the kernel that was asked for, and nothing added."""
        return self.kernel != "auto" and not self.calibrate

    @property
    def has_scales(self) -> bool:
        """Whether anything is said of the length scales, which is then in the inputs' own units."""
        return any((self.length_scales, self.initial_length_scales, self.length_scale_bounds))

    @property
    def screens(self) -> bool:
        return self.outliers == "auto" and not self.is_textbook

    @property
    def chooses_form(self) -> bool:
        """Whether the fit may take the output apart, which would not honour most options."""
        plain = replace(self, restarts=2, seed=0, outliers="auto", approximation="auto")
        return plain in (FitOptions(), FitOptions(noise="none"))

    def approximates(self, rows: int) -> bool:
        """A user who names the process gets just that process, for as long as it can be had."""
        is_named = self.kernel != "auto" or not self.calibrate
        return self.approximation == "auto" and rows > (MOST_EXACT_ROWS if is_named else EXACT_ROWS)

    def input_transforms(self, types: tuple[InputType, ...]) -> tuple[TransformName, ...]:
        """What was chosen for each input. One choice for all leaves out levels and angles."""
        if isinstance(chosen := self.input_transform, tuple):
            return chosen
        return tuple(chosen if chosen != "auto" and each.is_ordered else "none" for each in types)

    def __post_init__(self) -> None:
        if self.kernel != "auto" and self.kernel not in KERNELS:
            raise EngineError(f"kernel {self.kernel!r} is unknown: use auto, {', '.join(KERNELS)}.")
        self._check_signs()
        self._check_length_scales()

    def _check_signs(self) -> None:
        positive = {
            "variance": None if self.variance is None else (self.variance,),
            "length_scales": self.length_scales,
            "initial_length_scales": self.initial_length_scales,
            "length_scale_bounds": self.length_scale_bounds,
        }
        for name, values in positive.items():
            if not all(1e-200 <= value <= 1e200 for value in values or ()):
                raise EngineError(f"{name} must be positive, between 1e-200 and 1e200.")
        for name in ("noise", "nugget", "restarts", "seed"):
            value = getattr(self, name)
            if isinstance(value, int | float) and not (isfinite(value) and 0 <= value <= 1e150):
                raise EngineError(f"{name} must be between 0 and 1e150, not {value}.")

    def _check_length_scales(self) -> None:
        for name in ("initial_length_scales", "length_scale_bounds"):
            if self.length_scales is not None and getattr(self, name) is not None:
                raise EngineError(
                    f"length_scales fixes the length scales, so {name} contradicts it: "
                    "give only one of them."
                )
        if self.length_scale_bounds is None:
            return
        lower, upper = self.length_scale_bounds
        if lower >= upper:
            raise EngineError("length_scale_bounds must be [lower, upper], with lower below upper.")
        if not all(lower <= value <= upper for value in self.initial_length_scales or ()):
            raise EngineError("initial_length_scales must lie within length_scale_bounds.")
