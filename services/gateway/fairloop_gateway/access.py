"""Who may call what. A route needs the operator's token unless it is marked otherwise."""

import hmac
from collections.abc import Callable
from typing import Any, TypeVar

from flask import current_app, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from fairloop.batch import DEFAULT_LABELER, check_labeler
from fairloop.store.keys import LabelerKey, find_key
from fairloop_gateway.context import context

View = TypeVar("View", bound=Callable[..., Any])


def for_labelers(view: View) -> View:
    """Let the campaign's labeler keys in too."""
    vars(view)["access"] = "labelers"
    return view


def unguarded(view: View) -> View:
    """For health checks, and for routes that check a signature or a session of their own."""
    vars(view)["access"] = "anyone"
    return view


def identify(token: str) -> LabelerKey | None:
    """None for the operator's token, the key for a labeler's; anything else is refused."""
    if hmac.compare_digest(token.encode(), context().token.encode()):
        return None
    if token and (key := find_key(context().store, token)):
        return key
    wrong = "This is neither the service's token, which `fairloop token` prints there, nor a labeler key in force."
    absent = "Send the token or a labeler key as `Authorization: Bearer ...`."
    raise Unauthorized(wrong if token else absent, www_authenticate=WWWAuthenticate("bearer"))


def access_of_route() -> str | None:
    """Who may call it besides the operator: "labelers", "anyone" or nobody."""
    return getattr(current_app.view_functions.get(request.endpoint or ""), "access", None)


def check_access() -> None:
    access = access_of_route()
    if access == "anyone":
        return
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    g.key = key = identify(token.strip() if scheme.lower() == "bearer" else "")
    if key and (access != "labelers" or (request.view_args or {}).get("campaign_id") != key.campaign):
        raise Forbidden("A labeler key reaches only that labeler's batches and labels, in its own campaign.")


def labeler_named(name: str | None) -> str:
    """The labeler whom this request speaks for."""
    name = None if name is None else check_labeler(name)
    key: LabelerKey | None = g.key
    if key and name not in (None, key.labeler):
        raise Forbidden(f"This key belongs to the labeler {key.labeler!r}.")
    return key.labeler if key else name or DEFAULT_LABELER
