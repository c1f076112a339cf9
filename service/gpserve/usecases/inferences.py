"""What measurements say of the inputs that are unknown."""

from gpserve.schemas.inferences import NewInference
from gpserve.tasks import File
from gpserve.tasks.inferences import infer_inputs
from gpserve.usecases.context import Analysis, FitContext


async def infer(context: FitContext, asked: NewInference) -> File:
    definition = context.surrogate.definition
    models = await context.compute(lambda: asked.check(definition))
    for each in models:
        context.outputs(each)  # refuses one that could not be fitted
    analysis = Analysis(
        infer_inputs,
        asked,
        ("seen",),
        models,
        reads_fields=False,
        queue=context.queue_for_refits,
        is_recalled=True,
    )
    return await context.file(analysis)
