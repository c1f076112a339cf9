"""The statistics and the sensitivity of one output."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

from gpserve.schemas import statistics as schemas
from gpserve.schemas.base import Caveat
from gpserve.schemas.overrides import Overrides
from gpserve.schemas.statistics import (
    FieldSensitivity,
    OutputSensitivity,
    OutputStatistics,
    Pointwise,
    PointwiseIndices,
    Reliability,
    Summary,
)
from gpserve.schemas.surrogates import Input
from gpserve.tasks import Payload, Work, caveats, task
from gpserve.tasks.estimates import as_cell, as_estimate, as_lists
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve.tasks.outputs import scalar_view
from gpserve.tasks.reliability import reliability_of
from gpserve_engine.models.field import Field
from gpserve_engine.uq import sensitivity, statistics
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
    overrides: Overrides | None = None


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
    work = _overridden(work, asked.overrides)
    inputs = inputs_of(work.definition, work.rows["seen"].x)
    model = scalar_view(work, asked.output, asked.summary)
    threshold, probabilities = asked.threshold, asked.quantiles
    options = asked.model_dump(include={"include_noise", "seed"})
    found = statistics.describe(model, inputs, probabilities, **options)
    warnings, risk = list(caveats.about_runs(work, model, inputs)), Reliability()
    if threshold is not None:
        risk = reliability_of(work.definition, model, inputs, threshold, **options)
        warnings += caveats.about_threshold(model, threshold)
    quantiles = found.quantiles.estimate
    output = OutputStatistics(
        mean=as_estimate(found.mean),
        std=as_estimate(found.std),
        quantiles={str(p): as_estimate(quantiles.take(k)) for k, p in enumerate(probabilities)},
        density=None if found.density is None else _curve(found.density),
        warnings=warnings,
        **dict(risk),
    )
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


@task("statistics.pointwise")
def describe_points(work: Work, asked: StatisticsParameters) -> PointwiseStatistics:
    work = _overridden(work, asked.overrides)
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
    inputs = replace(inputs_of(work.definition, work.rows["seen"].x), mixtures=())
    model, names = work.fitted.model(asked.output), work.definition.input_names
    found = sensitivity.analyse(scalar_view(work, asked.output, "average"), inputs, seed=asked.seed)
    curves = zip(found.main_effects, work.definition.inputs, strict=True)
    effects = {each.name: _main_effect(curve, each) for curve, each in curves}

    def overall(indices: Mapping[str, Estimate], noise: float) -> OutputSensitivity:
        return OutputSensitivity(
            measure="shapley" if inputs.copula else "sobol",
            first_order=_by_input(names, indices.get("first_order")),
            total=_by_input(names, indices.get("total")),
            shapley=_by_input(names, indices.get("shapley")) if inputs.copula else None,
            main_effects=effects,
            warnings=[
                *caveats.about_runs(work, model, inputs),
                *caveats.about_indices(bool(indices), noise),
            ],
        )

    if isinstance(model, Field):
        shares = analyse_field(model, inputs, seed=asked.seed, progress=work.progress)
        pointwise = {
            kind: {name: _pointwise(each.take(j)) for j, name in enumerate(names)}
            for kind, each in shares.pointwise.items()
        }
        output: OutputSensitivity = FieldSensitivity(
            **dict(overall(shares.overall, shares.noise_share)),
            pointwise=PointwiseIndices(**pointwise),
        )
    else:
        output = overall(found.indices, found.noise_share)
    return Finding(output=output, warnings=assumptions(work.definition, inputs))


def _overridden(work: Work, overrides: Overrides | None) -> Work:
    return replace(work, definition=overrides.applied_to(work.definition)) if overrides else work


def _by_input(
    names: tuple[str, ...], indices: Estimate | None
) -> dict[str, schemas.Estimate | None]:
    return {name: as_estimate(indices.take(j)) if indices else None for j, name in enumerate(names)}


def _pointwise(estimate: Estimate) -> Pointwise:
    return Pointwise(**as_lists(estimate))


def _curve(curve: Curve) -> schemas.Curve:
    return schemas.Curve(at=curve.at.tolist(), **as_lists(curve.estimate))


def _main_effect(curve: Curve, declared: Input) -> schemas.Curve:
    at: list[Any] = [as_cell(each, declared) for each in curve.at.tolist()]
    return schemas.Curve(at=at, **as_lists(curve.estimate))
