"""The answer to a request whose work outlasts its wait, and the place to poll."""

from typing import Any

from fastapi import Request, Response

from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, Id, Name, Wait, new_router
from gpserve.schemas.base import Accepted
from gpserve.tasks import File
from gpserve.usecases import analyses
from gpserve.usecases.analyses import Pending

router = new_router(SURROGATE, tag="Fits")

# The `responses` of a route that can raise `Pending`.
MAY_BE_PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": Accepted, "description": "The work goes on. Poll `Location`."}
}


def as_response(result: File) -> Response:
    return Response(result.content, media_type=result.media_type)


async def handle_pending(request: Request, pending: Exception) -> Response:
    assert isinstance(pending, Pending)
    location = pending.location or _where_to_poll(request, pending)
    in_body = request.scope["root_path"] + location  # the gateway does the same for the header
    body = Accepted.model_validate({**vars(pending), "location": in_body})
    return json_response(body.model_dump(), 202, {"Location": location, "Retry-After": "1"})


def _where_to_poll(request: Request, pending: Pending) -> str:
    if request.method == "POST" or request.scope["endpoint"] is read_analysis:
        return f"/v1/surrogates/{pending.surrogate}/analyses/{pending.id}"
    # The same request again, but held to its fit, so that a refit does not start it afresh.
    url = request.url if pending.fit is None else request.url.include_query_params(fit=pending.fit)
    path = url.path.removeprefix(request.scope["root_path"])
    return f"{path}?{url.query}" if url.query else path


@router.get(
    "/analyses/{id}",
    response_class=Response,
    responses={**MAY_BE_PENDING, 200: {"description": "The result.", "content": {"*/*": {}}}},
)
async def read_analysis(node: CurrentNode, name: Name, id: Id, wait: Wait = 30) -> Response:
    """The result of slow work that a POST started. That request's `Location` leads here."""
    return as_response(await analyses.wait_for(node, name, id, wait))
