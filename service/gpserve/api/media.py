"""Which form a body has, and which one the caller wants back."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response

from gpserve.formats import npz_body

Form = Literal["json", "csv", "npz"]

BINARY = {"type": "string", "format": "binary"}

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


async def sent_npz(request: Request) -> bool:
    """By its Content-Type, or else by its first bytes, since curl names no type by default."""
    sent = media_type(request)
    return sent == npz_body.MEDIA_TYPE or (
        not sent.endswith("json") and npz_body.looks_like_one(await request.body())
    )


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


SentNpz = Annotated[bool, Depends(sent_npz)]
WantedForm = Annotated[Form, Depends(_wanted_form)]
WantsCsv = Annotated[bool, Depends(_wants_csv)]
WantsNpz = Annotated[bool, Depends(_wants_npz)]
