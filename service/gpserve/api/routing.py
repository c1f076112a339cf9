"""What routes are made of: the router, and the parameters that many share."""

from collections.abc import Callable, Coroutine
from functools import cached_property, partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import AfterValidator

from gpserve.api.bodies import SMALL_BYTES, parse_json
from gpserve.errors import InvalidError
from gpserve.runtime.node import Node
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.rows import quoted

SURROGATE = "/v1/surrogates/{name}"

_Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def new_router(prefix: str = "", *, tag: str | None = None, **options: Any) -> APIRouter:
    """A router whose routes read JSON within the limits, and refuse unknown query parameters."""
    tags: list[Any] = [tag] if tag else []
    return APIRouter(prefix=prefix, tags=tags, route_class=_Route, **options)


class _Route(APIRoute):
    def get_route_handler(self) -> _Handler:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if self.path.startswith("/v1/"):
                _refuse_unknown_query(self._query_names, request)
            return await (_with_json_body(handle, request) if self._takes_json else handle(request))

        return checked

    @cached_property
    def _operation(self) -> dict[str, Any]:
        """FastAPI's public account of what this route takes; empty for one that is hidden."""
        paths = get_openapi(title="-", version="-", routes=[self])["paths"]
        return next((each for methods in paths.values() for each in methods.values()), {})

    @cached_property
    def _query_names(self) -> list[str]:
        parameters = self._operation.get("parameters", [])
        return [each["name"] for each in parameters if each["in"] == "query"]

    @cached_property
    def _takes_json(self) -> bool:
        """Whether FastAPI reads the body. A route that reads its own describes it as an extra."""
        content = self._operation.get("requestBody", {}).get("content", {})
        return "application/json" in content and "requestBody" not in (self.openapi_extra or {})


def _refuse_unknown_query(known: list[str], request: Request) -> None:
    """Ignored, `?splt=test` would put test rows in the training split."""
    # A call that never waits does what any `wait` asks of it.
    if unknown := request.query_params.keys() - {*known, "wait"}:
        raise InvalidError(
            f"The query parameter {min(unknown)[:100]!r} is unknown. "
            f"This call takes {quoted(known) or 'none'}; /docs lists the fields of its body."
        )


async def _with_json_body(handle: _Handler, request: Request) -> Response:
    """Take the body for JSON whatever its Content-Type says, so that `curl -d` works.

    That is safe from forms on other sites, because `access` refuses a foreign Origin.
    """
    node, body = await _node(request), await request.body()
    parse = partial(parse_json, body or b"{}", node.settings)
    data = parse() if len(body) <= SMALL_BYTES else await node.compute(parse)
    return await handle(_ParsedRequest(request, data))


class _ParsedRequest(Request):
    """A request as FastAPI needs to see it to use JSON that is already parsed."""

    def __init__(self, request: Request, data: Any) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._original, self._data = request, data

    async def body(self) -> bytes:
        return await self._original.body() or b"{}"

    async def json(self) -> Any:
        return self._data


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


def _not_empty(key: str | None) -> str | None:
    """An unset shell variable gives an empty key, under which all requests would be one."""
    if key is not None and not key.strip('" '):
        raise ValueError(
            "is empty. Give text that is unique to the request, or leave the header out"
        )
    return key


CurrentNode = Annotated[Node, Depends(_node)]
Name = Annotated[
    str, Path(description="The surrogate's name.", openapi_examples={"beam": {"value": "beam"}})
]
Id = Annotated[int, Path(ge=1, le=MAX_INTEGER, openapi_examples={"first": {"value": 1}})]
FitNumber = Annotated[
    int | None,
    Query(
        ge=1,
        le=MAX_INTEGER,
        description="The fit to use. By default the pinned one, else the newest that went live.",
    ),
]
Wait = Annotated[
    float, Query(ge=0, le=300, description="The seconds to wait for the work to end, at most.")
]
Offset = Annotated[int, Query(ge=0, le=MAX_INTEGER, description="How many items to skip.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any unique text. A request repeated with the same key takes effect once.",
    ),
    AfterValidator(_not_empty),
]
