"""The recipes of the figures of statistics, sensitivity and suggestions."""

from anyio import to_thread

from gpserve.runtime.node import Node
from gpserve.schemas.figures import FigureQuery
from gpserve.tasks.uq_figures import draw_sensitivity, draw_statistics, draw_suggestions
from gpserve.usecases import pending, statistics
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.subjects import Subject, examine


async def _statistics(node: Node, name: str, query: FigureQuery) -> Analysis:
    subject, output = await _subject(node, name, query)
    result = await statistics.statistics(subject, output, query.threshold, seed=query.seed)
    return Analysis(draw_statistics, {"result": result})


async def _sensitivity(node: Node, name: str, query: FigureQuery) -> Analysis:
    result = await statistics.sensitivity(*await _subject(node, name, query), query.seed)
    return Analysis(draw_sensitivity, {"result": result, "inputs": query.inputs})


async def _suggestions(node: Node, name: str, query: FigureQuery) -> Analysis:
    page = await to_thread.run_sync(pending.page, node, name, "pending")
    parameters = {
        "pending": [each.x for each in page.items],
        "inputs": query.inputs,
        "output": (await _subject(node, name, query))[1] if query.fit else None,
    }
    return Analysis(draw_suggestions, parameters, rows=("train",), uses_fit=query.fit is not None)


async def _subject(node: Node, name: str, query: FigureQuery) -> tuple[Subject, str]:
    """The fit, and the output to show."""
    subject = await examine(node, name, query.fit, query.wait)
    return subject, subject.outputs(query.output)[0]


RECIPES = {"statistics": _statistics, "sensitivity": _sensitivity, "suggestions": _suggestions}
