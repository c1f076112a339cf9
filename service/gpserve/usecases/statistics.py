"""What the outputs do, and which inputs matter.

Each output is an analysis of its own, which is kept. So many outputs share the workers, each has
the whole time limit, and a figure finds its numbers ready.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from gpserve.schemas.statistics import (
    FieldStatistics,
    OutputStatistics,
    Sensitivity,
    Statistics,
    Summary,
)
from gpserve.tasks.statistics import (
    SensitivityParameters,
    StatisticsParameters,
    analyse_output,
    describe_output,
    describe_points,
)
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.fit_context import FitContext
from gpserve.usecases.validation import QUICK_ROWS
from gpserve_engine.uq.statistics import PROBABILITIES

_SUMMARIES: tuple[Summary, ...] = get_args(Summary)


async def statistics(
    context: FitContext,
    output: str | None = None,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    include_noise: bool = True,
    seed: int = 0,
) -> Statistics:
    names, probabilities = context.outputs(output), sorted(set(quantiles or PROBABILITIES))
    _admit(context, names, 2 + len(probabilities), "Ask for one output, or fewer quantiles")

    def steps(name: str) -> list[Analysis[StatisticsParameters, Any]]:
        asked = StatisticsParameters(
            output=name,
            threshold=threshold,
            quantiles=probabilities,
            include_noise=include_noise,
            seed=seed,
        )
        if not context.surrogate.definition.output(name).is_field:
            return [Analysis(describe_output, asked, ("seen",), [name])]
        # The costly part has no use for the threshold, so another one finds it done.
        of_points = asked.model_copy(update={"threshold": None})
        summaries = [asked.model_copy(update={"summary": each}) for each in _SUMMARIES]
        queue = _queue(context, name)
        return [
            Analysis(describe_points, of_points, ("seen",), [name], reads_fields=False),
            *(
                Analysis(describe_output, each, ("seen",), [name], queue=queue)
                for each in summaries
            ),
        ]

    planned = {name: steps(name) for name in names}
    found = await context.results([step for each in planned.values() for step in each])
    parts = (each.output for each in found)
    outputs = {name: _joined(*(next(parts) for _ in each)) for name, each in planned.items()}
    return Statistics(
        fit=context.fit.number, outputs=outputs, warnings=found[0].warnings, threshold=threshold
    )


async def sensitivity(context: FitContext, output: str | None = None, seed: int = 0) -> Sensitivity:
    names = context.outputs(output)
    _admit(context, names, 2 * len(context.surrogate.inputs), "Ask for one output")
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
    outputs = {name: each.output for name, each in zip(names, found, strict=True)}
    return Sensitivity(fit=context.fit.number, outputs=outputs, warnings=found[0].warnings)


def _joined(
    own: OutputStatistics | FieldStatistics, *summaries: OutputStatistics
) -> OutputStatistics | FieldStatistics:
    """A field takes its probabilities, and the warnings on those, from its maximum."""
    if not summaries:
        return own
    overall = dict(zip(_SUMMARIES, summaries, strict=True))
    maximum, said = overall["maximum"], {each.code for each in own.warnings}
    return own.model_copy(
        update={
            "overall": overall,
            "probability_above": maximum.probability_above,
            "probability_below": maximum.probability_below,
            "warnings": own.warnings + [each for each in maximum.warnings if each.code not in said],
        }
    )


def _admit(context: FitContext, names: Sequence[str], estimates: int, remedy: str) -> None:
    """Refuse an answer that would be too large, with so many estimates at each point of a field."""
    points = sum(context.surrogate.definition.output(name).size or 0 for name in names)
    context.node.settings.enforce("max_answer_values", 3 * estimates * points, "values", remedy)


def _queue(context: FitContext, name: str) -> Literal["analyses", "studies"]:
    """A summary of a field takes a fit."""
    is_field = context.surrogate.definition.output(name).is_field
    return "studies" if is_field and context.fit.rows > QUICK_ROWS else "analyses"
