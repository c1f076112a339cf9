"""A fitted surrogate: one model for each output. It needs no server and no database."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas.rows import Matrix, listed
from gpserve_engine.models.blend import Model, Prediction


@dataclass(frozen=True)
class FittedSurrogate:
    input_names: tuple[str, ...]
    models: Mapping[str, Model]  # by output, in declared order, less any that could not be fitted

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.models)

    def model(self, output: str | None = None) -> Model:
        """The model of one output; by default, of the first."""
        if output is None:
            return next(iter(self.models.values()))
        if output not in self.models:
            raise InvalidError(
                f"This fit has no output {output[:200]!r}. It has {listed(self.output_names)}."
            )
        return self.models[output]

    def predict(
        self, x: Matrix, *, level: float = 0.95, include_noise: bool = True
    ) -> dict[str, Prediction]:
        """Each output's mean, standard deviation and interval at the points `x` (n, inputs)."""
        return {
            name: model.predict(x, level=level, include_noise=include_noise)
            for name, model in self.models.items()
        }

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
