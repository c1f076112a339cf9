"""Who may do what. A request needs the write token unless it is known only to read."""

import base64
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from fastapi.routing import iter_route_contexts
from pydantic import SecretStr
from starlette.routing import BaseRoute, compile_path
from starlette.types import Scope

from gpserve.errors import ForbiddenError, StartupError, UnauthorizedError
from gpserve.settings import Settings

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Headers = dict[bytes, bytes]

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_reading_endpoints: set[object] = set()


def reads_only(endpoint: Endpoint) -> Endpoint:
    """Let the read token call this POST route."""
    _reading_endpoints.add(endpoint)
    return endpoint


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refuse_open_network(settings: Settings) -> None:
    if not settings.has_token and not is_loopback(settings.host):
        raise StartupError(
            f"On {settings.host!r}, others could reach this service, so it needs a token. "
            "Make one with\n\n"
            "    export GPSERVE_TOKEN=$(openssl rand -hex 32)\n\n"
            'and have clients send it as "Authorization: Bearer TOKEN".'
        )


class Guard:
    def __init__(self, settings: Settings, routes: Sequence[BaseRoute]) -> None:
        self._settings = settings
        self._write_digest = _digest_of(settings.token)
        self._read_digest = _digest_of(settings.read_token)
        self._reading_paths = [
            compile_path(str(route.path))[0]
            for route in iter_route_contexts(routes)
            if route.endpoint in _reading_endpoints
        ]

    def check(self, scope: Scope, headers: Headers) -> None:
        """Raise unless the request may go on. Notes in `request.state.may_write` who it is."""
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        self._refuse_other_sites(headers, host)
        if self._settings.has_token:
            may_write = self._authenticate(headers)
        else:
            self._refuse_other_hosts(host)
            may_write = True
        if not may_write and not self._only_reads(scope["method"], scope["path"]):
            raise ForbiddenError("The read token cannot change anything. Use GPSERVE_TOKEN.")
        scope.setdefault("state", {})["may_write"] = may_write

    def _refuse_other_sites(self, headers: Headers, host: str) -> None:
        """A browser sends its user's credentials along with requests that any page makes."""
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            own = (f"http://{host}", f"https://{host}")
            if origin not in own and origin not in self._settings.allowed_origins:
                raise ForbiddenError(
                    f"A page at {origin[:200]!r} may not use this service. If that is the "
                    "service's own address behind a proxy, add it to GPSERVE_ALLOWED_ORIGINS."
                )
        elif (
            # An image or a frame names no Origin. Only a link that the user follows is let in.
            headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
            and headers.get(b"sec-fetch-dest") != b"document"
        ):
            raise ForbiddenError(
                "A page on another site may link to this service, but not load it."
            )

    def _refuse_other_hosts(self, host: str) -> None:
        """Against DNS rebinding, in which a site points its own name at 127.0.0.1."""
        name = _without_port(host)
        if not is_loopback(name) and name not in self._settings.allowed_hosts:
            raise ForbiddenError(
                f"Without a token, this service answers only as localhost, not as {name[:200]!r}. "
                "Set GPSERVE_TOKEN, or add the name to GPSERVE_ALLOWED_HOSTS."
            )

    def _authenticate(self, headers: Headers) -> bool:
        """Whether the caller may write."""
        # Digests are compared, so that not even a token's length shows in the time taken.
        given = hashlib.sha256(_token_in(headers.get(b"authorization", b""))).digest()
        may_write = hmac.compare_digest(given, self._write_digest)
        if not (hmac.compare_digest(given, self._read_digest) | may_write):
            raise UnauthorizedError(
                'Send the token as "Authorization: Bearer TOKEN", or as the password of HTTP Basic.'
            )
        return may_write

    def _only_reads(self, method: str, path: str) -> bool:
        if method == "POST":
            return any(pattern.fullmatch(path) for pattern in self._reading_paths)
        return method in _SAFE_METHODS


def _digest_of(token: SecretStr | None) -> bytes:
    """With no token, a value that no digest equals."""
    return hashlib.sha256(token.get_secret_value().encode()).digest() if token else b""


def _token_in(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return b""


@lru_cache(maxsize=64)
def _without_port(host: str) -> str:
    return re.sub(r":\d*$", "", host).removeprefix("[").removesuffix("]")
