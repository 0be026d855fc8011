from marshmallow import INCLUDE, Schema, fields

from fairloop.analysis.inspect import INSPECT_FIELDS, InspectionResult
from fairloop.tasks.tables import inspect_upload
from fairloop_gateway.context import run
from fairloop_gateway.routing import Blueprint

routes = Blueprint("inspections", __name__, url_prefix="/v1", description="How a table would be read")


class InspectedTable(Schema):
    """The rest of the body is settings, which the library checks."""

    class Meta:
        unknown = INCLUDE

    table = fields.String(required=True, metadata={"description": "Id of an uploaded table."})


NewInspection = InspectedTable.from_dict(dict(INSPECT_FIELDS), name="NewInspection")


@routes.post("/inspections")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": NewInspection}}})
@routes.arguments(InspectedTable)
@routes.returns(200, InspectionResult)
def create(body: dict[str, object]) -> InspectionResult:
    """Give each column's role and each group's size, as a campaign would read them. Nothing is stored."""
    return run(inspect_upload, str(body.pop("table")), body)
