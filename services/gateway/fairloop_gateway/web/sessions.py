"""Browser sessions. The cookie is a random value; Redis holds its signature, so a new token ends them all."""

import hashlib
import hmac
import secrets
import time

from flask import g, request
from werkzeug.wrappers import Response

from fairloop.broker.connection import PREFIX
from fairloop_gateway.context import context

SESSION_SECONDS = 12 * 3600
_SESSIONS = f"{PREFIX}:sessions"


def _cookie_name() -> str:
    """Browsers share cookies among a host's ports, and a demo may run beside a service."""
    return f"fairloop-{hashlib.sha256(request.host.encode()).hexdigest()[:8]}"


def _secret() -> str:
    if "secret" not in g:
        g.secret = request.cookies.get(_cookie_name()) or secrets.token_urlsafe(32)
    return str(g.secret)


def has_cookie() -> bool:
    return _cookie_name() in request.cookies


def secret_for(name: str) -> str:
    """A secret that only this session can work out again, so a page can show it twice and nothing stores it."""
    return hmac.new(context().token.encode(), f"{name}:{_secret()}".encode(), "sha256").hexdigest()


def _signature() -> str:
    return "1:" + hmac.new(context().token.encode(), _secret().encode(), "sha256").hexdigest()


def is_signed_in() -> bool:
    return bool((context().store.redis.zscore(_SESSIONS, _signature()) or 0) > time.time())


def begin_session() -> None:
    g.secret = secrets.token_urlsafe(32)  # never a value that the browser brought
    with context().store.redis.pipeline() as writes:
        writes.zremrangebyscore(_SESSIONS, 0, time.time())
        writes.zadd(_SESSIONS, {_signature(): time.time() + SESSION_SECONDS})
        writes.execute()


def end_session() -> None:
    context().store.redis.zrem(_SESSIONS, _signature())


def csrf_token() -> str:
    """Made from the cookie alone: the sign-in page shows it to anyone, so it must say nothing of the token."""
    return hashlib.sha256(f"csrf:{_secret()}".encode()).hexdigest()


def is_own_form() -> bool:
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    return from_here and hmac.compare_digest(request.form.get("csrf", "").encode(), csrf_token().encode())


def keep_cookie(response: Response) -> None:
    if "secret" in g and g.secret != request.cookies.get(_cookie_name()):
        response.set_cookie(_cookie_name(), g.secret, httponly=True, samesite="Lax", secure=request.is_secure)
