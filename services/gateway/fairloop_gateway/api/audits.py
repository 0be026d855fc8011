from flask import Response, jsonify
from marshmallow import INCLUDE, Schema, fields

from fairloop.analysis.audit import AuditResult, audit
from fairloop.analysis.settings import AUDIT_FIELDS
from fairloop.arrays import Json
from fairloop_gateway.adding import named_table
from fairloop_gateway.context import offload
from fairloop_gateway.routing import Blueprint

routes = Blueprint("audits", __name__, url_prefix="/v1", description="Audit predictions")


class AuditedTable(Schema):
    """The rest of the body is settings, which the library checks."""

    class Meta:
        unknown = INCLUDE

    table = fields.String(required=True, metadata={"description": "Id of the table with the predictions."})


NewAudit = AuditedTable.from_dict(dict(AUDIT_FIELDS), name="NewAudit")


def run_audit(body: Json) -> AuditResult:
    table = named_table(body["table"], "table")
    return offload(lambda: audit(table, **{name: value for name, value in body.items() if name != "table"}))


@routes.post("/audits")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": NewAudit}}})
@routes.arguments(AuditedTable)
@routes.response(200)
def create(body: Json) -> Response:
    """Audit an uploaded table's predictions. The result is not stored; `verdict` says whether they pass."""
    return jsonify(run_audit(body))
