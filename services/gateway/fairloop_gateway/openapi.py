"""The OpenAPI document. Requests are described by their marshmallow schemas, and responses by their declared types."""

import re
from functools import cache

import msgspec
from flask import Flask, Response, jsonify
from flask_smorest import Api

import fairloop
from fairloop_gateway.problems import ProblemDetails
from fairloop_gateway.routing import REFERENCE, Blueprint


def register_api(app: Flask, blueprints: list[Blueprint]) -> None:
    """Add the routes, and `/openapi.json`, which describes them."""
    app.config.update(
        API_TITLE="Fairloop",
        API_VERSION=fairloop.__version__,
        OPENAPI_VERSION="3.1.0",
        API_SPEC_OPTIONS={"security": [{"token": []}]},
    )
    api = Api(app)
    api.spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for blueprint in blueprints:
        api.register_blueprint(blueprint)

    @cache
    def document() -> object:
        described = api.spec.to_dict()
        typed = [
            (described["paths"][re.sub(r"<(?:[^>]+:)?(\w+)>", r"{\1}", rule.rule)][method.lower()]["responses"], *each)
            for rule in app.url_map.iter_rules()
            for each in getattr(app.view_functions[rule.endpoint], "returns", ())
            for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}
        ]
        kinds = [kind for _, _, kind, _ in typed] + [kind for *_, referred in typed for kind in referred]
        (*schemas, problem), components = msgspec.json.schema_components(
            [*kinds, ProblemDetails], ref_template=REFERENCE, schema_hook=lambda _: {"description": "Any JSON value."}
        )
        for (responses, status, *_), schema in zip(typed, schemas, strict=False):
            responses[str(status)]["content"] = {"application/json": {"schema": schema}}
        for error in described["components"]["responses"].values():
            error["content"] = {"application/problem+json": {"schema": problem}}
        requests = described["components"]["schemas"]
        del requests["Error"], requests["PaginationMetadata"]  # flask-smorest's own
        if shared := requests.keys() & components.keys():
            raise TypeError(f"A request's schema and a response's type share a name: {shared}")
        requests |= components
        return described

    @app.get("/openapi.json")
    def openapi() -> Response:
        return jsonify(document())
