"""The page's addresses."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from gpserve.api.routing import CurrentNode, new_router
from gpserve.errors import NotFoundError, ServiceError
from gpserve.figures.ticks import number
from gpserve.formats.export import FORMATS
from gpserve.schemas.base import to_json
from gpserve.schemas.wording import counted
from gpserve.settings import VERSION
from gpserve.web import pages

router = new_router(include_in_schema=False)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}
# Spelt out, because Windows may register .js as text, which browsers refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}


def _number(value: float, digits: int = 3) -> str:
    """With a hyphen for minus, so that it can be pasted anywhere."""
    return number(value, digits).replace("\N{MINUS SIGN}", "-")


_templates = Environment(
    loader=PackageLoader("gpserve.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"version": VERSION, "counted": counted, "export_formats": FORMATS}
_templates.filters |= {"number": _number, "thousands": "{:,}".format}


def _page(request: Request, template: str, context: dict[str, Any], status: int = 200) -> Response:
    root = quote(request.scope.get("root_path", "").rstrip("/"), safe="/%@")
    html = _templates.get_template(template).render(
        context, root=root, may_write=request.state.may_write
    )
    return HTMLResponse(html, status, _HEADERS)


@router.get("/")
def show_surrogates(node: CurrentNode, request: Request) -> Response:
    return _page(request, "index.html", pages.index(node))


@router.get("/new")
def show_upload(request: Request) -> Response:
    return _page(request, "new.html", {})


@router.get("/surrogates/{name}")
async def show_surrogate(
    node: CurrentNode, request: Request, name: str, view: Annotated[pages.View, Query()]
) -> Response:
    try:
        context = await pages.surrogate(node, name, view)
    except ServiceError as error:
        context = {"error": error, "name": view.query() and name}
        return _page(request, "error.html", context, error.status)
    return _page(request, "surrogate.html", context)


@router.get("/surrogates/{name}/layout")
async def read_layout(node: CurrentNode, name: str, output: str) -> Response:
    found = await node.compute(partial(pages.layout, node, name, output))
    return Response(to_json(found), media_type="application/json")


@router.get("/static/{file}")
def read_static_file(file: str) -> Response:
    if (path := _STATIC.get(file)) is None:
        raise NotFoundError(f"The page has no file {file[:200]!r}.")
    headers = {"Cache-Control": "no-cache"}  # or an upgrade would leave old scripts behind
    return FileResponse(path, headers=headers, media_type=_MEDIA_TYPES[path.suffix])
