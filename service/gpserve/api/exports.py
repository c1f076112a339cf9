"""The route that exports a model to ONNX."""

from fastapi import Response

from gpserve.api.media import BINARY
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.tables import download_headers

router = new_router(SURROGATE, tag="Export")

_MEDIA_TYPE = "application/octet-stream"


@router.get(
    "/export.onnx",
    response_class=Response,
    responses={200: {"description": "The model.", "content": {_MEDIA_TYPE: {"schema": BINARY}}}},
)
async def export_onnx(
    node: CurrentNode, name: Name, fit: FitNumber = None, wait: Wait = 30
) -> Response:
    """The whole model for ONNX Runtime, with its transforms, blend and calibration.

    Its input is `x` [n, inputs], and its outputs are `mean` and `std` [n, outputs], all float64.
    The file is written from the model in memory, so the answer is never 202, whatever `wait` is.
    """
    served = await node.catalog.served(name, fit)

    def write() -> bytes:
        from gpserve.formats.onnx_export import write_onnx  # onnx would slow down every start

        return write_onnx(served.fitted, served.definition, served.number, node.settings)

    content = await node.compute(write)
    return Response(content, 200, download_headers(f"{name}.onnx", served.number), _MEDIA_TYPE)
