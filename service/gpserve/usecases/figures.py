"""A service's figures: those of a fit, and that of the suggestions, which needs none."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from anyio import to_thread

from gpserve.runtime.node import Node
from gpserve.schemas.figures import FigureQuery, read_inputs, read_nominal
from gpserve.tasks import File
from gpserve.tasks.figures import uq
from gpserve.usecases import analyses, drawings, fit_context, suggestions, surrogates
from gpserve.usecases.context import Analysis
from gpserve.usecases.drawings import Drawing, Recipe


async def _of_fit(recipe: Recipe, node: Node, name: str, query: FigureQuery) -> Drawing:
    return await recipe(await fit_context.load(node, name, query.fit, query.wait), query)


async def _suggestions(node: Node, name: str, query: FigureQuery) -> Drawing:
    page = await to_thread.run_sync(suggestions.page, node, name, "pending")
    context = await fit_context.load(node, name, query.fit, query.wait) if query.fit else None
    output = context.outputs(query.output)[0] if context else None
    asked = uq.PlanParameters(
        format=query.format,
        pending=[each.x for each in page.items],
        fidelities=[each.fidelity for each in page.items],
        inputs=query.inputs,
        output=output,
    )
    models, uses_fit = [output] if output else [], bool(query.fit)
    return Analysis(
        uq.draw_suggestions, asked, ("train",), models, reads_fields=False, uses_fit=uses_fit
    )


RECIPES: dict[str, Callable[[Node, str, FigureQuery], Awaitable[Drawing]]] = {
    **{figure: partial(_of_fit, recipe) for figure, recipe in drawings.RECIPES.items()},
    "suggestions": _suggestions,
}


async def draw(
    node: Node,
    name: str,
    figure: str,
    query: FigureQuery,
    *,
    inputs: Sequence[str] = (),
    nominal: Sequence[str] = (),
) -> File:
    """A figure, or its numbers. `inputs` and `nominal` are as the caller wrote them."""
    deadline = time.monotonic() + query.wait
    surrogate = await to_thread.run_sync(surrogates.get, node, name)
    drawings.require_figure(figure, RECIPES)
    query = replace(
        query,
        fit=query.fit or surrogate.served_fit,
        inputs=read_inputs(inputs, surrogate.definition.input_names),
        nominal=read_nominal(nominal, surrogate.inputs),
    )
    analysis = await RECIPES[figure](node, name, query)
    wait = max(deadline - time.monotonic(), 0)
    return await analyses.result(node, name, analysis, fit=analysis.fit or query.fit, wait=wait)
