"""An FMU's variables. All are Real, so that any signal connects to them with no conversion."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpserve.fitted import FittedSurrogate, declared_marginal
from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve_engine.data.input_types import InputType
from gpserve_engine.data.marginals import LARGEST_VALUE

_UNFIT_FOR_XML = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


class Variable(NamedTuple):
    name: str
    description: str
    real: dict[str, str | float | None]  # the attributes of its <Real>
    is_whole: bool = False
    levels: int = 0

    @property
    def rule(self) -> str:
        if self.levels:
            return f"'{self.name}' takes the index of a level, from 0 to {self.levels - 1}"
        return f"'{self.name}' takes a {'whole' if self.is_whole else 'finite'} number"


def one_line(text: str | None) -> str | None:
    return _UNFIT_FOR_XML.sub(" ", text) if text else None


def variables_of(
    definition: Definition, fitted: FittedSurrogate
) -> tuple[list[Variable], list[Variable]]:
    """The inputs; and the means, followed by the stds."""
    names, types = _Names(definition), fitted.model().runs.types
    seen = [each.runs for each in fitted.models.values()]
    x = np.unique(np.vstack([level.x for runs in seen for level in (*runs.cheaper, runs)]), axis=0)
    inputs = [
        _input(names.declared(each.name)[0], each, types[j], x[:, j])
        for j, each in enumerate(definition.inputs)
    ]
    names.given.add("time")  # the column that importers put beside the outputs
    outputs = [definition.output(name) for name in fitted.models]
    means, stds = list[Variable](), list[Variable]()
    for each, model in zip(outputs, fitted.models.values(), strict=True):
        lower, upper = (float(end) if np.isfinite(end) else None for end in model.bounds)
        unit = one_line(each.unit)
        of_mean = {"unit": unit, "min": lower, "max": upper}
        own, of_std = names.declared(each.name, each.size), names.new(f"{each.name}_std", each.size)
        for name, std_name, place in zip(own, of_std, _places(each), strict=True):
            means.append(Variable(name, place, of_mean))
            stds.append(
                Variable(std_name, f"Standard deviation of {name}", {"unit": unit, "min": 0})
            )
    return inputs, means + stds


def _input(name: str, declared: Input, kind: InputType, values: Matrix) -> Variable:
    """It starts at its median, and ranges over its runs and its distribution."""
    start = np.quantile(values, 0.5, method="lower")
    if marginal := declared_marginal(declared):
        likely = np.append(marginal.from_scores(np.zeros(1)), marginal.span)
        likely = likely.clip(-LARGEST_VALUE, LARGEST_VALUE)
        start, values = likely[0], np.append(values, likely)
    lower, upper = (0, len(kind.levels) - 1) if kind.levels else (values.min(), values.max())
    if kind.is_discrete:
        lower, upper = np.ceil(lower), np.floor(upper)
        start = np.clip(np.round(start), lower, upper)
    real: dict[str, str | float | None] = {"unit": one_line(declared.unit), "start": float(start)}
    if kind.period:
        description = f"Periodic, with a period of {kind.period:.12g}"
    else:
        real |= {"min": float(lower), "max": float(upper)}
        description = ", ".join(f"{k} = {one_line(level)}" for k, level in enumerate(kind.levels))
    return Variable(name, description, real, kind.is_discrete, len(kind.levels))


def _places(output: Output) -> Iterator[str]:
    axes = {one_line(axis): values for axis, values in (output.coordinates or {}).items()}
    for k in range(output.width):
        yield ", ".join(f"{axis} = {values[k]:.12g}" for axis, values in axes.items())


class _Names:
    """A declared name stays as it is if it can. Any other gets underscores until it is free."""

    def __init__(self, definition: Definition) -> None:
        self._reserved, self.given = set(definition.names), set[str]()

    def declared(self, name: str, size: int | None = None) -> list[str]:
        self._reserved.remove(name)
        return self.new(name, size)

    def new(self, name: str, size: int | None) -> list[str]:
        """One for each value of a field."""
        stem = str(one_line(name))
        while True:
            names = [f"{stem}[{k + 1}]" for k in range(size)] if size else [stem]
            if not any(each in self._reserved or each in self.given for each in (stem, *names)):
                self.given.update((stem, *names))
                return names
            stem += "_"
