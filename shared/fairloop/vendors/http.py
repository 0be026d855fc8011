"""HTTP to other people's servers. No error quotes more of a URL than its host: the rest may be a secret."""

import io
import re
import secrets
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from email.message import Message
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple
from urllib.parse import unquote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import urllib3
from urllib3 import exceptions

from fairloop import __version__
from fairloop.errors import FairloopError, InputError

_MAX_URL_LENGTH = 2000
_CONNECT_SECONDS = 10
_MAX_HEADER_BYTES = 2**18  # interim answers such as `100 Continue` count too
_MAX_BODY_BYTES = 2**28
_CHUNK_BYTES = 2**14  # one TLS record
_MAX_REASON_LENGTH = 300
_TUNNEL_REFUSAL = re.compile(r"Tunnel connection failed: (\d+)")  # as `http.client` words it


class VendorError(FairloopError):
    """A call failed. `status` is None if no answer came; `unsent` is true if the request surely never arrived.

    The server's own `reason` may quote a row, so it is for the operator and not for the log.
    """

    def __init__(
        self, message: str, status: int | None = None, *, retry_after: float = 0, unsent: bool = False, reason: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.unsent = status, retry_after, unsent
        self.reason = "".join(filter(str.isprintable, " ".join(reason.split())[:_MAX_REASON_LENGTH]))

    @property
    def explained(self) -> str:
        return f"{self} It says: {self.reason}" if self.reason else str(self)


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes


def check_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urllib3.util.parse_url(url)
    except exceptions.LocationParseError:
        parts = urllib3.util.Url()
    is_plain = len(url) <= _MAX_URL_LENGTH and url.isprintable() and " " not in url
    if not (is_plain and parts.scheme in ("http", "https") and parts.host):
        raise InputError("The URL must start with http:// or https://, name a host and hold no spaces.")
    if parts.auth:
        raise InputError("The URL must not hold a user name or a password.")
    return url


def origin(url: str) -> str:
    """The part of a URL that is safe to show."""
    parts = urllib3.util.parse_url(url)
    return f"{parts.scheme}://{parts.netloc}"


class _BoundedSocket(io.RawIOBase):
    """A socket with one deadline for the whole exchange, and a limit on the bytes read.

    A socket's own timeout starts anew with each byte, so it never ends an answer that trickles.
    """

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock, self._deadline, self.bytes_left = sock, deadline, _MAX_HEADER_BYTES

    def _shorten_timeout(self) -> None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)

    def chunks(self, body: bytes) -> Iterator[bytes]:
        for start in range(0, len(body), _CHUNK_BYTES):
            self._shorten_timeout()
            yield body[start : start + _CHUNK_BYTES]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.bytes_left <= 0:
            raise OverflowError
        self._shorten_timeout()
        self.bytes_left -= (count := self._sock.recv_into(buffer))
        return count

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def response(self, method: str) -> HTTPResponse:
        return HTTPResponse(self, method=method)  # type: ignore[arg-type]  # it only calls `makefile`


_tls_context = cache(ssl.create_default_context)  # loading the certificates is slow


def _proxy(target: urllib3.util.Url) -> tuple[str | None, dict[str, str]]:
    """The address of the proxy that the environment names for a URL, if any, and the headers for it."""
    proxies = getproxies_environment()
    url = proxies.get(str(target.scheme))
    if not url or _is_exempt(target, proxies.get("no", "")):
        return None, {}
    try:
        parts = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
    except exceptions.LocationParseError:
        parts = urllib3.util.Url()
    if parts.scheme != "http" or not parts.host:
        variable = f"{target.scheme}_PROXY".upper()
        raise VendorError(f"{variable} must be a URL such as http://user:password@proxy:3128.", unsent=True)
    credentials = urllib3.make_headers(proxy_basic_auth=unquote(parts.auth or "") or None)
    return f"{parts.host}:{parts.port or 80}", credentials


def _is_exempt(target: urllib3.util.Url, no_proxy: str) -> bool:
    """By name, as the standard library reads `NO_PROXY`, or by a range of addresses, as curl also does."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(str(target.host).strip("[]")) in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(str(target.netloc), {"no": no_proxy}))


def _connect(connection: HTTPConnection, server: str, proxy: str | None) -> None:
    route = f"{server} through the proxy at {proxy}" if proxy else server
    try:
        connection.connect()
    except ssl.SSLError:
        cause = f"TLS with {route} failed. Check its certificate, and that it speaks HTTPS."
        raise VendorError(cause, unsent=True) from None
    except (OSError, UnicodeError, HTTPException, OverflowError) as error:  # the second for a malformed host name
        refusal = _TUNNEL_REFUSAL.match(str(error))
        cause = f" The proxy answered {refusal[1]}." if refusal else ""
        raise VendorError(f"Cannot connect to {route}.{cause}", unsent=True) from None


def request(
    method: str, url: str, body: bytes, headers: dict[str, str], seconds: float, *, read_body: bool = True
) -> Response:
    """One attempt, with a JSON body, that ends within `seconds` whatever the server or a proxy does.

    No redirect is followed: it would take the body to another host.
    """
    deadline, parts, server = time.monotonic() + seconds, urllib3.util.parse_url(url), origin(url)
    headers = {"Content-Type": "application/json", "User-Agent": f"Fairloop/{__version__}"} | headers
    (proxy, credentials), path, timeout = _proxy(parts), parts.request_uri, min(seconds, _CONNECT_SECONDS)
    if parts.scheme == "http":
        connection = HTTPConnection(proxy or str(parts.netloc), timeout=timeout)
        path, headers = (server + path if proxy else path), headers | credentials
    else:
        connection = HTTPSConnection(proxy or str(parts.netloc), timeout=timeout, context=_tls_context())
        if proxy:
            address = f"{parts.host}:{parts.port or 443}"
            connection.set_tunnel(address, headers={"Host": address} | credentials)
            connection.response_class = lambda sock, method: _BoundedSocket(sock, deadline).response(method)  # type: ignore[assignment]
    with closing(connection):
        _connect(connection, server, proxy)
        bounded = _BoundedSocket(connection.sock, deadline)
        try:
            # A server that refuses a body may answer and close before it has all of it.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                connection.request(method, path, bounded.chunks(body), headers | {"Content-Length": str(len(body))})
            response = bounded.response(method)
            response.begin()
            bounded.bytes_left = _MAX_BODY_BYTES
            content = b"".join(iter(lambda: response.read(2**20), b"")) if read_body else b""
            if read_body and response.length:
                raise ConnectionError
        except TimeoutError:
            raise VendorError(f"{server} did not answer within {seconds:g} seconds.") from None
        except OverflowError:
            raise VendorError(f"{server} sent an answer that never ended.") from None
        except (OSError, HTTPException):
            raise VendorError(f"{server} closed the connection without a whole answer.") from None
    return Response(response.status, response.headers, content)


def raise_for_status(url: str, response: Response, remedy: str = "", reason: str = "") -> None:
    """Raise `VendorError` unless the answer is a success."""
    if 200 <= response.status < 300:
        return
    try:
        retry_after = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        retry_after = 0
    if 300 <= response.status < 400:
        remedy = "Redirects are not followed: give the final URL."
    elif response.status == 407:
        remedy = "That is a proxy: give it a user and a password in HTTP_PROXY."
    message = f"{origin(url)} answered {response.status}. {remedy}".strip()
    raise VendorError(message, response.status, retry_after=retry_after, reason=reason)


def back_off(failures: int, max_seconds: float, retry_after: float = 0) -> float:
    """Seconds to wait: one, doubling up to `max_seconds`, or up to an hour if the server asked for more."""
    jitter = 0.8 + secrets.randbelow(200) / 1000  # so that those who failed together do not return together
    return max(min(retry_after, 3600), jitter * min(max_seconds, 2.0 ** min(failures - 1, 20)))
