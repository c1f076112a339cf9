"""Learning curves: would more runs help, and how many?"""

from typing import Any

import numpy as np

from gpserve.schemas.fits import Options
from gpserve.schemas.validation import Metric
from gpserve.tasks.validation import measure_learning_curve
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.subjects import Subject
from gpserve_engine.diagnostics.forecast import forecast
from gpserve_engine.diagnostics.learning_curve import Curve

# Other options than the fit's are there for comparison, which is not worth the largest refits.
_MOST_COMPARED_ROWS = 500


async def curves(
    subject: Subject, output: str | None, metric: Metric, target: float | None
) -> dict[str, Any]:
    """`schemas.validation.LearningCurves`, as plain data."""
    outputs = subject.outputs(output)
    steps = [_study(name, subject.request.for_output(name)) for name in outputs]
    found = [_describe(subject, each, metric, target) async for each in subject.results(steps)]
    return {"fit": subject.fit.number, "outputs": dict(zip(outputs, found, strict=True))}


async def comparison(subject: Subject, output: str) -> dict[str, dict[str, Any]]:
    """The curve of the fit's own options, then of two kernels and of the defaults, by label."""
    own = subject.request.for_output(output)
    variants = {
        "Matérn 5/2": own.model_copy(update={"kernel": "matern52"}),
        "Squared exponential": own.model_copy(update={"kernel": "squared_exponential"}),
        "Default": Options(),
    }
    same = next((k for k, each in variants.items() if each.model_dump() == own.model_dump()), None)
    others = {label: options for label, options in variants.items() if label != same}
    steps = [_study(output, own)]
    steps += [_study(output, options, _MOST_COMPARED_ROWS) for options in others.values()]
    found = [_describe(subject, each, "relative_l2", None) async for each in subject.results(steps)]
    return dict(zip([f"{same} (this fit)" if same else "This fit", *others], found, strict=True))


def _study(output: str, options: Options, most_rows: int | None = None) -> Analysis:
    parameters = {
        "output": output,
        "options": options.model_dump(exclude_defaults=True),
        "most_rows": most_rows,
    }
    return Analysis(measure_learning_curve, parameters, ("test",), queue="studies")


def _describe(
    subject: Subject, measured: dict[str, Any], metric: Metric, target: float | None
) -> dict[str, Any]:
    if not measured["norms"][metric]:
        metric = "rmse"  # of a constant output
    norm = measured["norms"][metric]
    curve = Curve(np.array(measured["rows"]), np.array(measured["errors"]) / norm)
    inputs = len(subject.surrogate.inputs)
    return {
        **vars(forecast(curve, measured["runs"], inputs, measured["noise"] / norm, target)),
        "metric": metric,
        "measured_on": measured["measured_on"],
        "rows": curve.rows.tolist(),
        "errors": curve.errors.tolist(),
    }
