"""flask-smorest's Blueprint, with a quick and strict JSON reader, and the types that it lacks."""

from typing import TYPE_CHECKING, Any

import msgspec
from flask import Request, Response, jsonify
from marshmallow import missing
from webargs.flaskparser import FlaskParser

from fairloop_gateway.bodies import read_json

REFERENCE = "#/components/schemas/{name}"
BINARY = {"schema": {"type": "string", "format": "binary"}}
FILE_CONTENT = {"application/octet-stream": BINARY}
FILE_BODY = {"required": True, "content": FILE_CONTENT}


def idempotency_key(meaning: str) -> dict[str, object]:
    return {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}, "description": meaning}


def any_of(*kinds: type) -> msgspec.Meta:
    """Describes a union of TypedDicts, which msgspec cannot do itself."""
    return msgspec.Meta(extra_json_schema={"anyOf": [{"$ref": REFERENCE.format(name=kind.__name__)} for kind in kinds]})


def answer(body: Any, status: int, location: str | None = None) -> Response:
    response = jsonify(body)
    response.status_code = status
    if location:
        response.location = location
    return response


class _Parser(FlaskParser):
    def load_json(self, req: Request, schema: Any) -> Any:
        records = (name for name, field in schema.fields.items() if getattr(field, "is_passed_on", False))
        return read_json(req, next(records, None)) if req.get_data() else missing


if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    import flask

    View = TypeVar("View", bound=Callable[..., Any])

    class Blueprint(flask.Blueprint):
        def __init__(self, name: str, import_name: str, **options: Any) -> None: ...
        def arguments(self, schema: Any, **options: Any) -> Callable[[View], View]: ...
        def response(self, status: int, schema: Any = None, **options: Any) -> Callable[[View], View]: ...
        def returns(self, status: int, kind: object, *referred: object) -> Callable[[View], View]: ...
        def alt_response(self, status: int, **options: Any) -> Callable[[View], View]: ...
        def doc(self, **members: Any) -> Callable[[View], View]: ...

else:
    import flask_smorest

    class Blueprint(flask_smorest.Blueprint):
        ARGUMENTS_PARSER = _Parser()

        def arguments(self, schema, **options):  # given a class, webargs would build the schema anew for each request
            return super().arguments(schema() if isinstance(schema, type) else schema, **options)

        def returns(self, status, kind, *referred):
            """Answer with this status, and with JSON of a declared type, which the OpenAPI document describes.

            `referred` are the types that it names only through `any_of`.
            """

            def decorate(view):
                view = self.response(status)(view)
                view.returns = [*getattr(view, "returns", ()), (status, kind, referred)]
                return view

            return decorate
