"""The route for learning curves."""

from typing import Annotated

from fastapi import Query, Response

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.validation import OneOutput
from gpserve.schemas.learning_curves import LearningCurves
from gpserve.schemas.validation import Metric
from gpserve.usecases import fit_context, learning_curves

router = new_router(SURROGATE, tag="Validation")


@router.get("/learning-curve", response_model=LearningCurves, responses=MAY_BE_PENDING)
async def read_learning_curve(
    node: CurrentNode,
    name: Name,
    fit: FitNumber = None,
    output: OneOutput = None,
    target: Annotated[
        float | None,
        Query(gt=0, allow_inf_nan=False, description="The error to reach; else half today's."),
    ] = None,
    metric: Annotated[Metric, Query(description="How errors are measured.")] = "relative_l2",
    wait: Wait = 30,
) -> Response:
    """Would more runs help, and about how many does a given error take?

    Subsets of the training runs are fitted with the fit's options, once, on the workers.
    """
    context = await fit_context.load(node, name, fit, wait)
    return json_response(await learning_curves.curves(context, output, metric, target))
