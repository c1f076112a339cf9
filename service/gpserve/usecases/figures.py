"""Which figures there are, and the work that makes each. All drawing is done on the workers."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from anyio import to_thread

from gpserve.errors import InvalidError, NotFoundError
from gpserve.runtime.node import Node
from gpserve.schemas.figures import FigureQuery, read_inputs, read_nominal
from gpserve.schemas.rows import quoted
from gpserve.schemas.statistics import FieldSensitivity, FieldStatistics, StatisticsRequest
from gpserve.tasks import File, P, R, Task
from gpserve.tasks.figures import accuracy, fields, model, uq
from gpserve.tasks.figures.drawing import AnswerParameters
from gpserve.tasks.figures.inferences import draw_posterior
from gpserve.tasks.figures.optimum import draw_optimum
from gpserve.tasks.figures.views import ViewParameters
from gpserve.tasks.inferences import infer_inputs
from gpserve.tasks.optimum import find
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


async def _shown_field(node: Node, name: str, query: FigureQuery) -> tuple[FitContext, str]:
    """The same for a figure of a field; by default, of the first."""
    context = await fit_context.load(node, name, query.fit, query.wait)
    offered, declared = context.outputs(query.output), context.surrogate.definition.field_names
    if found := [each for each in offered if each in declared]:
        return context, found[0]
    others = f"The fields are {quoted(declared)}" if declared else f"{name} has none"
    raise InvalidError(f"This figure shows a field, and {offered[0]!r} is one number. {others}.")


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


async def _sample_paths(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    if context.surrogate.definition.output(output).is_field:
        return await _of_model(fields.sample_paths, ("nominal", "seed"), node, name, query)
    return await _of_model(model.sample_paths, ("inputs", "nominal", "seed"), node, name, query)


async def _field(node: Node, name: str, query: FigureQuery) -> Drawing:
    query = replace(query, output=(await _shown_field(node, name, query))[1])
    return await _of_model(fields.prediction, ("nominal", "seed"), node, name, query)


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


async def _field_validation(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown_field(node, name, query)
    source, report = await validation.held_out(context, output, query.source)
    assert report.scores.pointwise is not None
    asked = fields.ErrorParameters(
        format=query.format,
        output=output,
        source=source,
        count=report.scores.count,
        examples=report.examples,
        pointwise=report.scores.pointwise,
    )
    return Analysis(fields.errors, asked, models=[])


async def _convergence(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    curves = list((await learning_curves.comparison(context, output)).items())
    asked = accuracy.ConvergenceParameters(format=query.format, output=output, curves=curves)
    return Analysis(accuracy.convergence, asked, models=[])


async def _statistics(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    question = StatisticsRequest(
        output=output,
        threshold=query.threshold,
        seed=query.seed,
        pointwise=False,
        **dict(query.overrides),
    )
    result = await statistics.statistics(context, question)
    if isinstance(found := result.outputs[output], FieldStatistics):
        result = result.model_copy(update={"outputs": {output: found.overall["maximum"]}})
    asked = uq.DistributionParameters(format=query.format, result=result)
    return Analysis(uq.draw_statistics, asked, models=[])


async def _field_statistics(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown_field(node, name, query)
    question = StatisticsRequest(output=output, seed=query.seed, **dict(query.overrides))
    result = await statistics.statistics(context, question)
    found = result.outputs[output]
    assert isinstance(found, FieldStatistics)
    asked = fields.SpreadParameters(
        format=query.format,
        output=output,
        mean=found.mean.value,
        std=found.std,
        quantiles={each: found.quantiles[each].value for each in ("0.05", "0.95")},
        threshold=query.threshold,
        notes=uq.notes_on_statistics(result, found.warnings),
    )
    return Analysis(fields.spread, asked, models=[])


async def _sensitivity(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown(node, name, query)
    result = await statistics.sensitivity(context, output, query.seed, pointwise=False)
    asked = uq.EffectsParameters(format=query.format, result=result, inputs=query.inputs)
    return Analysis(uq.draw_sensitivity, asked, models=[])


async def _field_sensitivity(node: Node, name: str, query: FigureQuery) -> Drawing:
    context, output = await _shown_field(node, name, query)
    result = await statistics.sensitivity(context, output, query.seed)
    found = result.outputs[output]
    assert isinstance(found, FieldSensitivity)
    shown = uq.inputs_to_show(found, query.inputs)[: fields.MOST_INPUTS]
    asked = fields.ShareParameters(
        format=query.format,
        output=output,
        notes=uq.notes_on(result.warnings, found.warnings),
        **{
            kind: indices and {each: indices[each].value for each in shown}
            for kind, indices in found.pointwise
        },
    )
    return Analysis(fields.shares, asked, models=[])


async def _suggestions(node: Node, name: str, query: FigureQuery) -> Drawing:
    page = await to_thread.run_sync(suggestions.page, node, name, "pending")
    output = (await _shown(node, name, query))[1] if query.fit else None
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


async def _of_answer(
    asked: Task[P, R],
    task: Task[AnswerParameters[P, R], File],
    node: Node,
    name: str,
    query: FigureQuery,
    outputs: Callable[[P], list[str]] = lambda question: [],
) -> Drawing:
    """It is drawn with the fit that gave the answer, and with the runs of those `outputs`."""
    question, answer, fit = await to_thread.run_sync(
        analyses.recall, node, name, asked, query.answer
    )
    shown = {"question": question, "answer": answer, "inputs": query.inputs}
    parameters = task.parameters(format=query.format, **shown)
    return Analysis(task, parameters, ("seen",), outputs(question), fit=fit)


RECIPES: dict[str, Recipe] = {
    "sample-paths": _sample_paths,
    "kernels": partial(_of_model, model.kernels, ("inputs", "seed")),
    "likelihood": partial(_of_model, model.likelihood, ("inputs",)),
    "length-scales": partial(_of_model, model.length_scales, ("inputs",)),
    "predictions": partial(_of_held_out, accuracy.predictions),
    "calibration": partial(_of_held_out, accuracy.calibration),
    "convergence": _convergence,
    "cross-sections": partial(_of_model, model.cross_sections, ("inputs", "nominal", "point")),
    "uncertainty-map": partial(_of_model, model.uncertainty_map, ("inputs", "nominal", "point")),
    "statistics": _statistics,
    "sensitivity": _sensitivity,
    "suggestions": _suggestions,
    "optimum": partial(_of_answer, find, draw_optimum, outputs=lambda goal: goal.outputs),
    "posterior": partial(_of_answer, infer_inputs, draw_posterior),
    "field": _field,
    "field-validation": _field_validation,
    "field-statistics": _field_statistics,
    "field-sensitivity": _field_sensitivity,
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
    query = replace(
        query,
        fit=query.fit or surrogate.served_fit,
        inputs=read_inputs(inputs, surrogate.definition.input_names),
        nominal=read_nominal(nominal, surrogate.inputs),
    )
    analysis = await RECIPES[figure](node, name, query)
    wait = max(deadline - time.monotonic(), 0)
    return await analyses.result(node, name, analysis, fit=analysis.fit or query.fit, wait=wait)
