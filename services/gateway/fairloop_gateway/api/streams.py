import time

from flask import request
from marshmallow import Schema, fields

from fairloop.arrays import Json
from fairloop.campaign.plan import STREAM, SYNTHETIC
from fairloop.campaign.streaming import sample_stream
from fairloop.campaign.synthesis import MAX_SYNTHETIC_ROWS, synthesize
from fairloop.campaign.training import Fit
from fairloop.checks import Whole, checked
from fairloop.errors import InputError
from fairloop.store.replica import Replica
from fairloop.tables.read import read_table
from fairloop_gateway import schemas
from fairloop_gateway.adding import add_rows, adding_rows
from fairloop_gateway.api.tables import FILE_BODY, uploaded_table
from fairloop_gateway.context import offload
from fairloop_gateway.routing import Blueprint

routes = Blueprint(
    "streams", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Streamed and synthetic rows"
)


class StreamAnswer(Schema):
    ids = fields.List(
        fields.String(allow_none=True),
        metadata={"description": "For each row, its id if it is sent for labeling, or null if it is let go."},
    )
    seen = fields.Integer(metadata={"description": "Rows of the stream so far."})
    sent = fields.Integer(metadata={"description": "Those of them that were sent for labeling."})


class SyntheticCount(Schema):
    count = Whole(1, MAX_SYNTHETIC_ROWS, required=True)


class SyntheticIds(Schema):
    ids = fields.List(fields.String())


def _latest(replica: Replica) -> Fit:
    (stored,) = replica.catch_up("trained")
    return replica.trained(stored).latest


def _records() -> list[Json]:
    body = request.get_json()
    if not isinstance(body, dict):
        raise InputError('Send an object such as {"rows": [{"column": "value"}]}.')
    records: list[Json] = checked(body, schemas.Rows())["rows"]
    return records


@routes.post("/stream")
@routes.doc(requestBody=FILE_BODY | {"content": {"application/json": {"schema": schemas.Rows}}})
@routes.response(200, StreamAnswer)
def offer(campaign_id: str) -> Json:
    """Show the campaign rows of a stream, as JSON or as a file's bytes. The latest model decides on each at once."""
    table = offload(read_table, _records()) if request.is_json else uploaded_table()
    with adding_rows(campaign_id) as replica:
        fit = _latest(replica)
        sifted = offload(sample_stream, replica.data, replica.ledger, fit, table, time.time())
        replica.record(sifted.event)  # first, so that a crash between the two cannot pass the rate
        if sifted.rows is not None:
            add_rows(replica, sifted.rows, STREAM, sifted.keep)
    return {"ids": sifted.ids, "seen": sifted.event.state.seen, "sent": sifted.event.state.sent}


@routes.post("/synthetic-rows")
@routes.arguments(SyntheticCount)
@routes.response(201, SyntheticIds)
def make_rows(body: Json, campaign_id: str) -> Json:
    """Make up to `count` new rows near the decision boundary. They are labeled next, and never used to measure."""
    with adding_rows(campaign_id) as replica:
        model = _latest(replica).model
        table, ids = offload(synthesize, replica.data, replica.ledger, model, body["count"])
        add_rows(replica, table, SYNTHETIC)
    return {"ids": ids}
