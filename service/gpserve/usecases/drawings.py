"""The figures of a fit, and the work that makes each."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpserve.errors import InvalidError, NotFoundError
from gpserve.schemas.figures import FigureQuery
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
from gpserve.usecases import learning_curves, statistics, validation
from gpserve.usecases.context import Analysis, FitContext

Drawing = Analysis[Any, File]
# A recipe awaits any kept results that its figure shows, and returns the work of drawing it.
Recipe = Callable[[FitContext, FigureQuery], Awaitable[Drawing]]


def _shown(context: FitContext, query: FigureQuery) -> str:
    """The output to show."""
    return context.outputs(query.output)[0]


def _shown_field(context: FitContext, query: FigureQuery) -> str:
    """The same for a figure of a field; by default, of the first."""
    offered, declared = context.outputs(query.output), context.surrogate.definition.field_names
    if found := [each for each in offered if each in declared]:
        return found[0]
    others = (
        f"The fields are {quoted(declared)}" if declared else f"{context.surrogate.name} has none"
    )
    raise InvalidError(f"This figure shows a field, and {offered[0]!r} is one number. {others}.")


async def _of_model(
    task: Task[ViewParameters, File],
    choices: Sequence[str],
    context: FitContext,
    query: FigureQuery,
) -> Drawing:
    """Only `choices` reach the task, so that the others do not cause it to be drawn again."""
    output = _shown(context, query)
    chosen = {choice: getattr(query, choice) for choice in choices}
    asked = ViewParameters(format=query.format, output=output, **chosen)
    return Analysis(task, asked, models=[output])


async def _sample_paths(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown(context, query)
    if context.surrogate.definition.output(output).is_field:
        return await _of_model(fields.sample_paths, ("nominal", "seed"), context, query)
    return await _of_model(model.sample_paths, ("inputs", "nominal", "seed"), context, query)


async def _field(context: FitContext, query: FigureQuery) -> Drawing:
    query = replace(query, output=_shown_field(context, query))
    return await _of_model(fields.prediction, ("nominal", "seed"), context, query)


async def _of_held_out(
    task: Task[accuracy.HeldOutParameters, File], context: FitContext, query: FigureQuery
) -> Drawing:
    output = _shown(context, query)
    source, report = await validation.held_out(context, output, query.source)
    shown = {"count", "relative_l2", "r2", "coverage_2sigma", "calibration"}
    scores = report.scores.model_dump(include=shown)
    asked = accuracy.HeldOutParameters(
        format=query.format, output=output, source=source, points=report.points, **scores
    )
    return Analysis(task, asked, models=[])


async def _field_validation(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown_field(context, query)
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


async def _convergence(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown(context, query)
    curves = list((await learning_curves.comparison(context, output)).items())
    asked = accuracy.ConvergenceParameters(format=query.format, output=output, curves=curves)
    return Analysis(accuracy.convergence, asked, models=[])


async def _statistics(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown(context, query)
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


async def _field_statistics(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown_field(context, query)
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


async def _sensitivity(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown(context, query)
    result = await statistics.sensitivity(context, output, query.seed, pointwise=False)
    asked = uq.EffectsParameters(format=query.format, result=result, inputs=query.inputs)
    return Analysis(uq.draw_sensitivity, asked, models=[])


async def _field_sensitivity(context: FitContext, query: FigureQuery) -> Drawing:
    output = _shown_field(context, query)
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


async def _of_answer(
    asked: Task[P, R],
    task: Task[AnswerParameters[P, R], File],
    context: FitContext,
    query: FigureQuery,
    outputs: Callable[[P], list[str]] = lambda question: [],
) -> Drawing:
    """It is drawn with the fit that gave the answer, and with the runs of those `outputs`."""
    question, answer, fit = await context.recall(asked, query.answer)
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
    "optimum": partial(_of_answer, find, draw_optimum, outputs=lambda goal: goal.outputs),
    "posterior": partial(_of_answer, infer_inputs, draw_posterior),
    "field": _field,
    "field-validation": _field_validation,
    "field-statistics": _field_statistics,
    "field-sensitivity": _field_sensitivity,
}


def require_figure(figure: str, known: Collection[str]) -> None:
    if figure not in known:
        raise NotFoundError(
            f"There is no figure named {figure[:200]!r}. The figures are {', '.join(known)}."
        )
