"""A fitted surrogate: one model for each output. It needs no server and no database."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas.rows import Matrix, quoted
from gpserve_engine.models.emulator import Emulator


@dataclass(frozen=True)
class FittedSurrogate:
    input_names: tuple[str, ...]
    models: Mapping[
        str, Emulator
    ]  # by output, in declared order, less any that could not be fitted

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.models)

    def model(self, output: str | None = None) -> Emulator:
        """The model of one output; by default, of the first."""
        if output is None:
            return next(iter(self.models.values()))
        if output not in self.models:
            raise InvalidError(
                f"This fit has no output {output[:200]!r}. It has {quoted(self.output_names)}."
            )
        return self.models[output]

    def predict(
        self,
        x: Matrix,
        *,
        level: float = 0.95,
        include_noise: bool = True,
        include: Collection[str] = (),
        mean_only: bool = False,
    ) -> dict[str, dict[str, Matrix]]:
        """For each output, the quantities of an `OutputPrediction` at the points x (n, inputs)."""

        def quantities(model: Emulator) -> dict[str, Matrix]:
            if mean_only:
                arrays = {"mean": model.mean(x)}
            else:
                arrays = dict(vars(model.predict(x, level, include_noise)))
            if "gradient" in include:
                arrays["gradient"] = model.gradient(x)
            if "covariance" in include:
                arrays["covariance"] = model.covariance(x, include_noise)
            return arrays

        return {name: quantities(model) for name, model in self.models.items()}

    def extrapolated(self, x: Matrix) -> NDArray[np.bool_]:
        """For each point, whether it lies outside the data of any output."""
        first, *others = self.models.values()
        outside = first.extrapolated(x)
        for model in others:
            outside = outside | model.extrapolated(x)
        return outside

    def prepare(self) -> None:
        """Rebuild the factors that a standard deviation needs. Slow on a large model."""
        for model in self.models.values():
            model.prepare()

    @property
    def nbytes(self) -> int:
        return sum(model.nbytes for model in self.models.values())

    @property
    def operations_per_point(self) -> float:
        return sum(model.operations_per_point for model in self.models.values())
