"""The inputs' distributions, as the engine takes them."""

from collections.abc import Collection, Sequence

import numpy as np

from gpserve.errors import ConflictError, InvalidError
from gpserve.fitted import declared_marginal, input_types
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input
from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import Marginal, around, checked, discrete, rounded, uniform
from gpserve_engine.data.mixtures import Mixture, find_mixtures


def inputs_of(definition: Definition, x: Matrix) -> Inputs:
    """An input with no declared distribution is uniform over its range in x (n, inputs).

    If such inputs are a mixture in x, they keep to it. Levels are equally likely.
    """
    names = [each.name for each in _undeclared(definition) if not each.period]
    if not len(x) and names:
        raise ConflictError(
            f"There is neither a distribution nor any training run for {quoted(names)}. "
            "Declare their distributions."
        )
    marginals = [_marginal(each, x[:, j]) for j, each in enumerate(definition.inputs)]
    copula = _copula(definition, _fixed(marginals))
    return Inputs(marginals, _mixtures(definition, x), types=input_types(definition), copula=copula)


def _fixed(marginals: Sequence[Marginal]) -> list[int]:
    return [j for j, each in enumerate(marginals) if not np.ptp(each.span)]


def _copula(definition: Definition, fixed: Collection[int] = ()) -> Copula | None:
    """None if the inputs are independent, once those in the `fixed` columns are left out."""
    column = {name: j for j, name in enumerate(definition.input_names) if j not in fixed}
    pairs = [
        (column[each.inputs[0]], column[each.inputs[1]], each.spearman)
        for each in definition.correlations or ()
        if each.spearman and column.keys() >= {*each.inputs}
    ]
    return Copula.of(len(definition.inputs), pairs) if pairs else None


def check_correlations(definition: Definition) -> None:
    if not (copula := _copula(definition)) or not len(columns := copula.conflict()):
        return
    remedy = "Weaken them. A pair that is not listed counts as 0, so list it if it is not."
    if len(columns) == 2:
        remedy = "Give a value between -1 and 1: inputs that always move together are one input."
    raise InvalidError(
        f"The correlations of {quoted([definition.input_names[j] for j in columns])} cannot hold: "
        f"their matrix is not positive definite. {remedy}"
    )


def _paired(definition: Definition) -> set[str]:
    return {name for each in definition.correlations or () if each.spearman for name in each.inputs}


def _mixtures(definition: Definition, x: Matrix) -> list[Mixture]:
    paired = _paired(definition)
    declared = [
        bool(each.distribution) or each.type != "continuous" or each.name in paired
        for each in definition.inputs
    ]
    return [each for each in find_mixtures(x) if not np.any(np.take(declared, each.columns))]


def _marginal(declared: Input, values: Matrix) -> Marginal:
    given = declared_marginal(declared)
    if declared.levels:
        return given or discrete(range(len(declared.levels)))
    if given:
        marginal = given
    elif declared.period:
        marginal = around(declared.period, values)
    else:
        marginal = uniform(float(values.min()), float(values.max()))
    marginal = checked(marginal, declared.name)
    return rounded(marginal, declared.name) if declared.type == "integer" else marginal


def assumptions(definition: Definition, inputs: Inputs) -> list[Caveat]:
    """What every answer that rests on `inputs_of` has to say."""
    found = []
    if names := [each.name for each in _undeclared(definition)]:
        message = (
            f"No distribution is declared for {quoted(names)}. "
            "Such an input is taken as uniform over the range of its data."
        )
        found.append(Caveat(code="assumed_uniform", message=message))
    if names := [definition.input_names[j] for j in _coarsely_correlated(inputs)]:
        message = (
            f"There are few values of {quoted(names)}. A correlation or a Shapley effect of such "
            "an input is that of a continuous one that is rounded to them; its own is weaker."
        )
        found.append(Caveat(code="few_ranks", message=message))
    fixed = [definition.input_names[j] for j in _fixed(inputs.marginals)]
    if names := sorted(_paired(definition).intersection(fixed)):
        message = (
            f"There is one value of {quoted(names)}. The correlations of such an input are left "
            "out: the others keep their whole distributions, and do not follow that value."
        )
        found.append(Caveat(code="correlated_constant", message=message))
    for each in inputs.mixtures:
        names = [definition.input_names[j] for j in each.columns]
        message = f"{quoted(names)} sum to {each.total:.4g} in every run, and are kept to that."
        found.append(Caveat(code="mixture", message=message))
    return found


def _coarsely_correlated(inputs: Inputs) -> list[int]:
    """Ties weaken a rank correlation notably if one value has a fifth of the probability."""
    if inputs.copula is None:
        return []
    x = inputs.from_scores(sobol_scores(64, len(inputs), np.random.default_rng(0)))
    columns = np.flatnonzero(inputs.copula.is_correlated).tolist()
    return [j for j in columns if np.unique(x[:, j], return_counts=True)[1].max() > len(x) / 5]


def _undeclared(definition: Definition) -> list[Input]:
    return [each for each in definition.inputs if not (each.distribution or each.levels)]
