"""The OpenAPI document: what FastAPI derives from the routes, and what all routes share."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gpserve.api.problems import MEDIA_TYPE
from gpserve.errors import error_for
from gpserve.schemas.base import Problem

DESCRIPTION = """\
Gaussian-process surrogates for slow simulators.

1. **Create a surrogate**, naming the simulator's inputs and outputs.
2. **Add evaluations**: the runs that you have.
3. **Start a fit**. With `{}` as its options, everything is chosen from the data.
4. **Predict**, with a standard deviation and an interval.

All numbers are in your own units. Errors are RFC 9457 problems whose `detail` names the cause and
the remedy. The examples here work on the surrogate `beam`, which `gpserve serve --demo` provides.
"""

_REFERENCE = "#/components/schemas/{model}"
_referenced: dict[type[BaseModel], None] = {Problem: None}


def request_body(schema: type[BaseModel], other: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body: JSON, or `other` media types."""
    _referenced[schema] = None
    as_json = {"schema": {"$ref": _REFERENCE.format(model=schema.__name__)}}
    content = {"application/json": as_json, **(other or {})}
    return {"requestBody": {"required": True, "content": content}}


def describe(api: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=api.title,
        version=api.version,
        description=DESCRIPTION,
        routes=api.routes,
        separate_input_output_schemas=False,
    )
    components = document["components"]
    _, extra = models_json_schema([(s, "validation") for s in _referenced], ref_template=_REFERENCE)
    schemas = dict(sorted((extra["$defs"] | components["schemas"]).items()))
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    components["schemas"] = schemas
    components["responses"] = {}
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic", "description": "The token is the password."},
    }
    document["security"] = [{"bearer": []}, {"basic": []}, {}]  # a local service needs no token
    document["paths"]["/health"]["get"]["security"] = []
    for path, operations in document["paths"].items():
        for operation in operations.values():
            _show_examples(operation, schemas)
            answers = operation["responses"]
            answers.pop("422", None)  # FastAPI's own, which we never send
            for status in _statuses(path, operation):
                components["responses"][f"Problem{status}"] = _problem(status)
                answers.setdefault(str(status), {"$ref": f"#/components/responses/Problem{status}"})
    return document


def _show_examples(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Put a body's first example where tools look for it."""
    for content in operation.get("requestBody", {}).get("content", {}).values():
        name = content.get("schema", {}).get("$ref", "").rpartition("/")[2]
        if (examples := schemas.get(name, {}).get("examples")) and "examples" not in content:
            content.setdefault("example", examples[0])


def _statuses(path: str, operation: dict[str, Any]) -> Iterator[int]:
    takes_body = "requestBody" in operation
    if path != "/health":
        yield from (401, 403)
    if "{" in path:
        yield from (404, 409, 413, 429)
    if takes_body:
        yield from (409, 413, 415) if path.startswith("/v1/surrogates") else (413, 415)
    if takes_body or path.startswith("/v1/"):
        yield 422
    yield 503


def _problem(status: int) -> dict[str, Any]:
    error = error_for(status)
    schema = {"$ref": _REFERENCE.format(model=Problem.__name__)}
    answer: dict[str, Any] = {
        "description": error.title,
        "content": {MEDIA_TYPE: {"schema": schema}},
    }
    if error.retry_after:
        seconds = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
        answer["headers"] = {"Retry-After": seconds}
    return answer
