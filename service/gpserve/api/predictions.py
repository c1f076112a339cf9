"""The route for predictions, and its shortcut."""

import re

import orjson
from fastapi import Request, Response
from starlette.types import Scope, Send

from gpserve.api.access import Headers, reads_only
from gpserve.api.bodies import SMALL_BYTES, read_json, read_npz
from gpserve.api.media import SentNpz, WantedForm, npz_content, npz_response
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, new_router
from gpserve.api.tables import (
    OR_CSV,
    OptionsInQuery,
    SentTable,
    csv_response,
    table_bodies,
)
from gpserve.errors import InvalidError
from gpserve.formats.tables import listings, records
from gpserve.runtime.catalog import Served
from gpserve.runtime.node import Node
from gpserve.schemas.base import to_json
from gpserve.schemas.points import read_points
from gpserve.schemas.predictions import PredictionOptions, PredictionRequest
from gpserve.schemas.rows import Matrix
from gpserve.schemas.tables import PredictedRows
from gpserve.usecases import predictions

PATH = f"{SURROGATE}/predict"
router = new_router(tag="Predictions")

_PATH = re.compile(PATH.format(name="([^/]+)"))
_QUERY = re.compile(rb"(?:fit=([1-9][0-9]{0,8}))?")
_ANY_JSON = (b"*/*", b"application/json")
_BLOCK_VALUES = 50_000

_NPZ_IN = npz_content(
    "`x` is (points, inputs), or each input has a member `x/NAME`, with text for levels. "
    "Any other field of the JSON body is a member too."
)
_NPZ_OUT = npz_content("It holds `fit`, `extrapolated`, `outputs/NAME/mean`, and so on.")


@router.post(
    PATH,
    response_model=PredictedRows,
    responses={200: {"content": OR_CSV["content"] | _NPZ_OUT}},
    openapi_extra=request_body(
        PredictionRequest, table_bodies("xi1,xi2,xi3\n0.5,-1,0.2\n") | _NPZ_IN
    ),
)
@reads_only
async def predict(
    node: CurrentNode,
    name: Name,
    request: Request,
    files: SentTable,
    in_query: OptionsInQuery,
    npz: SentNpz,
    form: WantedForm,
    fit: FitNumber = None,
) -> Response:
    """The mean, standard deviation and interval of each output at each point.

    `mean` is the expectation, also under a transform. `std` covers a new evaluation, so it
    includes fitted noise unless `include_noise` is false. The points may be a table, whose
    columns are matched by name, and the answer may be CSV. Many points are quickest as .npz.
    """
    body, is_npz = npz or await request.body(), npz is not None
    if files is None and in_query:
        sent = "a .npz" if is_npz else "a JSON"
        raise InvalidError(f"With {sent} body, give {min(in_query)} in the body, not in the query.")
    if files is None and not is_npz and form == "json":
        return Response(await _answer(node, name, fit, body), media_type="application/json")
    served = await node.catalog.served(name, fit)

    def read() -> tuple[Matrix, PredictionOptions, records.LeftOut | None]:
        if files is None:
            return *_read(node, served, body, is_npz=is_npz), None
        x, left_out = records.read_points(files, served.definition.inputs, node.settings)
        options = PredictionOptions(**in_query)
        predictions.check_size(node.settings, served, len(x), options)
        return x, options, left_out

    def is_brief() -> bool:
        x, options, _ = read()  # not kept: what waits for a thread holds only its body
        return predictions.is_brief(served, len(x), options)

    def answer() -> Response:
        x, options, left_out = read()
        if form == "json":
            content = _predict_in_blocks(node, served, x, options, left_out)
            return Response(content, media_type="application/json")
        predicted = predictions.predict(node.settings, served, x, options)
        predictions.require_finite(predicted)
        if form == "npz":
            return npz_response({**predicted, **(left_out or {})})
        columns = listings.prediction_columns(
            served.definition, x, predicted["outputs"], predicted["extrapolated"]
        )
        file_name = f"{name}-predictions.csv"
        return csv_response(columns, file_name, fit=served.number, left_out=left_out)

    is_small = files is None and len(body) <= SMALL_BYTES
    return await node.compute(answer, brief=is_small and await node.compute(is_brief, brief=True))


async def answer_directly(
    node: Node, scope: Scope, headers: Headers, body: bytes, send: Send
) -> bool:
    """Answer a plain JSON prediction as `predict` would, but without FastAPI's routing.

    That routing takes as long as a prediction at one point. False means: not such a request.
    """
    if not (
        scope["method"] == "POST"
        and (path := _PATH.fullmatch(scope["path"]))
        and (query := _QUERY.fullmatch(scope["query_string"]))
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept", b"*/*") in _ANY_JSON
    ):
        return False
    scope["route"] = router.routes[0]
    content = await _answer(node, path[1], int(query[1]) if query[1] else None, body)
    about = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
    await send({"type": "http.response.start", "status": 200, "headers": about})
    await send({"type": "http.response.body", "body": content})
    return True


async def _answer(node: Node, name: str, fit: int | None, body: bytes) -> bytes:
    served = await node.catalog.served(name, fit)
    if len(body) > SMALL_BYTES:
        return await node.compute(
            lambda: _predict_in_blocks(node, served, *_read(node, served, body))
        )
    x, request = _read(node, served, body)
    if not predictions.is_quick(served, len(x), request):
        brief = predictions.is_brief(served, len(x), request)
        return await node.compute(lambda: _predict_in_blocks(node, served, x, request), brief=brief)
    predicted = predictions.predict(node.settings, served, x, request)
    content = to_json(predicted)
    if b"null" in content:  # far cheaper than looking at each array
        predictions.require_finite(predicted)
    return content


def _read(
    node: Node, served: Served, body: bytes, *, is_npz: bool = False
) -> tuple[Matrix, PredictionRequest]:
    request = (read_npz if is_npz else read_json)(PredictionRequest, body, node.settings)
    predictions.check_size(node.settings, served, len(request.x), request)
    return read_points(request.x, served.definition), request


def _predict_in_blocks(
    node: Node,
    served: Served,
    x: Matrix,
    request: PredictionOptions,
    left_out: records.LeftOut | None = None,
) -> bytes:
    predicted = predictions.predict(node.settings, served, x, request)
    predictions.require_finite(predicted)
    outputs = {
        name: {quantity: _written(values) for quantity, values in arrays.items()}
        for name, arrays in predicted["outputs"].items()
    }
    return to_json({**predicted, "outputs": outputs, **(left_out or {})})


def _written(values: Matrix) -> orjson.Fragment:
    """An array as JSON. orjson holds the interpreter, so other requests run between blocks."""
    step = max(1, _BLOCK_VALUES * len(values) // values.size)
    blocks = (to_json(values[at : at + step].copy())[1:-1] for at in range(0, len(values), step))
    return orjson.Fragment(b"[%b]" % b",".join(blocks))
