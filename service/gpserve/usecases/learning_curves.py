"""Learning curves: would more runs help, and how many?"""

from dataclasses import asdict

import numpy as np

from gpserve.schemas.fits import Options
from gpserve.schemas.learning_curves import LearningCurves, OutputLearningCurve
from gpserve.schemas.validation import Metric, OutputValidation
from gpserve.tasks import RowSet
from gpserve.tasks.learning_curves import CurveParameters, MeasuredCurve, measure_learning_curve
from gpserve.usecases.context import Analysis, FitContext
from gpserve.usecases.validation import require_scorable, validate
from gpserve_engine.diagnostics.forecast import forecast, in_light_of
from gpserve_engine.diagnostics.learning_curve import Curve
from gpserve_engine.gp.kernels import MATERN52, SQUARED_EXPONENTIAL

# Other options than the fit's are there for comparison, which is not worth the largest refits.
_MOST_COMPARED_ROWS = 500


async def curves(
    context: FitContext, output: str | None, metric: Metric, target: float | None
) -> LearningCurves:
    outputs = context.outputs(output)
    steps = [_study(context, name, context.request.for_output(name)) for name in outputs]
    measured, validated = await context.results(steps), await validate(context, output, False)
    pairs = zip(measured, validated.outputs.values(), strict=True)
    found = [_describe(context, curve, metric, target, report) for curve, report in pairs]
    return LearningCurves(fit=context.fit.number, outputs=dict(zip(outputs, found, strict=True)))


async def comparison(context: FitContext, output: str) -> dict[str, OutputLearningCurve]:
    """The curve of the fit's own options, then of two kernels and of the defaults, by label."""
    own = context.request.for_output(output)
    variants = {
        each.label: own.model_copy(update={"kernel": each.name})
        for each in (MATERN52, SQUARED_EXPONENTIAL)
    } | {"Default": Options()}
    same = next((k for k, each in variants.items() if each.model_dump() == own.model_dump()), None)
    others = {label: options for label, options in variants.items() if label != same}
    steps = [_study(context, output, own)]
    steps += [_study(context, output, options, _MOST_COMPARED_ROWS) for options in others.values()]
    found = [_describe(context, each, "relative_l2", None) for each in await context.results(steps)]
    return dict(zip([f"{same} (this fit)" if same else "This fit", *others], found, strict=True))


def _study(
    context: FitContext, output: str, options: Options, most_rows: int | None = None
) -> Analysis[CurveParameters, MeasuredCurve]:
    # Without its defaults, so that options which mean the same share one curve.
    options = Options.model_validate(options.model_dump(exclude_defaults=True))
    asked = CurveParameters(output=output, options=options, most_rows=most_rows)
    is_field = context.surrogate.definition.output(output).is_field
    rows: tuple[RowSet, ...] = ("seen", "test") if is_field else ("test",)
    require_scorable(context, output)
    return Analysis(measure_learning_curve, asked, rows, [output], queue="studies")


def _describe(
    context: FitContext,
    measured: MeasuredCurve,
    metric: Metric,
    target: float | None,
    validation: OutputValidation | None = None,
) -> OutputLearningCurve:
    if not measured.norms[metric] > 0:
        metric = "rmse"  # of a constant output
    norm, inputs = measured.norms[metric], len(context.surrogate.inputs)
    curve = Curve(np.array(measured.rows), measured.errors / norm)
    error = getattr(getattr(validation, validation.based_on), metric) if validation else None
    found = forecast(curve, measured.runs, inputs, measured.noise / norm, target, error)
    return OutputLearningCurve(
        **asdict(in_light_of(validation.verdict.code, found) if validation else found),
        metric=metric,
        measured_on=measured.measured_on,
        rows=measured.rows,
        errors=curve.errors.tolist(),
    )
