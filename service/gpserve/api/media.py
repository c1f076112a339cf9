"""Which form a body has, and which one the caller wants back."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from gpserve.errors import InvalidError
from gpserve.formats import npz_body

Form = Literal["json", "csv", "npz"]

BINARY = {"type": "string", "format": "binary"}

_MAX_FILES = 4
_FORMS: dict[str, Form] = {"text/csv": "csv", npz_body.MEDIA_TYPE: "npz"}
_QUALITY = re.compile(r";\s*q=(\d(?:\.\d*)?)")
_OR_NPZ = f"`npz` gives NumPy's arrays, as does the header `Accept: {npz_body.MEDIA_TYPE}`."
_OR_CSV = "`csv` gives a table, as does the header `Accept: text/csv`."


def npz_content(members: str) -> dict[str, Any]:
    """The media type of a .npz file, for the OpenAPI document."""
    description = f"A file of `numpy.savez`, with no pickle. {members}"
    return {npz_body.MEDIA_TYPE: {"schema": BINARY | {"description": description}}}


def npz_response(content: Mapping[str, Any]) -> Response:
    return Response(npz_body.write(content), media_type=npz_body.MEDIA_TYPE)


def media_type(request: Request) -> str:
    return _bare(request.headers.get("content-type", ""))


async def _uploaded_files(request: Request) -> dict[str, bytes]:
    """The files of a form by name, or else the body as one file."""
    if media_type(request) != "multipart/form-data":
        return {"the body": await request.body()}
    await request.body()  # kept, so that it can be read again
    try:
        form = await request.form(max_files=_MAX_FILES, max_fields=_MAX_FILES)
    except (HTTPException, ValueError) as error:
        cause = getattr(error, "detail", error)
        raise InvalidError(f"The form cannot be read: {cause}") from error
    try:
        files = {}
        for count, (field, part) in enumerate(form.multi_items(), 1):
            if not isinstance(part, UploadFile):  # ignoring split=test would do harm
                raise InvalidError(
                    f"The form's field {field[:100]!r} is not a file. "
                    "Attach a file as in -F file=@NAME, and put options in the URL's query."
                )
            files[f"file {count} ({(part.filename or '')[:100]})"] = await part.read()
    finally:
        await form.close()
    if not files:
        raise InvalidError("The form holds no file. Attach one, as in -F file=@NAME.")
    return files


Uploads = Annotated[dict[str, bytes], Depends(_uploaded_files)]


async def _sent_npz(request: Request, uploads: Uploads) -> bytes | None:
    """The body or a form's file, by its Content-Type or its first bytes: curl names no type."""
    sent, (content, *others) = media_type(request), uploads.values()
    if sent == npz_body.MEDIA_TYPE:
        return content
    if sent.endswith("json") or not any(map(npz_body.looks_like_one, uploads.values())):
        return None
    if others:
        raise InvalidError("The form holds a .npz file among others. Send it by itself.")
    return content


def accepted(request: Request) -> Form:
    """The caller's first choice, or JSON if that is not one of ours."""
    choices = request.headers.get("accept", "").split(",")
    first = max(choices, key=lambda each: float(q[1]) if (q := _QUALITY.search(each)) else 1)
    return _FORMS.get(_bare(first), "json")


def _bare(header: str) -> str:
    return header.partition(";")[0].strip().lower()


async def _wanted_form(
    request: Request,
    format: Annotated[Form | None, Query(description=f"{_OR_CSV} {_OR_NPZ}")] = None,
) -> Form:
    return format or accepted(request)


async def _wants_csv(
    request: Request,
    format: Annotated[Literal["json", "csv"] | None, Query(description=_OR_CSV)] = None,
) -> bool:
    return (format or accepted(request)) == "csv"


async def _wants_npz(
    request: Request,
    format: Annotated[Literal["json", "npz"] | None, Query(description=_OR_NPZ)] = None,
) -> bool:
    return (format or accepted(request)) == "npz"


SentNpz = Annotated[bytes | None, Depends(_sent_npz)]
WantedForm = Annotated[Form, Depends(_wanted_form)]
WantsCsv = Annotated[bool, Depends(_wants_csv)]
WantsNpz = Annotated[bool, Depends(_wants_npz)]
