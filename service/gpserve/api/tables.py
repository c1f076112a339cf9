"""Tables in a request, CSV in an answer, and the route that previews a table."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response

from gpserve.api.access import reads_only
from gpserve.api.media import BINARY, SentNpz, Uploads, media_type
from gpserve.api.routing import CurrentNode, new_router
from gpserve.errors import InvalidError
from gpserve.formats.tables.names import split_names
from gpserve.formats.tables.numbers import DECIMAL_MARKS
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.ranges import split_fields
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.records import LeftOut
from gpserve.formats.tables.writer import Column, write_csv
from gpserve.schemas.tables import TablePreview

router = new_router("/v1/tables", tag="Evaluations")

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FORM = {"schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}}

# The `responses` entry of a route that can answer with CSV.
OR_CSV: dict[str, Any] = {"content": {"text/csv": {"schema": {"type": "string"}}}}

_LOOKS_LIKE_JSON = re.compile(rb'\s*(\{|\[\s*[\[{"\]\d-])')
_FOR_TABLES = "As in the JSON body, for points that are sent as a table."


def table_bodies(example: str) -> dict[str, Any]:
    """The media types of a table, for the OpenAPI document."""
    return {
        "text/csv": {"schema": {"type": "string"}, "example": example},
        XLSX: {"schema": BINARY},
        "multipart/form-data": FORM,
    }


async def _sent_table(
    request: Request,
    uploads: Uploads,
    npz: SentNpz,
    names: Annotated[
        str | None,
        Query(description="For a table with no header: its columns' names, as a line of CSV."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Query(description="For a table that leaves it open whether 1,250 is 1.25 or 1250."),
    ] = None,
    sheet: Annotated[
        str | None, Query(description="For a workbook that holds several tables.")
    ] = None,
    field: Annotated[
        list[str] | None,
        Query(max_length=50, description="A field's columns: NAME=FIRST..LAST. May be repeated."),
    ] = None,
    over: Annotated[
        str | None, Query(description="For a long table: its columns of coordinates, as CSV.")
    ] = None,
    gradients: Annotated[
        bool | None,
        Query(description="true takes dy/dx and dy_dx as well as d(y)/d(x), and false none."),
    ] = None,
) -> Files | None:
    """The table in the request, or None for JSON or .npz. curl names no type by default."""
    body, sent = await request.body(), media_type(request)
    if not body:
        raise InvalidError("The body is empty. Send JSON, or a table.")
    if npz or sent.endswith("json") or (sent != "text/csv" and _LOOKS_LIKE_JSON.match(body)):
        return None
    if sent == "application/x-www-form-urlencoded" and not re.search(rb"[\r\n]", body):
        raise InvalidError(
            "The body is neither a JSON object nor a table with several lines. "
            "curl -d drops a file's line ends: use --data-binary @FILE."
        )
    try:
        given, axes = split_names(names or ""), None if over is None else split_names(over)
    except csv.Error as error:
        raise InvalidError("names and over must each be one line of CSV.") from error
    mark, fields = (
        decimal and DECIMAL_MARKS[decimal],
        None if field is None else split_fields(field),
    )
    return Files(uploads, given or None, mark, sheet, fields, axes, gradients)


async def _options_in_query(
    level: Annotated[float | None, Query(gt=0, lt=1, description=_FOR_TABLES)] = None,
    include_noise: Annotated[bool | None, Query(description=_FOR_TABLES)] = None,
    mean_only: Annotated[bool | None, Query(description=_FOR_TABLES)] = None,
    include: Annotated[Literal["gradient"] | None, Query(description=_FOR_TABLES)] = None,
    outputs: Annotated[list[str] | None, Query(description=_FOR_TABLES)] = None,
) -> dict[str, Any]:
    """A table has no place for a prediction's options."""
    options = {
        "level": level,
        "include_noise": include_noise,
        "mean_only": mean_only,
        "outputs": outputs,
    }
    given = {name: value for name, value in options.items() if value is not None}
    return given | ({"include": [include]} if include else {})


OptionsInQuery = Annotated[dict[str, Any], Depends(_options_in_query)]
SentTable = Annotated[Files | None, Depends(_sent_table)]


def csv_response(
    columns: Iterable[Column],
    file_name: str,
    *,
    status: int = 200,
    fit: int | None = None,
    left_out: LeftOut | None = None,
) -> Response:
    """A table to download. What JSON would say beside the rows goes in headers."""
    headers = download_headers(file_name, fit)
    if left_out and left_out["ignored_columns"]:
        headers["Gpserve-Ignored-Columns"] = _header_list(left_out["ignored_columns"])
    if left_out and left_out["notes"]:
        headers["Gpserve-Notes"] = _header_list(left_out["notes"])
    return Response(write_csv(columns), status, headers, "text/csv")


def download_headers(file_name: str, fit: int | None = None) -> dict[str, str]:
    """`file_name` is made of a surrogate's name, which needs no escaping."""
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return headers if fit is None else headers | {"Gpserve-Fit": str(fit)}


def _header_list(items: list[str]) -> str:
    """JSON, cut to a size that proxies pass."""
    items = items[:100]
    while len(text := json.dumps(items)) > 1_500:
        items.pop()
    return text.replace("\x7f", "\\u007f")


@router.post(
    "/preview",
    openapi_extra={
        "requestBody": {"required": True, "content": table_bodies("load,stress\n1.5,120\n2,160\n")}
    },
)
@reads_only
async def preview_table(node: CurrentNode, files: SentTable) -> TablePreview:
    """Read a table as an upload would, and store nothing: its columns, and its first rows."""
    if files is None:
        raise InvalidError("Send a table: CSV, TSV, blank-separated text or xlsx. This is not one.")
    return await node.compute(lambda: preview(files.read(node.settings), files.fields, files.over))
