"""The statistics and the sensitivity of one output."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from gpserve.schemas import statistics as schemas
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import quoted
from gpserve.schemas.statistics import OutputSensitivity, OutputStatistics
from gpserve.tasks import Payload, Work, task
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve_engine.data.correlations import correlated_pairs
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.limits import design_limits, in_words
from gpserve_engine.uq import reliability, sensitivity, statistics
from gpserve_engine.uq.estimates import Curve, Estimate
from gpserve_engine.wording import listed

T = TypeVar("T")

_NOTABLE_NOISE = 0.01  # of the output's variance


class StatisticsParameters(Payload):
    output: str
    threshold: float | None
    quantiles: list[float]
    include_noise: bool
    seed: int


class SensitivityParameters(Payload):
    output: str
    seed: int


class Finding(Payload, Generic[T]):
    output: T
    warnings: list[Caveat]  # those that hold for all outputs


@task("statistics")
def describe_output(work: Work, asked: StatisticsParameters) -> Finding[OutputStatistics]:
    inputs, model = inputs_of(work.definition, work.rows["seen"].x), work.fitted.model(asked.output)
    threshold, probabilities = asked.threshold, asked.quantiles
    options = asked.model_dump(include={"include_noise", "seed"})
    found = statistics.describe(model, inputs, probabilities, **options)
    warnings, above, below = list(_caveats(work, model, inputs)), None, None
    if threshold is not None:
        chances = reliability.probabilities(model, inputs, threshold, **options)
        above, below = _estimate(chances.above), _estimate(chances.below)
        warnings += _threshold_caveats(model, threshold)
    quantiles = found.quantiles.estimate
    output = OutputStatistics(
        mean=_estimate(found.mean),
        std=_estimate(found.std),
        quantiles={str(p): _estimate(quantiles, k) for k, p in enumerate(probabilities)},
        density=None if found.density is None else _curve(found.density),
        probability_above=above,
        probability_below=below,
        warnings=warnings,
    )
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


@task("sensitivity")
def analyse_output(work: Work, asked: SensitivityParameters) -> Finding[OutputSensitivity]:
    inputs, model = inputs_of(work.definition, work.rows["seen"].x), work.fitted.model(asked.output)
    inputs = inputs.independent
    found = sensitivity.analyse(model, inputs, seed=asked.seed)
    names, warnings = work.definition.input_names, list(_caveats(work, model, inputs))
    if found.total is None:
        message = "The output does not vary, so it has no variance to share out."
        warnings.append(Caveat(code="constant_output", message=message))
    if found.noise_share > _NOTABLE_NOISE:
        message = (
            f"The fit takes {found.noise_share:.0%} of the variance for noise. The indices share "
            "out the rest, and their intervals allow for that part to be an input's after all."
        )
        warnings.append(Caveat(code="noisy_output", message=message))

    def by_input(indices: Estimate | None) -> dict[str, schemas.Estimate | None]:
        return {name: _estimate(indices, j) if indices else None for j, name in enumerate(names)}

    output = OutputSensitivity(
        first_order=by_input(found.first_order),
        total=by_input(found.total),
        main_effects=dict(zip(names, map(_curve, found.main_effects), strict=True)),
        warnings=warnings,
    )
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


def _caveats(work: Work, model: Emulator, inputs: Inputs) -> Iterator[Caveat]:
    support = model.support
    usual = 0.1 + 6 / len(model.runs)  # n random runs leave 2 / (n + 1) outside, on average
    columns = work.definition.input_names, inputs.marginals, support.lower, support.upper
    if beyond := [
        name
        for name, marginal, lower, upper in zip(*columns, strict=True)
        if marginal.probability_outside(lower, upper) > min(usual, 0.9)
    ]:
        message = (
            f"Much of the distribution of {quoted(beyond)} lies outside the range of the runs, "
            "so the answer rests on extrapolation. Add runs there."
        )
        yield Caveat(code="extrapolated", message=message)
    x = inputs.from_scores(sobol_scores(256, len(inputs), np.random.default_rng(0)))
    if limits := design_limits(model, x):
        message = f"The intervals are wide for what the runs cannot show. {in_words(limits)}"
        yield Caveat(code="limited_design", message=message)
    if pairs := correlated_pairs(model.runs.x, inputs.mixtures):
        names = work.definition.input_names
        shown = listed(f"{names[i]!r} with {names[j]!r} ({rho:.2f})" for i, j, rho in pairs)
        message = (
            f"The runs' inputs are correlated: {shown}. The answer takes them as independent, so "
            "if they are correlated in reality it can be far off, in the tails most of all. Then "
            "declare as inputs the independent variables from which they are made."
        )
        yield Caveat(code="correlated_runs", message=message)
    if model.set_aside:
        message = f"The answer leaves out rows that were set aside: {listed(model.set_aside)}."
        yield Caveat(code="set_aside", message=message)
    if model.failed_runs:
        message = (
            f"{model.failed_runs} of the runs failed. The answer takes the output to go on "
            "smoothly where they did, and does not count them as passing any threshold."
        )
        yield Caveat(code="failed_runs", message=message)


def _threshold_caveats(model: Emulator, threshold: float) -> Iterator[Caveat]:
    lower, upper = model.unbounded.bounds
    if not lower < threshold < upper:
        message = (
            "The fit was given a log of the output, which says that the output cannot reach 0 "
            'or this threshold. If it can, fit again with "auto".'
        )
        yield Caveat(code="ruled_out_by_transform", message=message)
    elif model.bounds[0] <= threshold < model.bounds[1] and not (
        model.runs.y.min() <= threshold <= model.runs.y.max()
    ):
        message = (
            "No run has passed the threshold, so its probability rests on extrapolation. "
            "Suggestions that refine this threshold find the runs that would settle it."
        )
        yield Caveat(code="threshold_not_reached", message=message)


def _estimate(estimate: Estimate, index: Any = ()) -> schemas.Estimate:
    return schemas.Estimate(**{part: values[index] for part, values in vars(estimate).items()})


def _curve(curve: Curve) -> schemas.Curve:
    parts = {part: values.tolist() for part, values in vars(curve.estimate).items()}
    return schemas.Curve(at=curve.at.tolist(), **parts)
