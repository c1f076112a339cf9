"""The path under which a proxy serves the service, as in https://example.org/PREFIX/v1."""

import re
from urllib.parse import unquote, urlsplit

from starlette.types import Scope

from gpserve.api.access import Headers
from gpserve.errors import InvalidError
from gpserve.settings import PREFIX_PATTERN


def take_prefix(scope: Scope, headers: Headers, configured: str) -> str:
    """The request's prefix, which is no longer in its path afterwards."""
    if (stripped := headers.get(b"x-forwarded-prefix")) is not None:
        prefix = stripped.decode("latin-1")
        if not re.fullmatch(PREFIX_PATTERN, prefix):
            raise InvalidError("X-Forwarded-Prefix must be a path, such as /gpserve.")
        return prefix.removesuffix("/")
    prefix = scope.get("root_path") or configured
    decoded = unquote(prefix)  # as the path is
    if prefix and f"{scope['path']}/".startswith(f"{decoded}/"):
        scope["path"] = scope["path"].removeprefix(decoded) or "/"
    return prefix


def public_location(location: bytes, prefix: str) -> bytes:
    """A `Location` as the client must ask for it.

    It names no scheme and no host, since only a proxy knows those. Routes give a path within the
    service; the redirect for a trailing slash gives a whole URL, which has the prefix already.
    """
    if location.startswith(b"/"):
        return prefix.encode() + location
    return urlsplit(location)._replace(scheme=b"", netloc=b"").geturl()
