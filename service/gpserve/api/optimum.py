"""The route for the best design."""

from fastapi import Response

from gpserve.api.access import reads_only
from gpserve.api.analyses import MAY_BE_PENDING, as_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.schemas.optimum import NewOptimum, Optimum
from gpserve.usecases import fit_context, optimum

router = new_router(SURROGATE, tag="Suggestions")


@router.post("/optimum", response_model=Optimum, responses=MAY_BE_PENDING)
@reads_only
async def find_optimum(
    node: CurrentNode, name: Name, request: NewOptimum, fit: FitNumber = None, wait: Wait = 30
) -> Response:
    """The best design by the fit as it is; or with several objectives, the Pareto set.

    Inputs are chosen within their distributions' ranges, but for those that are `uncertain`. If
    nothing is likely to be feasible, it gives the closest design, a warning, and where to look.
    Suggestions take the same goal, and choose the runs that would improve the answer.
    """
    context = await fit_context.load(node, name, fit, wait)
    return as_response(await optimum.optimum(context, request))
