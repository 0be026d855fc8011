"""The Flask app."""

from typing import Any

import orjson
from flask import Flask
from flask.json.provider import JSONProvider
from werkzeug.exceptions import HTTPException

from fairloop.limits import MAX_JSON_BYTES
from fairloop.store.calls import encode
from fairloop_gateway import api, web
from fairloop_gateway.access import check_access
from fairloop_gateway.context import Context
from fairloop_gateway.openapi import register_api
from fairloop_gateway.problems import as_json


class _FastJson(JSONProvider):
    def dumps(self, obj: Any, **_: Any) -> str:
        return encode(obj).decode()

    def loads(self, s: str | bytes, **_: Any) -> Any:
        return orjson.loads(s)


def create_app() -> Flask:
    app = Flask("fairloop_gateway", static_folder=None)
    app.json = _FastJson(app)
    app.config["MAX_CONTENT_LENGTH"] = MAX_JSON_BYTES
    app.extensions["fairloop"] = Context()
    app.before_request(check_access)
    register_api(app, api.BLUEPRINTS)
    app.register_blueprint(web.BLUEPRINT)
    for kind in (HTTPException, Exception):  # flask-smorest has its own for the first
        app.register_error_handler(kind, as_json)
    return app
