"""Routes for portable archives."""

from typing import Annotated

from fastapi import Query, Response

from gpserve.api.media import BINARY, Uploads
from gpserve.api.routing import SURROGATE, CurrentNode, IdempotencyKey, Name, new_router
from gpserve.api.tables import FORM, download_headers
from gpserve.errors import InvalidError
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.surrogates import NAME_PATTERN, Surrogate
from gpserve.usecases import archives

IMPORT_PATH = "/v1/archives"
router = new_router(tag="Export")

_ZIP = {"application/zip": {"schema": BINARY}}


@router.get(
    f"{SURROGATE}/export.zip",
    response_class=Response,
    responses={200: {"description": "The archive.", "content": _ZIP}},
)
async def export_archive(
    node: CurrentNode,
    name: Name,
    fit: Annotated[
        int | None,
        Query(ge=1, le=MAX_INTEGER, description="Only this fit, and any that it reuses."),
    ] = None,
) -> Response:
    """The whole surrogate in one file: its definition, its evaluations and its fits.

    Another service imports it with POST /v1/archives, and `gpserve.load` predicts from it.
    """
    content = await node.compute(lambda: archives.export(node, name, fit))
    return Response(content, 200, download_headers(f"{name}.zip"), "application/zip")


@router.post(
    IMPORT_PATH,
    status_code=201,
    openapi_extra={
        "requestBody": {"required": True, "content": _ZIP | {"multipart/form-data": FORM}},
        "responses": {"409": {"$ref": "#/components/responses/Problem409"}},
    },
)
async def import_archive(
    node: CurrentNode,
    uploads: Uploads,
    response: Response,
    name: Annotated[
        str | None,
        Query(pattern=f"^{NAME_PATTERN}$", description="By default, the name in the archive."),
    ] = None,
    key: IdempotencyKey = None,
) -> Surrogate:
    """Make a surrogate from an archive. It predicts as the original did, with no new fit."""
    content, *others = uploads.values()
    if others:
        raise InvalidError("The form holds several files. Import one archive at a time.")
    surrogate = await node.compute(lambda: archives.restore(node, content, name, key))
    response.headers["Location"] = f"/v1/surrogates/{surrogate.name}"
    return surrogate
