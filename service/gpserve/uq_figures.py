"""The recipes of the figures of statistics, sensitivity and suggestions."""

from anyio import to_thread

from gpserve import analyses, output_statistics, pending
from gpserve.analyses import Analysis
from gpserve.node import Node
from gpserve.schemas.figures import FigureQuery
from gpserve.subjects import examine
from gpserve.tasks.uq_figures import draw_sensitivity, draw_statistics, draw_suggestions


async def _statistics(node: Node, name: str, query: FigureQuery) -> Analysis:
    output = await _output(node, name, query)
    analysis = output_statistics.statistics(output, query.threshold, seed=query.seed)
    result = await analyses.result(node, name, analysis, fit=query.fit, wait=query.wait)
    return Analysis(draw_statistics, {"result": result.json()})


async def _sensitivity(node: Node, name: str, query: FigureQuery) -> Analysis:
    analysis = output_statistics.sensitivity(await _output(node, name, query), query.seed)
    result = await analyses.result(node, name, analysis, fit=query.fit, wait=query.wait)
    return Analysis(draw_sensitivity, {"result": result.json(), "inputs": query.inputs})


async def _suggestions(node: Node, name: str, query: FigureQuery) -> Analysis:
    page = await to_thread.run_sync(pending.page, node, name, "pending")
    parameters = {
        "pending": [each.x for each in page.items],
        "inputs": query.inputs,
        "output": await _output(node, name, query) if query.fit else None,
    }
    return Analysis(draw_suggestions, parameters, rows=("train",), uses_fit=query.fit is not None)


async def _output(node: Node, name: str, query: FigureQuery) -> str:
    return (await examine(node, name, query.fit, query.wait)).outputs(query.output)[0]


RECIPES = {"statistics": _statistics, "sensitivity": _sensitivity, "suggestions": _suggestions}
