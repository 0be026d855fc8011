from typing import TypedDict

from flask import Response

from fairloop.tasks.tables import NewTable, StoredTable, delete_table, list_tables, store_table
from fairloop_gateway.context import run
from fairloop_gateway.routing import FILE_BODY, Blueprint
from fairloop_gateway.transfers import receive_upload

routes = Blueprint("tables", __name__, url_prefix="/v1/tables", description="Uploaded tables")


class TableList(TypedDict):
    tables: list[StoredTable]


@routes.post("")
@routes.doc(requestBody=FILE_BODY)
@routes.returns(201, NewTable)
def upload() -> NewTable:
    """Store a table. The body is the file's bytes."""
    return run(store_table, receive_upload())


@routes.get("")
@routes.returns(200, TableList)
def list_all() -> TableList:
    """Every stored table."""
    return {"tables": run(list_tables)}


@routes.delete("/<table_id>")
@routes.response(204)
@routes.alt_response(409, description="A campaign uses the table.")
def delete(table_id: str) -> Response:
    """Delete a table that no campaign uses."""
    run(delete_table, table_id)
    return Response(status=204)
