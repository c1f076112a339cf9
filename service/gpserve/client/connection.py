"""HTTP for the client: the address and the token, safe retries, polling, and errors."""

import os
import random
import ssl
import uuid
from collections.abc import Callable, Mapping
from itertools import count
from time import sleep
from typing import Any, Self

import httpx
import orjson
from pydantic import BaseModel

from gpserve.errors import InvalidError, ServiceError, UnavailableError, error_for
from gpserve.formats import npz_body

WAIT_SECONDS = 30  # how long the service is asked to hold a request whose work goes on

_WORTH_RETRYING = (408, 429, 502, 503, 504)
_LONGEST_PAUSE = 10.0
_LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")


class NoServiceError(UnavailableError):
    """Nothing answers at the address."""


class Connection:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 8,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """Connect to `url`, by default GPSERVE_URL or the local service.

        `token` defaults to GPSERVE_TOKEN, else GPSERVE_READ_TOKEN. `timeout` is the seconds that
        one request may take, and `retries` how often one is repeated.
        """
        env = os.environ.get
        address = _parse(url or env("GPSERVE_URL") or _local_address())
        token = token or address.password or env("GPSERVE_TOKEN") or env("GPSERVE_READ_TOKEN")
        if token and not token.strip().isprintable():  # httpx would quote it in its error
            raise InvalidError("The token holds a line break or another control character.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.retries = retries
        self.on_retry: Callable[[str], object] | None = None  # is told the trouble, before a pause
        self._has_answered = False
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {token.strip()}".encode()} if token else None,
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
            # Certificates take 20 ms to load. Plain HTTP gets a context that trusts none.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=address.host not in _LOCAL_HOSTS,  # a proxy cannot reach this machine
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: object = None,
        content: bytes | None = None,
        files: Any = None,
        arrays: Mapping[str, Any] | None = None,
        wants_arrays: bool = False,
        key: str | None = None,
    ) -> httpx.Response:
        """Make any call of the API. Parameters that are None are left out.

        A POST carries an idempotency `key`, by default a new one, so that repeating it can do no
        harm. `arrays` are sent as a .npz file, and `wants_arrays` asks for one.
        """
        headers = {"Idempotency-Key": key or uuid.uuid4().hex} if method == "POST" else {}
        if json is not None:
            content, headers["Content-Type"] = as_json(json), "application/json"
        if arrays is not None:
            content, headers["Content-Type"] = npz_body.write(arrays), npz_body.MEDIA_TYPE
        if wants_arrays:
            headers["Accept"] = npz_body.MEDIA_TYPE
        request = self._http.build_request(
            method,
            path,
            params=given(params) or None,
            content=content,
            files=files,
            headers=headers,
        )
        return self._send(request)

    def result(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        **body: Any,
    ) -> httpx.Response:
        """Make a call whose work may outlast a request, and wait for its result."""
        waiting = {**(params or {}), "wait": WAIT_SECONDS}
        response = self.request(method, path, params=waiting, **body)
        while response.status_code == httpx.codes.ACCEPTED:
            # Only the path is taken, so that the token goes nowhere else.
            location = httpx.URL(response.headers["Location"]).copy_set_param("wait", WAIT_SECONDS)
            # Under a path prefix, it may begin with that, and so does the address.
            _, root, rest = location.raw_path.decode().rpartition("/v1/surrogates/")
            response = self.request("GET", "/" + (root + rest).lstrip("/"))
        return response

    def _send(self, request: httpx.Request) -> httpx.Response:
        for attempt in count():
            is_last = attempt >= self.retries
            pause = min(0.25 * 2 ** min(attempt, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
            try:
                response = self._http.send(request)
            except httpx.TransportError as error:
                trouble = str(error) or type(error).__name__
                # A service that has answered may be restarting. One that never has is not there.
                refused = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if is_last or (refused and not self._has_answered):
                    raise NoServiceError(
                        f"No service answers at {self.url} ({trouble}). "
                        "Start one with `gpserve serve`, or set GPSERVE_URL to its address."
                    ) from error
            else:
                self._has_answered = True
                # The attempt whose answer was lost may have done the deleting.
                gone = attempt > 0 and request.method == "DELETE" and response.status_code == 404
                if response.is_success or gone:
                    break
                if is_last or not _is_worth_retrying(response):
                    raise _error_in(response)
                trouble = response.reason_phrase
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, min(int(asked), 60))
            if self.on_retry:
                self.on_retry(trouble)
            sleep(pause)
        return response


def given(values: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (values or {}).items() if value is not None}


def as_json(content: object) -> bytes:
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _local_address() -> str:
    port = os.environ.get("GPSERVE_PORT", "")
    # Kubernetes sets it to tcp://ADDRESS beside a Service named gpserve, which is not our setting.
    return f"127.0.0.1:{port if port and '://' not in port else 8000}"


def _parse(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidError("The service's address must be a URL such as http://127.0.0.1:8000.")
    return address


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else value.tolist()


def _is_ours(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Type") == "application/problem+json")


def _is_worth_retrying(response: httpx.Response) -> bool:
    if response.status_code == httpx.codes.SERVICE_UNAVAILABLE and _is_ours(response):
        return "Retry-After" in response.headers  # a job that failed has none
    return response.status_code in _WORTH_RETRYING


def _error_in(response: httpx.Response) -> ServiceError:
    if _is_ours(response):
        return error_for(response.status_code)(response.json()["detail"])
    return NoServiceError(
        f"{response.url.copy_with(query=None)} answered {response.status_code} "
        f"{response.reason_phrase}, and not as gpserve would. Check the address."
    )
