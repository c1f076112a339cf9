"""Sample paths from a fit's posterior or prior, or from a prior that the caller describes."""

from functools import partial
from typing import Any

from anyio import to_thread

from gpserve.runtime.node import Node
from gpserve.schemas.points import read_points, write_points
from gpserve.schemas.samples import SampleRequest
from gpserve.tasks import File, Task
from gpserve.tasks.samples import Paths, draw_samples, draw_samples_as_npz, paths
from gpserve.usecases import analyses, surrogates
from gpserve.usecases.context import Analysis
from gpserve_engine.gp.sampling import path_operations

# A request within both takes up to about 50 ms, and is not worth a worker.
_QUICK_OPERATIONS = 5e8
_QUICK_VALUES = 200_000


async def draw(
    node: Node, name: str, request: SampleRequest, fit: int | None, wait: float, *, as_npz: bool
) -> Paths | File:
    """The paths, or their file as a worker has written it, which is too large to read again."""
    points = len(request.x)
    served = None if request.kernel else await node.catalog.served(name, fit)
    if served is None:
        definition = await to_thread.run_sync(surrogates.get_definition, node, name)
        number, fitted = None, None
        outputs = list(map(definition.output, request.outputs or definition.output_names))
        width = sum(each.width for each in outputs)
        operations = len(outputs) * path_operations(points, len(definition.inputs))
    else:
        definition, number, fitted = served.definition, served.number, served.fitted
        fitted = fitted.only(request.outputs)
        width = fitted.width
        operations = sum(model.path_operations(points) for model in fitted.models.values())

    values = points * request.count * width
    node.settings.enforce("max_covariance_points", points, "points of a sample path", "Use fewer")
    node.settings.enforce("max_answer_values", values, "values in the answer", "Draw fewer paths")

    if operations <= _QUICK_OPERATIONS and values <= _QUICK_VALUES:
        drawn = await node.compute(partial(paths, definition, fitted, request), brief=True)
        return Paths(fit=number, outputs=drawn)
    # A bad point is refused now, and the job is stored with lists, however the points came.
    rows = await node.compute(lambda: write_points(read_points(request.x, definition), definition))
    task: Task[SampleRequest, Any] = draw_samples_as_npz if as_npz else draw_samples
    stored = request.model_copy(update={"x": rows})
    analysis = Analysis(task, stored, models=request.outputs, uses_fit=served is not None)
    return await analyses.result(node, name, analysis, fit=number, wait=wait)
