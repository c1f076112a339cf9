"""The route for sample paths."""

from fastapi import Response

from gpserve.api.access import reads_only
from gpserve.api.analyses import MAY_BE_PENDING, as_response
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.schemas.samples import SampleRequest, Samples
from gpserve.tasks import File
from gpserve.usecases import samples

router = new_router(SURROGATE, tag="Predictions")


@router.post("/samples", response_model=Samples, responses=MAY_BE_PENDING)
@reads_only
async def draw_samples(
    node: CurrentNode, name: Name, body: SampleRequest, fit: FitNumber = None, wait: Wait = 30
) -> Response:
    """Whole functions drawn from the posterior, or from the prior, at the points `x`.

    A fit's prior is that of its heaviest component, about its fitted trend.
    """
    drawn = await samples.draw(node, name, body, fit, wait)
    return as_response(drawn) if isinstance(drawn, File) else json_response(drawn)
