"""The OpenAPI document. Requests are described by their marshmallow schemas, and responses by their declared types."""

import json
import re
from functools import cache

import msgspec
from flask import Flask, Response, jsonify
from flask_smorest import Api

import fairloop
from fairloop.arrays import Json
from fairloop_gateway.problems import ProblemDetails
from fairloop_gateway.routing import REFERENCE, Blueprint

_CHANGES = "Settings"  # the schema in which a member that is left out stays as it is
_PROBLEM = {"application/problem+json": {"schema": {"$ref": REFERENCE.format(name=ProblemDetails.__name__)}}}
_ERRORS = {
    "400": "The body is not valid JSON, or was cut short.",
    "401": "The token or the key is missing, wrong or revoked.",
    "403": "The key may not do this, or its labeler has been stopped.",
    "404": "Nothing has this id.",
    "413": "The request is past a limit, which `detail` names.",
    "415": "The body must be sent as JSON.",
    "422": "The input is wrong, and nothing was stored. `errors` names each bad field or item.",
    "503": "The service cannot do this now. Send it again.",
    "default": "Another error, such as 409 for what cannot be done yet. `detail` names the cause.",
}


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
    def document() -> Json:
        described: Json = api.spec.to_dict()
        _describe(app, described)
        return described

    @app.get("/openapi.json")
    def openapi() -> Response:
        return jsonify(document())


def _describe(app: Flask, document: Json) -> None:
    """Add what flask-smorest leaves out: the operations' names, their responses' types, and their errors."""
    typed: list[tuple[Json, object, tuple[object, ...]]] = []
    for rule in app.url_map.iter_rules():
        item = document["paths"].get(re.sub(r"<(?:[^>]+:)?(\w+)>", r"{\1}", rule.rule), {})
        for operation in (item[method] for method in item.keys() & map(str.lower, rule.methods or ())):
            operation["operationId"] = rule.endpoint.replace(".", "_")
            _add_errors(operation, has_ids=bool(rule.arguments))
            for status, kind, referred in getattr(app.view_functions[rule.endpoint], "returns", ()):
                typed.append((operation["responses"][str(status)], kind, referred))
    kinds = [kind for _, kind, _ in typed] + [kind for *_, referred in typed for kind in referred]
    schemas, results = msgspec.json.schema_components(
        [*kinds, ProblemDetails], ref_template=REFERENCE, schema_hook=lambda _: {"description": "Any JSON value."}
    )
    for (response, *_), schema in zip(typed, schemas, strict=False):
        response["content"] = {"application/json": {"schema": schema}}
    requests = document["components"]["schemas"]
    del requests["Error"], requests["PaginationMetadata"]  # flask-smorest's own
    if shared := requests.keys() & results.keys():
        raise TypeError(f"A request's schema and a response's type share a name: {shared}")
    for name, schema in requests.items():
        for member in schema.get("properties", {}).values():
            # Generated clients send every default, which would reset a setting, or stand for the user's own choice.
            if (default := member.pop("default", None)) is not None and name != _CHANGES:
                member["description"] = f"{member.get('description', '')} Default: {json.dumps(default)}.".lstrip()
    requests |= results
    _give_arrays_items(requests)
    document["components"]["responses"] = {
        _error_name(status): {"description": meaning, "content": _PROBLEM} for status, meaning in _ERRORS.items()
    }


def _error_name(status: str) -> str:
    return f"Error{status.title()}"


def _add_errors(operation: Json, has_ids: bool) -> None:
    responses, has_body = operation["responses"], "requestBody" in operation
    applies = {
        ("401", "403"): operation.get("security") != [],
        ("404",): has_ids,
        ("400", "413", "415"): has_body,
        ("422",): has_body or "422" in responses,
        ("503", "default"): True,
    }
    for status in (status for statuses, is_so in applies.items() if is_so for status in statuses):
        if "description" not in responses.get(status, {}):
            responses[status] = {"$ref": f"#/components/responses/{_error_name(status)}"}
    for status, response in responses.items():
        if status[0] in "45" and "$ref" not in response:
            response["content"] = _PROBLEM
    operation["responses"] = dict(sorted(responses.items()))


def _give_arrays_items(schema: object) -> None:
    """JSON Schema lets an array of anything leave them out, but generators do not."""
    if isinstance(schema, dict) and schema.get("type") == "array":
        schema.setdefault("items", {})
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _give_arrays_items(part)
