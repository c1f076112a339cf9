"""The inputs' distributions, as the engine takes them."""

import numpy as np

from gpserve.errors import ConflictError
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input
from gpserve_engine.data.distributions import FAMILIES, Inputs, Marginal, checked, uniform
from gpserve_engine.data.mixtures import Mixture, find_mixtures


def inputs_of(definition: Definition, x: Matrix) -> Inputs:
    """An input with no declared distribution is uniform over its range in x (n, inputs).

    If such inputs are a mixture in x, they keep to it.
    """
    if not len(x) and (names := _undeclared(definition)):
        raise ConflictError(
            f"There is neither a distribution nor any training run for {quoted(names)}. "
            "Declare their distributions."
        )
    marginals = [_marginal(each, x[:, j]) for j, each in enumerate(definition.inputs)]
    return Inputs(marginals, _mixtures(definition, x))


def _mixtures(definition: Definition, x: Matrix) -> list[Mixture]:
    declared = np.array([each.distribution is not None for each in definition.inputs])
    return [each for each in find_mixtures(x) if not declared[each.columns].any()]


def _marginal(declared: Input, values: Matrix) -> Marginal:
    if declared.distribution is None:
        return checked(uniform(float(values.min()), float(values.max())), declared.name)
    parameters = declared.distribution.model_dump(exclude={"type"})
    return checked(FAMILIES[declared.distribution.type](**parameters), declared.name)


def assumptions(definition: Definition, inputs: Inputs) -> list[Caveat]:
    """What every answer that rests on `inputs_of` has to say."""
    if not (names := _undeclared(definition)):
        return []
    message = (
        f"No distribution is declared for {quoted(names)}. "
        "Such an input is taken as uniform over the range of its data."
    )
    found = [Caveat(code="assumed_uniform", message=message)]
    for each in inputs.mixtures:
        names = [definition.input_names[j] for j in each.columns]
        message = f"{quoted(names)} sum to {each.total:.4g} in every run, and are kept to that."
        found.append(Caveat(code="mixture", message=message))
    return found


def _undeclared(definition: Definition) -> list[str]:
    return [each.name for each in definition.inputs if each.distribution is None]
