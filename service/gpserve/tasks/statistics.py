"""The statistics and the sensitivity of one output."""

from typing import Any, Generic, TypeVar

from gpserve.schemas import statistics as schemas
from gpserve.schemas.base import Caveat
from gpserve.schemas.statistics import (
    FieldSensitivity,
    OutputSensitivity,
    OutputStatistics,
    Pointwise,
    PointwiseIndices,
    Summary,
)
from gpserve.schemas.surrogates import Input
from gpserve.tasks import Payload, Work, caveats, task
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve.tasks.outputs import scalar_view
from gpserve_engine.models.field import Field
from gpserve_engine.uq import reliability, sensitivity, statistics
from gpserve_engine.uq.estimates import Curve, Estimate
from gpserve_engine.uq.field_sensitivity import analyse_field
from gpserve_engine.uq.field_statistics import describe_field

T = TypeVar("T")


class StatisticsParameters(Payload):
    output: str
    threshold: float | None
    quantiles: list[float]
    include_noise: bool
    seed: int
    summary: Summary = "maximum"  # the number that stands for a field


class SensitivityParameters(Payload):
    output: str
    seed: int


class Finding(Payload, Generic[T]):
    output: T
    warnings: list[Caveat]  # those that hold for all outputs


class PointwiseStatistics(Payload):
    mean: Pointwise
    std: Pointwise
    quantiles: dict[str, Pointwise]
    warnings: list[Caveat]


@task("statistics")
def describe_output(work: Work, asked: StatisticsParameters) -> Finding[OutputStatistics]:
    inputs = inputs_of(work.definition, work.rows["seen"].x)
    model = scalar_view(work, asked.output, asked.summary)
    threshold, probabilities = asked.threshold, asked.quantiles
    options = asked.model_dump(include={"include_noise", "seed"})
    found = statistics.describe(model, inputs, probabilities, **options)
    warnings, above, below = list(caveats.about_runs(work, model, inputs)), None, None
    if threshold is not None:
        chances = reliability.probabilities(model, inputs, threshold, **options)
        above, below = _estimate(chances.above), _estimate(chances.below)
        warnings += caveats.about_threshold(model, threshold)
    quantiles = found.quantiles.estimate
    output = OutputStatistics(
        mean=_estimate(found.mean),
        std=_estimate(found.std),
        quantiles={str(p): _estimate(quantiles.take(k)) for k, p in enumerate(probabilities)},
        density=None if found.density is None else _curve(found.density),
        probability_above=above,
        probability_below=below,
        warnings=warnings,
    )
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


@task("statistics.pointwise")
def describe_points(work: Work, asked: StatisticsParameters) -> PointwiseStatistics:
    inputs, field = inputs_of(work.definition, work.rows["seen"].x), work.fitted.model(asked.output)
    assert isinstance(field, Field)
    options = asked.model_dump(include={"include_noise", "seed"})
    found = describe_field(field, inputs, asked.quantiles, **options, progress=work.progress)
    quantiles = zip(asked.quantiles, found.quantiles, strict=True)
    return PointwiseStatistics(
        mean=_pointwise(found.mean),
        std=_pointwise(found.std),
        quantiles={str(p): _pointwise(each) for p, each in quantiles},
        warnings=list(caveats.about_runs(work, field, inputs)),
    )


@task("sensitivity")
def analyse_output(
    work: Work, asked: SensitivityParameters
) -> Finding[FieldSensitivity | OutputSensitivity]:
    inputs = inputs_of(work.definition, work.rows["seen"].x).independent
    model, names = work.fitted.model(asked.output), work.definition.input_names
    found = sensitivity.analyse(scalar_view(work, asked.output, "average"), inputs, seed=asked.seed)
    curves = zip(found.main_effects, work.definition.inputs, strict=True)
    effects = {each.name: _main_effect(curve, each) for curve, each in curves}

    def overall(first: Estimate | None, total: Estimate | None, noise: float) -> OutputSensitivity:
        return OutputSensitivity(
            first_order=_by_input(names, first),
            total=_by_input(names, total),
            main_effects=effects,
            warnings=[
                *caveats.about_runs(work, model, inputs),
                *caveats.about_indices(total is not None, noise),
            ],
        )

    if isinstance(model, Field):
        shares = analyse_field(model, inputs, seed=asked.seed, progress=work.progress)
        first, total = (
            {name: _pointwise(each.take(j)) for j, name in enumerate(names)}
            for each in (shares.pointwise_first_order, shares.pointwise_total)
        )
        output: OutputSensitivity = FieldSensitivity(
            **dict(overall(shares.first_order, shares.total, shares.noise_share)),
            pointwise=PointwiseIndices(first_order=first, total=total),
        )
    else:
        output = overall(found.first_order, found.total, found.noise_share)
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


def _by_input(
    names: tuple[str, ...], indices: Estimate | None
) -> dict[str, schemas.Estimate | None]:
    return {name: _estimate(indices.take(j)) if indices else None for j, name in enumerate(names)}


def _estimate(estimate: Estimate) -> schemas.Estimate:
    return schemas.Estimate(**_as_lists(estimate))


def _pointwise(estimate: Estimate) -> Pointwise:
    return Pointwise(**_as_lists(estimate))


def _curve(curve: Curve) -> schemas.Curve:
    return schemas.Curve(at=curve.at.tolist(), **_as_lists(curve.estimate))


def _main_effect(curve: Curve, declared: Input) -> schemas.Curve:
    at = curve.at.tolist()
    if declared.type != "continuous":
        at = [declared.levels[round(each)] if declared.levels else round(each) for each in at]
    return schemas.Curve(at=at, **_as_lists(curve.estimate))


def _as_lists(estimate: Estimate) -> dict[str, Any]:
    return {part: values.tolist() for part, values in vars(estimate).items()}
