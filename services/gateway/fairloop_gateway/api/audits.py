from flask import Response
from marshmallow import INCLUDE, Schema, fields

from fairloop.analysis.audit import AuditResult
from fairloop.analysis.settings import AUDIT_FIELDS
from fairloop.tasks.audits import audit_table
from fairloop_gateway.context import run
from fairloop_gateway.routing import Blueprint
from fairloop_gateway.transfers import respond

routes = Blueprint("audits", __name__, url_prefix="/v1", description="Audit predictions")


class AuditedTable(Schema):
    """The rest of the body is settings, which the library checks."""

    class Meta:
        unknown = INCLUDE

    table = fields.String(required=True, metadata={"description": "Id of the table with the predictions."})


NewAudit = AuditedTable.from_dict(dict(AUDIT_FIELDS), name="NewAudit")


@routes.post("/audits")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": NewAudit}}})
@routes.arguments(AuditedTable)
@routes.returns(200, AuditResult)
def create(body: dict[str, object]) -> Response:
    """Audit an uploaded table's predictions. The result is not stored; `verdict` says whether they pass."""
    return respond(run(audit_table, str(body.pop("table")), body))
