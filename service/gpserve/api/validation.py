"""The route for validation."""

from typing import Annotated

from fastapi import Query, Response

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.schemas.validation import Validation
from gpserve.usecases import fit_context, validation

router = new_router(SURROGATE, tag="Validation")

OneOutput = Annotated[str | None, Query(description="One output's name. By default, all.")]
Pointwise = Annotated[bool, Query(description="Whether a field is also given point by point.")]


@router.get("/validation", response_model=Validation, responses=MAY_BE_PENDING)
async def validate(
    node: CurrentNode,
    name: Name,
    fit: FitNumber = None,
    output: OneOutput = None,
    pointwise: Pointwise = True,
    wait: Wait = 30,
) -> Response:
    """How far the fit can be trusted: a verdict, with the errors and the coverage behind it.

    `test` scores the test split. `leave_one_out` needs none: it predicts each training run from
    the others, with a model that was chosen and calibrated without that run. Those refits are
    done once, on the workers.
    """
    context = await fit_context.load(node, name, fit, wait)
    return json_response(await validation.validate(context, output, pointwise))
