"""What measurements say of the inputs that are unknown."""

import time

from gpserve.formats.tables.measurements import Statements, read_measurements
from gpserve.formats.tables.reader import Files
from gpserve.runtime.node import Node
from gpserve.schemas.inferences import NewInference, ReadMeasurements
from gpserve.tasks import File
from gpserve.tasks.inferences import infer_inputs
from gpserve.usecases import analyses, surrogates
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.fit_context import FitContext


async def infer(context: FitContext, asked: NewInference) -> File:
    node, name, definition = context.node, context.surrogate.name, context.surrogate.definition
    models = await node.compute(lambda: asked.check(definition))
    for each in models:
        context.outputs(each)  # refuses one that could not be fitted
    analysis = Analysis(
        infer_inputs, asked, ("seen",), models, reads_fields=False, queue=context.queue_for_refits
    )
    wait = max(context.deadline - time.monotonic(), 0)
    return await analyses.result(node, name, analysis, fit=context.fit.number, wait=wait)


def read(node: Node, name: str, files: Files, stated: Statements) -> ReadMeasurements:
    return read_measurements(files, surrogates.get_definition(node, name), stated, node.settings)
