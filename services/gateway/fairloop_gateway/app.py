"""The Flask app."""

from contextlib import suppress
from typing import Any

import orjson
from flask import Flask, Response, request
from flask.json.provider import JSONProvider
from redis import RedisError
from werkzeug.exceptions import HTTPException

from fairloop.limits import MAX_JSON_BYTES
from fairloop.store.calls import encode
from fairloop_gateway import api, web
from fairloop_gateway.access import access_of_route, check_access
from fairloop_gateway.context import Context, context
from fairloop_gateway.openapi import register_api
from fairloop_gateway.pacing import pace_outsiders
from fairloop_gateway.problems import as_json

# These store nothing, or their workers count any change as they store it, with no further write. Their
# calls are refused after a loss.
_COUNTED_BY_WORKERS = {"streams.offer", "results.predict", "audits.create", "web.audit", "web.preview"}


class _FastJson(JSONProvider):
    def dumps(self, obj: Any, **_: Any) -> str:
        return encode(obj).decode()

    def loads(self, s: str | bytes, **_: Any) -> Any:
        return orjson.loads(s)


def _is_operators_change() -> bool:
    """Labels are counted as they are stored, so that a repeated one writes nothing."""
    if request.method in ("GET", "HEAD", "OPTIONS") or request.endpoint in _COUNTED_BY_WORKERS:
        return False
    return not (access_of_route() and request.path.startswith("/v1/"))


def _refuse_after_loss() -> None:
    if _is_operators_change():
        context().store.acknowledged.check()


def _count_change(response: Response) -> Response:
    if response.status_code < 400 and _is_operators_change():
        with suppress(RedisError):  # the change itself is stored
            context().store.acknowledged.count_change()
    return response


def create_app() -> Flask:
    app = Flask("fairloop_gateway", static_folder=None)
    app.json = _FastJson(app)
    app.config["MAX_CONTENT_LENGTH"] = MAX_JSON_BYTES
    app.extensions["fairloop"] = Context()
    app.before_request(check_access)
    pace_outsiders(app)
    app.before_request(_refuse_after_loss)
    app.after_request(_count_change)
    register_api(app, api.BLUEPRINTS)
    app.register_blueprint(web.BLUEPRINT)
    for kind in (HTTPException, Exception):  # flask-smorest has its own for the first
        app.register_error_handler(kind, as_json)
    return app
