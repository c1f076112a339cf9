"""Bodies in, as JSON or as arrays, and JSON out."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Mapping
from typing import Any

import pydantic_core
from starlette.responses import Response

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats import npz_body
from gpserve.schemas.base import to_json
from gpserve.schemas.validating import Schema, validated
from gpserve.settings import Settings

# A body up to this size is read on the event loop, and a larger one in a thread.
SMALL_BYTES = 32 * 1024
_PARSED_AT_ONCE_BYTES = 512 * 1024  # in about 3 ms

_ROW_FIELDS = ("x", "y", "y_std", "gradients")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse_json(body: bytes, settings: Settings) -> Any:
    """Parse a body. NaN gets through, so that what refuses it can name its row and column."""
    try:
        if len(body) <= _PARSED_AT_ONCE_BYTES:
            return pydantic_core.from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=True)
        _refuse_bulk(body, settings)
        # A parser holds the interpreter until it calls Python code. So this one does, each number.
        return json.loads(body, parse_float=lambda n: float(n), parse_int=lambda n: int(n))
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"The body is not valid JSON: {error}.") from error


def _refuse_bulk(body: bytes, settings: Settings) -> None:
    """Parsed, "[0]," takes thirty times its size. So count rows and values before parsing."""
    max_rows = max(settings.max_batch_rows, settings.max_points)
    # The rows of x, y and y_std; or the inputs and outputs of a definition, and their parts.
    max_containers = 3 * (max_rows + settings.max_inputs + settings.max_outputs)
    containers, values = _count(body)
    if containers > max_containers or values > settings.max_request_values:
        containers, values = _count(_STRINGS.sub(b"", body))  # names may hold brackets and commas
    settings.enforce("max_request_values", values, "values in the body", "Split the request")
    if containers > max_containers:
        raise TooLargeError(
            f"The body has {containers:,} rows, past the limits of {settings.max_points:,} points "
            f"a prediction and {settings.max_batch_rows:,} rows a batch. Split the request, or "
            "raise GPSERVE_MAX_POINTS or GPSERVE_MAX_BATCH_ROWS on the service."
        )


def _count(body: bytes) -> tuple[int, int]:
    return body.count(b"[") + body.count(b"{"), body.count(b",")


def read_json(schema: type[Schema], body: bytes, settings: Settings) -> Schema:
    """For a route that takes other formats too, and so reads its own body."""
    return validated(schema, parse_json(body, settings))


def read_npz(
    schema: type[Schema], body: bytes, settings: Settings, ignored: Collection[str] = ()
) -> Schema:
    """The rows of the result are `Arrays`. Call it in a thread, as a small body may inflate."""
    row_fields = [field for field in _ROW_FIELDS if field in schema.model_fields]
    fields = npz_body.read(body, settings, row_fields)
    return validated(schema, {name: fields[name] for name in fields if name not in ignored})


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """An answer that skips pydantic, for arrays."""
    return Response(to_json(content), status, headers, "application/json")
