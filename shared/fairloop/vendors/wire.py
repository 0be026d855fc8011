"""HTTP to other people's servers. No error quotes more of a URL than its host: the rest may be a secret."""

import base64
import secrets
from datetime import UTC, datetime
from typing import Any

import urllib3
from standardwebhooks import Webhook
from urllib3 import exceptions

from fairloop import __version__
from fairloop.errors import FairloopError, InputError

_MAX_URL_LENGTH = 2000
_SECRET_BYTES = range(24, 65)  # what the Standard Webhooks specification allows
_pool = urllib3.PoolManager(num_pools=100, maxsize=4, retries=False)


class VendorError(FairloopError):
    """A call failed. `status` is None if no answer came; `unsent` if the request surely never arrived."""

    def __init__(
        self, message: str, status: int | None = None, *, retry_after: float = 0, unsent: bool = False
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.unsent = status, retry_after, unsent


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


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def check_secret(secret: str) -> str:
    try:
        size = len(base64.b64decode(secret.removeprefix("whsec_"), validate=True))
    except ValueError:
        size = 0
    if size not in _SECRET_BYTES:
        raise InputError("A signing secret is `whsec_` and 24 to 64 bytes in base64. Leave it out to get a new one.")
    return secret


def signed_headers(secret: str, message_id: str, body: str | bytes) -> dict[str, str]:
    """The Standard Webhooks headers for one attempt."""
    now = datetime.now(UTC)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }


def request(
    method: str, url: str, body: bytes | None, headers: dict[str, str], seconds: float, **options: Any
) -> urllib3.BaseHTTPResponse:
    """One attempt, with a JSON body. No redirect is followed: it would take the body to another host."""
    headers = {"Content-Type": "application/json", "User-Agent": f"Fairloop/{__version__}"} | headers
    timeout = urllib3.Timeout(connect=10, read=seconds)
    try:
        return _pool.request(method, url, body=body, headers=headers, timeout=timeout, redirect=False, **options)
    except exceptions.ConnectTimeoutError:  # also a refused connection, and an unknown host
        raise VendorError(f"Cannot connect to {origin(url)}.", unsent=True) from None
    except exceptions.SSLError:
        raise VendorError(f"TLS with {origin(url)} failed. Check its certificate, and that it speaks HTTPS.") from None
    except exceptions.TimeoutError:
        raise VendorError(f"{origin(url)} did not answer within {seconds:g} seconds.") from None
    except exceptions.HTTPError:
        raise VendorError(f"{origin(url)} closed the connection without a whole answer.") from None


def refusal(url: str, response: urllib3.BaseHTTPResponse, remedy: str = "") -> VendorError:
    """The error for an answer that is not a success."""
    try:
        retry_after = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        retry_after = 0
    if 300 <= response.status < 400:
        remedy = "Redirects are not followed: give the final URL."
    message = f"{origin(url)} answered {response.status}. {remedy}".strip()
    return VendorError(message, response.status, retry_after=retry_after)


def back_off(failures: int, most: float, asked: float = 0) -> float:
    """Seconds to wait: one, doubling up to `most`, or up to an hour if the other side `asked` for more."""
    jitter = 0.8 + secrets.randbelow(200) / 1000  # so that those who failed together do not return together
    return max(min(asked, 3600), jitter * min(most, 2.0 ** min(failures - 1, 20)))
