"""Which figures there are, and the work that makes each. All drawing is done on the workers."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from anyio import to_thread

from gpserve.errors import InvalidError, NotFoundError
from gpserve.runtime.node import Node
from gpserve.schemas.figures import FigureQuery, Format
from gpserve.schemas.rows import quoted
from gpserve.tasks import Task
from gpserve.tasks import figures as tasks
from gpserve.usecases import analyses, learning_curves, surrogates, uq_figures, validation
from gpserve.usecases.analyses import Analysis, Result
from gpserve.usecases.subjects import examine

# A recipe awaits any kept results that its figure shows, and returns the work of drawing it.
Recipe = Callable[[Node, str, FigureQuery], Awaitable[Analysis]]


async def _of_model(
    task: Task, choices: Sequence[str], node: Node, name: str, query: FigureQuery
) -> Analysis:
    """Only `choices` reach the task, so that the others do not cause it to be drawn again."""
    subject = await examine(node, name, query.fit, query.wait)
    chosen = {choice: getattr(query, choice) for choice in choices}
    return Analysis(task, {"output": subject.outputs(query.output)[0], **chosen})


async def _of_held_out(task: Task, node: Node, name: str, query: FigureQuery) -> Analysis:
    subject = await examine(node, name, query.fit, query.wait)
    output = subject.outputs(query.output)[0]
    source, report = await validation.held_out(subject, output, query.source)
    figures = ("count", "relative_l2", "r2", "coverage_2sigma", "calibration")
    scores = {figure: report["scores"][figure] for figure in figures}
    return Analysis(task, {"output": output, "source": source, **scores, **report["points"]})


async def _convergence(node: Node, name: str, query: FigureQuery) -> Analysis:
    subject = await examine(node, name, query.fit, query.wait)
    output = subject.outputs(query.output)[0]
    curves = await learning_curves.comparison(subject, output)
    return Analysis(tasks.convergence, {"output": output, "curves": list(curves.items())})


RECIPES: dict[str, Recipe] = {
    "sample-paths": partial(_of_model, tasks.sample_paths, ("inputs", "nominal", "seed")),
    "kernels": partial(_of_model, tasks.kernels, ("inputs", "seed")),
    "likelihood": partial(_of_model, tasks.likelihood, ("inputs",)),
    "length-scales": partial(_of_model, tasks.length_scales, ("inputs",)),
    "predictions": partial(_of_held_out, tasks.predictions),
    "calibration": partial(_of_held_out, tasks.calibration),
    "convergence": _convergence,
    "cross-sections": partial(_of_model, tasks.cross_sections, ("inputs", "nominal")),
    "uncertainty-map": partial(_of_model, tasks.uncertainty_map, ("inputs", "nominal")),
    **uq_figures.RECIPES,
}


async def draw(
    node: Node,
    name: str,
    figure: str,
    wanted: Format,
    query: FigureQuery,
    *,
    inputs: Sequence[str] = (),
    nominal: Sequence[str] = (),
) -> Result:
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
    analysis = replace(analysis, parameters={**analysis.parameters, "format": wanted})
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
