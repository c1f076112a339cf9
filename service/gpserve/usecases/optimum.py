"""The best design by a fit."""

from gpserve.schemas.optimum import NewOptimum
from gpserve.tasks import File
from gpserve.tasks.optimum import find
from gpserve.usecases.context import Analysis, FitContext


async def optimum(context: FitContext, asked: NewOptimum) -> File:
    definition = context.surrogate.definition
    asked.check(definition)
    for each in asked.outputs:
        context.outputs(each)  # refuses one that could not be fitted
    rows = asked.count if len(asked.objectives) > 1 else 1
    values = 4 * rows * sum(each.width for each in definition.outputs)
    context.limits.enforce("max_answer_values", values, "values in the answer", "Lower the count")
    analysis = Analysis(
        find,
        asked,
        ("seen",),
        reads_fields=any(each in definition.field_names for each in asked.outputs),
        queue=context.queue_for_refits,
        is_recalled=True,
    )
    return await context.file(analysis)
