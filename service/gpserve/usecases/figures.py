"""Which figures there are, and the work that makes each. All drawing is done on the workers."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from anyio import to_thread

from gpserve.errors import InvalidError, NotFoundError
from gpserve.runtime.node import Node
from gpserve.schemas.figures import FigureQuery
from gpserve.schemas.rows import quoted
from gpserve.tasks import File, Task
from gpserve.tasks.figures import accuracy, model, uq
from gpserve.tasks.figures.views import ViewParameters
from gpserve.usecases import (
    analyses,
    fit_context,
    learning_curves,
    statistics,
    suggestions,
    surrogates,
    validation,
)
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.fit_context import FitContext

Drawing = Analysis[Any, File]
# A recipe awaits any kept results that its figure shows, and returns the work of drawing it.
Recipe = Callable[[Node, str, FigureQuery], Awaitable[Drawing]]


async def _shown(node: Node, name: str, query: FigureQuery) -> tuple[FitContext, str]:
    """The fit, and the output to show."""
    context = await fit_context.load(node, name, query.fit, query.wait)
    return context, context.outputs(query.output)[0]


async def _of_model(
    task: Task[ViewParameters, File],
    choices: Sequence[str],
    node: Node,
    name: str,
    query: FigureQuery,
) -> Drawing:
    """Only `choices` reach the task, so that the others do not cause it to be drawn again."""
    _, output = await _shown(node, name, query)
    chosen = {choice: getattr(query, choice) for choice in choices}
    asked = ViewParameters(format=query.format, output=output, **chosen)
    return Analysis(task, asked, models=[output])


async def _of_held_out(
    task: Task[accuracy.HeldOutParameters, File], node: Node, name: str, query: FigureQuery
) -> Drawing:
    context, output = await _shown(node, name, query)
    source, report = await validation.held_out(context, output, query.source)
    shown = {"count", "relative_l2", "r2", "coverage_2sigma", "calibration"}
    scores = report.scores.model_dump(include=shown)
    asked = accuracy.HeldOutParameters(
        format=query.format, output=output, source=source, points=report.points, **scores
    )
    return Analysis(task, asked, models=[])


async def _convergence(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    curves = list((await learning_curves.comparison(context, output)).items())
    asked = accuracy.ConvergenceParameters(format=query.format, output=output, curves=curves)
    return Analysis(accuracy.convergence, asked, models=[])


async def _statistics(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    result = await statistics.statistics(context, output, query.threshold, seed=query.seed)
    asked = uq.DistributionParameters(format=query.format, result=result)
    return Analysis(uq.draw_statistics, asked, models=[])


async def _sensitivity(node: Node, name: str, query: FigureQuery) -> Drawing:
    result = await statistics.sensitivity(*await _shown(node, name, query), query.seed)
    asked = uq.EffectsParameters(format=query.format, result=result, inputs=query.inputs)
    return Analysis(uq.draw_sensitivity, asked, models=[])


async def _suggestions(node: Node, name: str, query: FigureQuery) -> Drawing:
    page = await to_thread.run_sync(suggestions.page, node, name, "pending")
    output = (await _shown(node, name, query))[1] if query.fit else None
    x = [each.x for each in page.items]
    asked = uq.PlanParameters(format=query.format, pending=x, inputs=query.inputs, output=output)
    models = [output] if output else []
    return Analysis(uq.draw_suggestions, asked, ("train",), models, uses_fit=bool(query.fit))


RECIPES: dict[str, Recipe] = {
    "sample-paths": partial(_of_model, model.sample_paths, ("inputs", "nominal", "seed")),
    "kernels": partial(_of_model, model.kernels, ("inputs", "seed")),
    "likelihood": partial(_of_model, model.likelihood, ("inputs",)),
    "length-scales": partial(_of_model, model.length_scales, ("inputs",)),
    "predictions": partial(_of_held_out, accuracy.predictions),
    "calibration": partial(_of_held_out, accuracy.calibration),
    "convergence": _convergence,
    "cross-sections": partial(_of_model, model.cross_sections, ("inputs", "nominal")),
    "uncertainty-map": partial(_of_model, model.uncertainty_map, ("inputs", "nominal")),
    "statistics": _statistics,
    "sensitivity": _sensitivity,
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
    if figure not in RECIPES:
        raise NotFoundError(
            f"There is no figure named {figure[:200]!r}. The figures are {', '.join(RECIPES)}."
        )
    names = [each.name for each in surrogate.inputs]
    query = replace(
        query,
        fit=query.fit or surrogate.served_fit,
        inputs=_read_inputs(inputs, names),
        nominal=_read_nominal(nominal, names),
    )
    analysis = await RECIPES[figure](node, name, query)
    wait = max(deadline - time.monotonic(), 0)
    return await analyses.result(node, name, analysis, fit=query.fit, wait=wait)


def _read_inputs(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """Names, one an item or joined by commas. A name may hold commas itself."""
    chosen = []
    for item in filter(None, given):
        while item:
            starts = [name for name in names if f"{item},".startswith(f"{name},")]
            if not starts:
                raise InvalidError(
                    f"inputs names {item.partition(',')[0][:200]!r}, which is not an input. "
                    f"The inputs are {quoted(names)}."
                )
            chosen.append(max(starts, key=len))
            item = item[len(chosen[-1]) + 1 :]
    return list(dict.fromkeys(chosen))


def _read_nominal(given: Sequence[str], names: Sequence[str]) -> dict[str, float]:
    """Either a value for every input, in order and joined by commas, or items of NAME:VALUE."""
    if not any(given):
        return {}
    if not any(":" in item for item in given):
        values = ",".join(given).split(",")
        if len(values) != len(names):
            raise InvalidError(
                f"nominal has {len(values)} values, but needs {len(names)}: {quoted(names)}. "
                "To move some inputs only, repeat nominal=NAME:VALUE."
            )
        pairs = dict(zip(names, values, strict=True))
    else:
        pairs = dict(item.rpartition(":")[::2] for item in given)
    if unknown := pairs.keys() - names:
        raise InvalidError(
            f"nominal names {min(unknown)[:200]!r}, which is not an input. Repeat "
            f"nominal=NAME:VALUE for any of {quoted(names)}."
        )
    return {name: _read_number(name, pairs[name]) for name in names if name in pairs}


def _read_number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= 1e100:
        raise InvalidError(
            f"nominal gives {text[:40]!r} for {name!r}. It must be a number, within 1e100 of 0."
        )
    return value
