"""A fitted surrogate: one model for each output. It needs no server and no database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input
from gpserve_engine.data.input_types import InputType
from gpserve_engine.data.marginals import FAMILIES, Marginal, discrete
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.threads import in_threads

Model = Emulator | Field

_SHARE_POINTS, _SHARE_OPERATIONS, _MOST_SHARES = 256, 100_000_000, 8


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
                f"This fit has no output {output[:200]!r}. It has {quoted(self.output_names)}."
            )
        return self.models[output]

    def scalar(self, output: str | None, purpose: str) -> Emulator:
        """The model of an output that is one number. `purpose` is a noun, as "A covariance"."""
        if isinstance(model := self.model(output), Field):
            raise InvalidError(
                f"{purpose} of a field is not supported, and {output or self.output_names[0]!r} "
                "is a field. Choose an output that is one number."
            )
        return model

    def only(self, outputs: Sequence[str] | None) -> "FittedSurrogate":
        """With the models of these outputs, or with None of all."""
        if outputs is None:
            return self
        return replace(self, models={name: self.model(name) for name in outputs})

    @cached_property
    def width(self) -> int:
        """How many values it predicts at one point."""
        return sum(each.size if isinstance(each, Field) else 1 for each in self.models.values())

    def suits(self, definition: Definition) -> bool:
        """Whether it could be a fit of this surrogate, from before any levels were added too."""
        if self.input_names != definition.input_names:
            return False
        sizes = {each.name: each.size for each in definition.outputs}
        return all(
            sizes.get(name, 0) == (model.size if isinstance(model, Field) else None)
            and all(map(_has_grown_from, input_types(definition), model.runs.types))
            for name, model in self.models.items()
        )

    def require_levels(self, definition: Definition, x: Matrix | None = None) -> None:
        """Refuse points, or with None any, whose level was declared only after this fit."""
        for j in definition.discrete_columns:
            declared, known = definition.inputs[j], len(self.model().runs.types[j].levels)
            for index, level in enumerate((declared.levels or [])[known:], known):
                if x is None or index in x[:, j]:
                    raise InvalidError(
                        f"The level {level!r} of {declared.name!r} was added after this fit, "
                        "which knows nothing of it. Fit again, without from_fit."
                    )

    def predict(
        self,
        x: Matrix,
        *,
        level: float = 0.95,
        include_noise: bool = True,
        include: Collection[str] = (),
        mean_only: bool = False,
        threads: int | None = None,
    ) -> dict[str, dict[str, Matrix]]:
        """For each output, the quantities of an `OutputPrediction` at the points x (n, inputs)."""

        def quantities(name: str, x: Matrix) -> dict[str, Matrix]:
            model = self.models[name]
            if mean_only:
                arrays = {"mean": model.mean(x)}
            else:
                arrays = dict(vars(model.predict(x, level, include_noise)))
            if "gradient" in include:
                arrays["gradient"] = model.gradient(x)
            if "covariance" in include:
                scalar = self.scalar(name, "The covariance")
                arrays["covariance"] = scalar.covariance(x, include_noise)
            return arrays

        def at(x: Matrix) -> dict[str, dict[str, Matrix]]:
            return {name: quantities(name, x) for name in self.models}

        if len(x) <= _SHARE_POINTS or "covariance" in include or (shares := self._shares(x)) < 2:
            return at(x)
        parts = in_threads(at, np.array_split(x, shares), threads)
        return {
            name: {key: np.concatenate([part[name][key] for part in parts]) for key in arrays}
            for name, arrays in parts[0].items()
        }

    def _shares(self, x: Matrix) -> int:
        """How many parts are each worth a thread. Threads do not count, so results are the same."""
        worth = len(x) * self.operations_per_point / len(self.models) / _SHARE_OPERATIONS
        return min(int(worth), len(x) // _SHARE_POINTS, _MOST_SHARES)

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

    @cached_property
    def operations_per_point(self) -> float:
        return sum(model.operations_per_point for model in self.models.values())


def input_types(definition: Definition) -> tuple[InputType, ...]:
    return tuple(
        InputType(tuple(each.levels or ()), each.type == "integer", each.period)
        for each in definition.inputs
    )


def declared_marginal(declared: Input) -> Marginal | None:
    """An input's distribution, if it has one, with a level as its index."""
    given, levels = declared.distribution, declared.levels
    if levels and given and given.type == "discrete":
        return discrete([levels.index(str(each)) for each in given.values], given.weights)
    if levels and given and given.type == "constant":
        return discrete([levels.index(str(given.value))])
    return FAMILIES[given.type](**given.model_dump(exclude={"type"})) if given else None


def _has_grown_from(declared: InputType, fitted: InputType) -> bool:
    return replace(declared, levels=declared.levels[: len(fitted.levels) or 1]) == fitted
