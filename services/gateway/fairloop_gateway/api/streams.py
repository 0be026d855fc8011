from typing import TypedDict

from flask import request
from marshmallow import Schema

from fairloop.campaign.synthesis import MAX_SYNTHETIC_ROWS
from fairloop.checks import Whole, checked
from fairloop.errors import InputError
from fairloop.tables.arrow_stream import MEDIA_TYPE as ARROW_STREAM
from fairloop.tasks.campaigns import StreamReceipt, offer_rows, synthesize_rows
from fairloop_gateway import schemas
from fairloop_gateway.bodies import read_json
from fairloop_gateway.context import run
from fairloop_gateway.routing import FILE_CONTENT, Blueprint, idempotency_key
from fairloop_gateway.transfers import receive_json, receive_upload

routes = Blueprint(
    "streams", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Streamed and synthetic rows"
)


class SyntheticCount(Schema):
    count = Whole(1, MAX_SYNTHETIC_ROWS, required=True)


class SyntheticIds(TypedDict):
    ids: list[str]


@routes.post("/stream")
@routes.doc(
    parameters=[idempotency_key("Tells apart offers that have the same rows and no ids.")],
    requestBody={"required": True, "content": {"application/json": {"schema": schemas.Rows}, **FILE_CONTENT}},
)
@routes.returns(200, StreamReceipt)
def offer(campaign_id: str) -> StreamReceipt:
    """Show the campaign rows of a stream, as JSON or as a file's bytes. The latest model decides on each at once.

    A retry counts once. The body may also be an uncompressed Arrow stream, as `application/vnd.apache.arrow.stream`.
    """
    request_id = request.headers.get("Idempotency-Key", "")
    if not request.is_json:
        kind = ARROW_STREAM if request.mimetype == ARROW_STREAM else ""
        return run(offer_rows, campaign_id, receive_upload(), kind, request_id)
    if not isinstance(body := read_json(request, "rows"), dict):
        raise InputError('Send an object such as {"rows": [{"column": "value"}]}.')
    checked(body, schemas.Rows())
    return run(offer_rows, campaign_id, receive_json(), "application/json", request_id)


@routes.post("/synthetic-rows")
@routes.arguments(SyntheticCount, as_kwargs=True)
@routes.returns(201, SyntheticIds)
def make_rows(campaign_id: str, count: int) -> SyntheticIds:
    """Make up to `count` new rows near the decision boundary. They are labeled next, and never used to measure."""
    return {"ids": run(synthesize_rows, campaign_id, count)}
