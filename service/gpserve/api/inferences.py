"""Routes for matching measurements."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from gpserve.api.access import reads_only
from gpserve.api.analyses import MAY_BE_PENDING, as_response
from gpserve.api.bodies import SMALL_BYTES, read_json
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.tables import SentTable, table_bodies
from gpserve.errors import InvalidError
from gpserve.formats.tables.measurements import Statements, read_measurements
from gpserve.schemas.inferences import Inference, NewInference, ReadMeasurements
from gpserve.usecases import fit_context, inferences, surrogates

router = new_router(f"{SURROGATE}/inferences", tag="Inferences")

_TABLE = table_bodies("output,value,std\ntip_deflection,11.2,0.1\n")
_STD = "The noise: a number, a percentage or a column, after `OUTPUT=` for one output. They add up."
_Texts = list[str] | None


@router.post(
    "",
    response_model=Inference,
    responses=MAY_BE_PENDING,
    openapi_extra=request_body(NewInference),
)
@reads_only
async def infer(
    node: CurrentNode, name: Name, request: Request, fit: FitNumber = None, wait: Wait = 30
) -> Response:
    """The posterior of the inputs that no measurement gives, with their distributions as the prior.

    It counts the measurements' noise, the surrogate's error and a model discrepancy.
    """
    body = await request.body()
    read = partial(read_json, NewInference, body, node.settings)
    asked = await node.compute(read, brief=len(body) <= SMALL_BYTES)
    return as_response(await inferences.infer(await fit_context.load(node, name, fit, wait), asked))


@router.post("/preview", openapi_extra={"requestBody": {"required": True, "content": _TABLE}})
@reads_only
async def preview_measurements(
    node: CurrentNode,
    name: Name,
    files: SentTable,
    known: Annotated[_Texts, Query(max_length=500, description="A setting: INPUT=VALUE.")] = None,
    std: Annotated[_Texts, Query(max_length=500, description=_STD)] = None,
    variance: Annotated[_Texts, Query(max_length=500, description="As `std`, squared.")] = None,
) -> ReadMeasurements:
    """Read a table of measurements into those that an inference takes. Nothing is stored."""
    if files is None:
        raise InvalidError("Send a table: CSV, TSV, blank-separated text or xlsx. This is not one.")
    stated = Statements(known or (), std or (), variance or ())

    def read() -> ReadMeasurements:
        definition = surrogates.get_definition(node, name)
        return read_measurements(files, definition, stated, node.settings)

    return await node.compute(read)
