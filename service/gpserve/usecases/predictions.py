"""Predict with a fit that is ready to answer."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.runtime.catalog import Served
from gpserve.schemas.predictions import PredictionOptions
from gpserve.schemas.rows import Matrix
from gpserve.settings import Settings

# A hop to a thread costs more than a small prediction. Up to about a millisecond, we do not hop.
_QUICK_OPERATIONS = 8_000_000
_BRIEF_OPERATIONS = 500_000_000
_OPERATIONS_PER_CALL = 1_000_000  # what Python costs, in the same currency
_OPERATIONS_PER_PAIR = 2_000
_OPERATIONS_PER_VALUE = 1_000  # to write its four numbers


class Predicted(TypedDict):
    """`schemas.predictions.Predictions`, with arrays for its lists."""

    fit: int
    extrapolated: NDArray[np.bool_]
    outputs: dict[str, dict[str, Matrix]]


def check_size(settings: Settings, served: Served, points: int, options: PredictionOptions) -> None:
    settings.enforce("max_points", points, "points", "Split the request")
    fitted = served.fitted.only(options.outputs)
    per_point = 1 if options.mean_only else 4
    if "gradient" in options.include:
        per_point += len(fitted.input_names)
    if "covariance" in options.include:
        for name in fitted.models:
            fitted.scalar(name, "The covariance")
        settings.enforce("max_covariance_points", points, "points of a covariance", "Use fewer")
        per_point += points
    values = points * per_point * fitted.width
    settings.enforce("max_answer_values", values, "values in the answer", "Split the request")
    if not options.mean_only:
        operations = int(points * served.operations_per_point)
        remedy = "Split the request, ask for mean_only"
        settings.enforce("max_prediction_operations", operations, "operations", remedy)


def is_quick(served: Served, points: int, options: PredictionOptions) -> bool:
    """Whether to predict on the event loop."""
    return _operations(served, points, options) <= _QUICK_OPERATIONS


def is_brief(served: Served, points: int, options: PredictionOptions) -> bool:
    """Whether a prediction is too small to be kept waiting behind large ones."""
    return _operations(served, points, options) <= _BRIEF_OPERATIONS


def _operations(served: Served, points: int, options: PredictionOptions) -> float:
    pairs = points**2 if "covariance" in options.include else 0
    overhead = len(served.fitted.models) * (_OPERATIONS_PER_CALL + pairs * _OPERATIONS_PER_PAIR)
    per_point = served.operations_per_point + served.fitted.width * _OPERATIONS_PER_VALUE
    return (points * per_point + overhead) * (1 + len(options.include))


def predict(settings: Settings, served: Served, x: Matrix, options: PredictionOptions) -> Predicted:
    served.fitted.require_levels(served.definition, x)
    fitted = served.fitted.only(options.outputs)
    outputs = fitted.predict(
        x,
        level=options.level,
        include_noise=options.include_noise,
        include=options.include,
        mean_only=options.mean_only,
        threads=settings.fit_threads,
    )
    return {"fit": served.number, "extrapolated": fitted.extrapolated(x), "outputs": outputs}


def require_finite(predicted: Predicted) -> None:
    """An answer holds no NaN or infinity, so a point that overflows is refused."""
    for output, arrays in predicted["outputs"].items():
        for quantity, values in arrays.items():
            if not (is_finite := np.isfinite(values)).all():
                row = np.argwhere(~is_finite)[0, 0]
                raise InvalidError(
                    f"Row x[{row}] is so far from the data that the {quantity} of "
                    f"{output!r} overflows. Check its values and their units."
                )
