"""The Flask app."""

from typing import Any

import orjson
from flask import Flask
from flask.json.provider import JSONProvider
from flask_smorest import Api
from werkzeug.exceptions import HTTPException

import fairloop
from fairloop.limits import MAX_JSON_BYTES
from fairloop_gateway import api
from fairloop_gateway.access import check_access
from fairloop_gateway.context import Context
from fairloop_gateway.problems import as_json


class _FastJson(JSONProvider):
    def dumps(self, obj: Any, **_: Any) -> str:
        return orjson.dumps(obj, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS).decode()

    def loads(self, s: str | bytes, **_: Any) -> Any:
        return orjson.loads(s)


def create_app() -> Flask:
    app = Flask("fairloop_gateway", static_folder=None)
    app.json = _FastJson(app)
    app.config.update(
        API_TITLE="Fairloop",
        API_VERSION=fairloop.__version__,
        OPENAPI_VERSION="3.1.0",
        OPENAPI_URL_PREFIX="/",
        API_SPEC_OPTIONS={"security": [{"token": []}]},
        MAX_CONTENT_LENGTH=MAX_JSON_BYTES,
    )
    app.extensions["fairloop"] = Context()
    app.before_request(check_access)
    described = Api(app)
    described.spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for kind in (HTTPException, Exception):  # flask-smorest has its own for the first
        app.register_error_handler(kind, as_json)
    with app.app_context():
        for module in api.modules():
            described.register_blueprint(module.routes)
            if hasattr(module, "start"):
                module.start(app)
    return app
