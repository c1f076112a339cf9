"""Measurements, and what they say of the inputs that are unknown."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from gpserve.errors import InvalidError, TooLargeError
from gpserve.schemas.base import Answer, Caveat, Computed, Request, Seed, examples
from gpserve.schemas.points import Cell, unknown_level
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.statistics import Estimate, Pointwise
from gpserve.schemas.surrogates import Definition, Input, Output

MOST_MEASUREMENTS = 1_000
MOST_VALUES = 100_000
_LARGEST = 1e100

_BRIEF = Field(fail_fast=True)  # one error, however many items are wrong
_Values = Annotated[list[float | None], _BRIEF]
_Stds = Annotated[list[NonNegativeFloat | None], _BRIEF]
_StdsByOutput = Annotated[dict[str, NonNegativeFloat | _Stds | None], _BRIEF]


class Measurement(Request):
    """One experiment."""

    x: Annotated[dict[str, Cell], _BRIEF] | None = None
    """The inputs that are known. Every measurement gives the same ones."""
    y: Annotated[dict[str, float | _Values | None], _BRIEF]
    """By output. A field takes a list, with null where it was not measured."""
    y_std: _StdsByOutput | NonNegativeFloat | None = None
    """The std of each value's noise. One number serves a whole field, or all outputs. Where it is
    left out, the noise is estimated."""

    def values(self, output: Output, where: str) -> tuple[Matrix, Matrix]:
        """`y` and `y_std`, each (width,), with NaN for what is not given."""
        std = self.y_std.get(output.name) if isinstance(self.y_std, dict) else self.y_std
        given = self.y.get(output.name)
        for part, cell in (("y", given), ("y_std", std)):
            count = len(cell) if isinstance(cell, list) else None
            if count != output.size and (count is not None or (part == "y" and cell is not None)):
                wanted = (
                    f"a list of {output.size:,} values, with null where it was not measured"
                    if output.is_field
                    else "one number; give each repeat as a measurement of its own"
                )
                found = "one number" if count is None else f"a list of {count:,}"
                raise InvalidError(
                    f"{where}.{part} has {found} for {output.name!r}: give {wanted}."
                )
        y, y_std = (np.broadcast_to(np.array(each, float), output.width) for each in (given, std))
        if (np.abs([y, y_std]) > _LARGEST).any():
            raise InvalidError(f"{where} has a number beyond {_LARGEST:g} for {output.name!r}.")
        if len(set(np.isnan(y_std[~np.isnan(y)]))) > 1:
            raise InvalidError(
                f"{where} gives y_std for only some values of {output.name!r}. Give all, or none."
            )
        return y, y_std


Measurements = Annotated[
    list[Measurement], Field(min_length=1, max_length=MOST_MEASUREMENTS, fail_fast=True)
]


class NewInference(Request):
    model_config = examples(
        {"measurements": [{"y": {"tip_deflection": 11.2}, "y_std": {"tip_deflection": 0.1}}]}
    )

    measurements: Measurements
    discrepancy: bool | None = None
    """Whether the simulator may differ from reality. By default it may, if the data show it."""
    seed: Seed = 0

    def check(self, definition: Definition) -> list[str]:
        """Refuse what can be refused without a model. Gives the outputs that are measured."""
        self.settings(definition)
        return list(self.outputs(definition))

    def outputs(self, definition: Definition) -> dict[str, tuple[Matrix, Matrix]]:
        """`y` and `y_std` (measurements, width) of each output that has a measured value."""
        names = {name for each in self.measurements for name in each.y}
        outputs = sorted(map(definition.output, sorted(names)), key=definition.outputs.index)
        if (count := len(self.measurements) * sum(each.width for each in outputs)) > MOST_VALUES:
            raise TooLargeError(
                f"The measurements span {count:,} values, null or not, and an inference takes at "
                f"most {MOST_VALUES:,}. Average the repeats, or give fewer experiments."
            )
        for k, each in enumerate(self.measurements):
            for name in each.y_std if isinstance(each.y_std, dict) else ():
                if definition.output(name).name not in each.y:
                    raise InvalidError(f"measurements[{k}] has y_std for {name!r}, but no y.")
        found = {}
        for output in outputs:
            rows = [m.values(output, f"measurements[{k}]") for k, m in enumerate(self.measurements)]
            y, y_std = np.stack(rows, axis=1)
            if not np.isnan(y).all():
                found[output.name] = y, y_std
        if not found:
            raise InvalidError("The measurements hold no value: give an output's in `y`.")
        return found

    def settings(self, definition: Definition) -> Matrix:
        """The known inputs (measurements, inputs), with NaN for those to be inferred."""
        known = {name for each in self.measurements for name in each.x or ()}
        if strange := sorted(known - set(definition.input_names)):
            raise InvalidError(
                f"There is no input named {strange[0][:200]!r}. "
                f"The inputs are {quoted(definition.input_names)}."
            )
        if len(known) == len(definition.inputs):
            raise InvalidError("Every input is given in `x`. Leave out those to be inferred.")
        settings = np.full((len(self.measurements), len(definition.inputs)), np.nan)
        for k, each in enumerate(self.measurements):
            given, where = each.x or {}, f"measurements[{k}].x"
            if lacking := sorted(known - set(given)):
                raise InvalidError(
                    f"{where} lacks {quoted(lacking)}, which another measurement gives. "
                    "Give an input in all of them or, to infer it, in none."
                )
            for j, declared in enumerate(definition.inputs):
                if declared.name in given:
                    settings[k, j] = _setting(declared, given[declared.name], where)
        return settings


def _setting(declared: Input, cell: Cell, where: str) -> float:
    if declared.levels:
        if cell not in declared.levels:
            raise unknown_level(declared, cell, where)
        return declared.levels.index(str(cell))
    is_integer = declared.type == "integer"
    if isinstance(cell, str) or abs(cell) > _LARGEST or (is_integer and cell % 1):
        kind = "an integer" if is_integer else "a number"
        raise InvalidError(f"{where} must give {declared.name!r} as {kind}, within {_LARGEST:g}.")
    return float(cell)


class Level(Answer):
    """What is known of a categorical input. Its levels have no order, and so no interval."""

    value: str
    """The likeliest level."""
    lower: None = None
    upper: None = None
    probabilities: dict[str, float]


class Mode(Answer):
    probability: float
    parameters: dict[str, Estimate | Level]


class Convergence(Answer):
    converged: bool
    effective_samples: Computed
    """How many independent samples the sampler's are worth, for the worst input."""
    r_hat: Computed
    """Between the two halves of the chain. Above 1.01, it was still drifting."""
    evaluations: int
    """Of the likelihood."""


class Inference(Answer):
    """Each estimate is the posterior's median and its central 95%."""

    id: int
    """For the figure `posterior`, as `answer`."""
    fit: int
    parameters: dict[str, Estimate | Level]
    """The inputs that no measurement gives."""
    inputs: list[str]
    """The columns of the samples: those inputs, in declared order."""
    samples: list[list[Cell]]
    """Equally likely draws from the posterior."""
    prior_samples: list[list[Cell]]
    modes: list[Mode]
    """The posterior's separate regions, the likeliest first. Most have only one."""
    fitted: list[dict[str, Estimate | Pointwise]]
    """For each measurement, what the simulator gives, without the noise and the discrepancy."""
    noise: dict[str, Estimate]
    """The std of each output's noise, where `y_std` did not give it."""
    discrepancy: dict[str, Estimate]
    """The std of the simulator's own error in each output."""
    convergence: Convergence
    warnings: list[Caveat]


class ReadMeasurements(Answer):
    """What a table holds."""

    measurements: list[Measurement]
    ignored_columns: list[str]
    notes: list[str]
