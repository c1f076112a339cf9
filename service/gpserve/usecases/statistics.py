"""What the outputs do, and which inputs matter.

Each output is an analysis of its own, which is kept. So many outputs share the workers, each has
the whole time limit, and a figure finds its numbers ready.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, get_args

from gpserve.schemas.statistics import (
    FieldStatistics,
    OutputSensitivity,
    OutputStatistics,
    Pointwise,
    Reliability,
    Sensitivity,
    Statistics,
    StatisticsRequest,
    Summary,
)
from gpserve.tasks.inputs import check_correlations
from gpserve.tasks.statistics import (
    PointwiseStatistics,
    SensitivityParameters,
    StatisticsParameters,
    analyse_output,
    describe_output,
    describe_points,
)
from gpserve.usecases.context import Analysis, FitContext
from gpserve_engine.uq.statistics import PROBABILITIES

_SUMMARIES: tuple[Summary, ...] = get_args(Summary)


async def statistics(context: FitContext, asked: StatisticsRequest) -> Statistics:
    names, threshold = context.outputs(asked.output), asked.threshold
    definition, given = context.surrogate.definition, asked.quantile or PROBABILITIES
    probabilities = [given] if isinstance(given, float) else sorted(set(given))
    fields = [name for name in names if name in definition.field_names]
    by_point = fields if asked.pointwise else []
    _admit(context, by_point, 2 + len(probabilities), "Ask for one output, or fewer quantiles")
    if overrides := asked.overrides:
        await context.compute(lambda: check_correlations(overrides.applied_to(definition)))
    ask = partial(
        StatisticsParameters,
        quantiles=probabilities,
        include_noise=asked.include_noise,
        seed=asked.seed,
        overrides=overrides,
    )
    # One list, so that the progress that is reported is that of them all.
    steps: list[Analysis[StatisticsParameters, Any]] = [
        Analysis(
            describe_output,
            ask(output=name, threshold=threshold, summary=summary),
            ("seen",),
            [name],
            queue=_queue(context, name),
        )
        for name in names
        for summary in (_SUMMARIES if name in fields else _SUMMARIES[:1])
    ]
    steps += [  # with no threshold, so that another one finds the costly part done
        Analysis(
            describe_points, ask(output=name, threshold=None), ("seen",), [name], reads_fields=False
        )
        for name in by_point
    ]
    found = await context.results(steps)
    points = dict(zip(by_point, found[len(steps) - len(by_point) :], strict=True))
    numbers, outputs = (each.output for each in found), {}
    for name in names:
        if name in fields:
            outputs[name] = _of_field(
                {each: next(numbers) for each in _SUMMARIES}, points.get(name)
            )
        else:
            outputs[name] = next(numbers)
    return Statistics(
        fit=context.fit.number,
        outputs=outputs,
        warnings=found[0].warnings,
        threshold=threshold,
        overrides=overrides,
    )


async def sensitivity(
    context: FitContext, output: str | None = None, seed: int = 0, pointwise: bool = True
) -> Sensitivity:
    names, estimates = context.outputs(output), 2 * len(context.surrogate.inputs)
    _admit(context, names, estimates, "Ask for one output")
    steps = [
        Analysis(
            analyse_output,
            SensitivityParameters(output=name, seed=seed),
            ("seen",),
            [name],
            queue=_queue(context, name),
        )
        for name in names
    ]
    found = await context.results(steps)
    outputs = {
        name: each.output if pointwise else OutputSensitivity(**dict(each.output))
        for name, each in zip(names, found, strict=True)
    }
    return Sensitivity(fit=context.fit.number, outputs=outputs, warnings=found[0].warnings)


def _of_field(
    overall: dict[Summary, OutputStatistics], points: PointwiseStatistics | None
) -> FieldStatistics:
    """A field takes its reliability, and the warnings on that, from its maximum."""
    empty, maximum = Pointwise(value=[], lower=[], upper=[]), overall["maximum"]
    points = points or PointwiseStatistics(mean=empty, std=empty, quantiles={}, warnings=[])
    warnings = {each.code: each for each in [*maximum.warnings, *points.warnings]}
    return FieldStatistics(
        mean=points.mean,
        std=points.std,
        quantiles=points.quantiles,
        overall=overall,
        warnings=list(warnings.values()),
        **{name: getattr(maximum, name) for name in Reliability.model_fields},
    )


def _admit(context: FitContext, names: Sequence[str], estimates: int, remedy: str) -> None:
    """Refuse an answer that would be too large, with so many estimates at each point of a field."""
    points = sum(context.surrogate.definition.output(name).size or 0 for name in names)
    context.limits.enforce("max_answer_values", 3 * estimates * points, "values", remedy)


def _queue(context: FitContext, name: str) -> Literal["analyses", "studies"]:
    """A summary of a field takes a fit."""
    is_field = context.surrogate.definition.output(name).is_field
    return context.queue_for_refits if is_field else "analyses"
