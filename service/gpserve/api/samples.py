"""The route for sample paths."""

from functools import partial

from fastapi import Request, Response

from gpserve.api.access import reads_only
from gpserve.api.analyses import MAY_BE_PENDING, as_response
from gpserve.api.bodies import SMALL_BYTES, json_response, read_json, read_npz
from gpserve.api.media import SentNpz, WantsNpz, npz_content, npz_response
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.schemas.samples import SampleRequest, Samples
from gpserve.tasks import File
from gpserve.usecases import samples

router = new_router(SURROGATE, tag="Predictions")

_NPZ_IN = npz_content("Its members are the fields of the JSON body, with `x` as for a prediction.")
_NPZ_OUT = npz_content("It holds `outputs/NAME`, and `fit` if one was used.")


@router.post(
    "/samples",
    response_model=Samples,
    responses={200: {"content": _NPZ_OUT}, **MAY_BE_PENDING},
    openapi_extra=request_body(SampleRequest, _NPZ_IN),
)
@reads_only
async def draw_samples(
    node: CurrentNode,
    name: Name,
    request: Request,
    npz: SentNpz,
    as_npz: WantsNpz,
    fit: FitNumber = None,
    wait: Wait = 30,
) -> Response:
    """Whole functions drawn from the posterior, or from the prior, at the points `x`.

    A fit's prior is that of its heaviest component, about its fitted trend.
    """
    body = npz or await request.body() or b"{}"
    read = partial(read_npz if npz else read_json, SampleRequest, body, node.settings)
    asked = await node.compute(read, brief=len(body) <= SMALL_BYTES)
    drawn = await samples.draw(node, name, asked, fit, wait, as_npz=as_npz)
    if isinstance(drawn, File):
        return as_response(drawn)
    return npz_response(dict(drawn)) if as_npz else json_response(drawn)
