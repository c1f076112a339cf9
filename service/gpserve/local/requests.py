"""Keyword arguments as the bodies of requests, checked as a service checks them."""

from typing import Any

import orjson

from gpserve.client.connection import as_json, given
from gpserve.errors import InvalidError
from gpserve.schemas.rows import quoted
from gpserve.schemas.validating import Schema, validated


def as_request(schema: type[Schema], /, **fields: Any) -> Schema:
    """What a service would read, had the client sent these fields."""
    if unknown := fields.keys() - schema.model_fields:
        known = list(schema.model_fields)
        raise InvalidError(
            f"There is no option {min(unknown)!r}. There are {quoted(known, most=len(known))}."
        )
    try:
        return validated(schema, orjson.loads(as_json(given(fields))))
    except orjson.JSONEncodeError as error:
        raise InvalidError(f"Options must be numbers, texts, lists or dicts: {error}.") from error
