from flask import Response, jsonify
from marshmallow import Schema

from fairloop.arrays import Json
from fairloop.campaign.operations import Operations
from fairloop.checks import fields_of
from fairloop.store.journal import RedisJournal
from fairloop.vendors.files.importing import import_labels
from fairloop.vendors.files.options import ImportOptions
from fairloop_gateway.api.tables import FILE_BODY, uploaded_file
from fairloop_gateway.context import context
from fairloop_gateway.routing import Blueprint

routes = Blueprint("label_files", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Vendors' files")


@routes.post("/label-files")
@routes.doc(requestBody=FILE_BODY)
@routes.arguments(Schema.from_dict(dict(fields_of(ImportOptions)), name="ImportOptions"), location="query")
@routes.response(200)
def import_file(query: Json, campaign_id: str) -> Response:
    """Take the labels in a filled-in batch, or in a labeling tool's export. The body is the file's bytes."""
    with uploaded_file() as path:
        campaign = Operations(RedisJournal(context().store, campaign_id))
        return jsonify(import_labels(campaign, path, ImportOptions(**query)))
