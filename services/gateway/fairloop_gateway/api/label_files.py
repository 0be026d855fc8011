from flask import Response, jsonify
from marshmallow import Schema

from fairloop.api.options import ImportArguments
from fairloop.checks import fields_of
from fairloop.tasks.label_files import import_label_file
from fairloop.vendors.files import ImportReceipt
from fairloop.vendors.files.options import ImportOptions
from fairloop_gateway.context import campaign, run
from fairloop_gateway.routing import FILE_BODY, Blueprint
from fairloop_gateway.transfers import receive_upload

routes = Blueprint("label_files", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Vendors' files")


@routes.post("/label-files")
@routes.doc(requestBody=FILE_BODY)
@routes.arguments(Schema.from_dict(dict(fields_of(ImportOptions)), name="ImportOptions"), location="query")
@routes.returns(200, ImportReceipt)
def import_file(query: ImportArguments, campaign_id: str) -> Response:
    """Take the labels in a filled-in batch, or in a labeling tool's export. The body is the file's bytes."""
    campaign(campaign_id)  # an unknown one is refused before the upload
    return jsonify(run(import_label_file, campaign_id, receive_upload(), ImportOptions(**query)))
