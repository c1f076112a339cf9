"""Routes for validation and the learning curve."""

from typing import Annotated

from fastapi import Query, Response

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.schemas.validation import LearningCurves, Metric, Validation
from gpserve.usecases import learning_curves, validation
from gpserve.usecases.subjects import examine

router = new_router(SURROGATE, tag="Validation")

OneOutput = Annotated[str | None, Query(description="One output's name. By default, all.")]


@router.get("/validation", response_model=Validation, responses=MAY_BE_PENDING)
async def validate(
    node: CurrentNode, name: Name, fit: FitNumber = None, output: OneOutput = None, wait: Wait = 30
) -> Response:
    """How far the fit can be trusted: a verdict, with the errors and the coverage behind it.

    `test` scores the test split. `leave_one_out` needs none: it predicts each training run from
    the others, with a model that was chosen and calibrated without that run. Those refits are
    done once, on the workers.
    """
    subject = await examine(node, name, fit, wait)
    return json_response(await validation.validate(subject, output))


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
    subject = await examine(node, name, fit, wait)
    return json_response(await learning_curves.curves(subject, output, metric, target))
