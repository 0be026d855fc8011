"""Requests to the service: how they are sent and repeated, and how their failures are raised."""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from fairloop import config
from fairloop.errors import FairloopError, InputError, NotFoundError, NotReadyError, TooLargeError

POLL_SECONDS = 20
_ERRORS: dict[int, type[FairloopError]] = {404: NotFoundError, 409: NotReadyError, 413: TooLargeError}


class Transport:
    def __init__(
        self, url: str | None = None, token: str | None = None, campaign: str | None = None, *, patience: float = 60
    ) -> None:
        self.url = (url or config.service_url()).rstrip("/")
        self.id = campaign
        self._patience = patience
        self._token = token or config.token()
        self._http = urllib3.PoolManager(retries=False, maxsize=8)

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Call any route that answers in JSON.

        Args:
            method: Such as "GET".
            path: Such as "/v1/campaigns".
            **options: As for `request`.

        Returns:
            The answer.

        Example:
            >>> campaign.call("GET", campaign.path())["budget"]["spent"]
            10
        """
        return dict(orjson.loads(self.request(method, path, **options).data or b"{}"))

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        json: Any = None,
        body: bytes | memoryview | Path | None = None,
        headers: dict[str, str] | None = None,
        repeatable: bool = True,
        allow: tuple[int, ...] = (),
    ) -> urllib3.BaseHTTPResponse:
        """Call any route. A failure raises the `FairloopError` that fits it.

        Args:
            method: Such as "GET".
            path: Such as "/v1/campaigns".
            query: Parameters to add to the address.
            json: A value to send as JSON.
            body: Bytes or a file to send as they are, after any JSON.
            headers: Further headers.
            repeatable: Whether the call may be sent again when it is unknown if it arrived.
            allow: Statuses to return, not raise.

        Returns:
            The answer.

        Example:
            >>> client.request("GET", "/v1/campaigns/none", allow=(404,)).status
            404
        """
        given = urlencode({name: value for name, value in (query or {}).items() if value is not None})
        url = f"{self.url}{path}{'?' * bool(given)}{given}"
        deadline, pause = time.monotonic() + self._patience, 0.05
        while True:
            try:
                response = self._send(method, url, json, body, headers or {})
                if response.status < 300 or response.status in allow:
                    return response
                failure = _failure(response)
                may_retry = response.status == 503 or (repeatable and response.status in (502, 504))
                if wait := response.headers.get("Retry-After"):
                    pause = urllib3.Retry().parse_retry_after(wait)
            except urllib3.exceptions.LocationValueError:
                raise InputError(f"{self.url!r} is not a URL such as http://127.0.0.1:8000.") from None
            except urllib3.exceptions.HTTPError as error:
                failure = FairloopError(f"Cannot reach Fairloop at {self.url}. Is `fairloop serve` running?")
                may_retry = repeatable or isinstance(error, urllib3.exceptions.ConnectTimeoutError)
            if not may_retry or time.monotonic() + pause > deadline:
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, 1.0)

    def _send(
        self, method: str, url: str, json: Any, body: bytes | memoryview | Path | None, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        kind = "application/json" if json is not None and body is None else "application/octet-stream"
        headers = {"Content-Type": kind} | headers | {"Authorization": f"Bearer {self._token}"}
        timeout = urllib3.Timeout(connect=5, read=POLL_SECONDS + 10 if url.count("/batch?") else 600)
        content: Any = None if json is None else orjson.dumps(json, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
        if body is not None:
            head, size = content or b"", body.stat().st_size if isinstance(body, Path) else len(body)
            headers |= {"Content-Length": str(len(head) + size), "Fairloop-Json-Length": str(len(head))}
            content = chain([head], _pieces(body))
        return self._http.request(method, url, body=content, headers=headers, timeout=timeout)


def _pieces(body: bytes | memoryview | Path) -> Iterator[bytes | memoryview]:
    if not isinstance(body, Path):
        yield body
        return
    with body.open("rb") as file:
        yield from iter(partial(file.read, 2**20), b"")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _failure(response: urllib3.BaseHTTPResponse) -> FairloopError:
    if not response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return FairloopError(f"The server answered {response.status}, and not as Fairloop does. Check the URL.")
    problem = orjson.loads(response.data)
    if response.status in (400, 422):
        return InputError(problem["detail"], problem.get("errors"))
    return _ERRORS.get(response.status, FairloopError)(problem["detail"])
