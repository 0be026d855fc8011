import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

import orjson
from flask import Response, request
from marshmallow import EXCLUDE, Schema, fields, validate

from fairloop.campaign.status import Status
from fairloop.errors import InputError
from fairloop.evidence.measurement import HistoryPoint
from fairloop.limits import MAX_JSON_BYTES
from fairloop_gateway import schemas
from fairloop_gateway.bodies import parse_json
from fairloop_gateway.campaigns import (
    ListedStatus,
    UnreadableCampaign,
    add_table,
    all_statuses,
    change_settings,
    delete_campaign,
    set_paused,
    start_campaign,
    status_of,
)
from fairloop_gateway.context import campaign
from fairloop_gateway.routing import FILE_BODY, Blueprint, answer, any_of, idempotency_key
from fairloop_gateway.transfers import receive_headed_upload

routes = Blueprint("campaigns", __name__, url_prefix="/v1/campaigns", description="Start, watch and change campaigns")


class CampaignList(TypedDict):
    campaigns: Sequence[Annotated[object, any_of(ListedStatus, UnreadableCampaign)]]


class History(TypedDict):
    history: list[HistoryPoint]


class Framing(Schema):
    class Meta:
        unknown = EXCLUDE

    json_length = fields.Integer(
        required=True,
        data_key="Fairloop-Json-Length",
        validate=validate.Range(2, MAX_JSON_BYTES),
        metadata={"description": "How many of the body's first bytes are JSON."},
    )


_ONCE = idempotency_key("With one, sending the same request again starts no second campaign.")


def _start(body: Mapping[str, object], file_id: str | None = None) -> Response:
    key = request.headers.get("Idempotency-Key")
    campaign_id = start_campaign(
        body, hashlib.sha256(orjson.dumps([key, body])).hexdigest()[:32] if key else None, file_id
    )
    return answer(status_of(campaign_id), 201, f"/v1/campaigns/{campaign_id}")


@routes.post("")
@routes.doc(
    parameters=[_ONCE],
    requestBody={"required": True, "content": {"application/json": {"schema": schemas.NewCampaign}}},
)
@routes.arguments(schemas.CampaignTables)
@routes.returns(201, Status)
def create(body: Mapping[str, object]) -> Response:
    """Start a campaign on an uploaded table."""
    return _start(body)


@routes.post("/with-table")
@routes.doc(parameters=[_ONCE], requestBody=FILE_BODY)
@routes.arguments(Framing, location="headers", as_kwargs=True)
@routes.returns(201, Status)
def create_with_table(json_length: int) -> Response:
    """Upload a table and start a campaign on it, which is quicker than doing each alone.

    The body is the JSON that starts a campaign, less `table`, and then the file's bytes.
    """
    head, file_id = receive_headed_upload(json_length)
    body = parse_json(head)
    if not isinstance(body, dict) or "table" in body:
        raise InputError("The body must start with an object of settings. It has no `table`, since the file follows.")
    return _start(body, file_id)


@routes.get("")
@routes.returns(200, CampaignList, ListedStatus, UnreadableCampaign)
def list_all() -> CampaignList:
    """Every campaign's status, newest first."""
    return {"campaigns": all_statuses()}


@routes.get("/<campaign_id>")
@routes.returns(200, Status)
def show(campaign_id: str) -> Status:
    """The budget, and the model's fairness and accuracy."""
    return status_of(campaign_id)


@routes.patch("/<campaign_id>")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": schemas.Changes}}})
@routes.arguments(schemas.AnyObject)
@routes.returns(200, Status)
def change(body: Mapping[str, object], campaign_id: str) -> Status:
    """Change the budget, the goal or the batch size. A larger budget reopens a finished campaign."""
    change_settings(campaign_id, body)
    return status_of(campaign_id)


@routes.delete("/<campaign_id>")
@routes.response(204)
def delete(campaign_id: str) -> Response:
    """Delete the campaign with its labels, models and keys, and the tables that no other campaign uses."""
    delete_campaign(campaign_id)
    return Response(status=204)


@routes.post("/<campaign_id>/pause")
@routes.returns(200, Status)
def pause(campaign_id: str) -> Status:
    """Make no new batches. Labels are still taken."""
    set_paused(campaign_id, True)
    return status_of(campaign_id)


@routes.post("/<campaign_id>/resume")
@routes.returns(200, Status)
def resume(campaign_id: str) -> Status:
    """Make batches again."""
    set_paused(campaign_id, False)
    return status_of(campaign_id)


@routes.post("/<campaign_id>/rows")
@routes.arguments(schemas.MoreRows, as_kwargs=True)
@routes.returns(200, Status)
def post_rows(campaign_id: str, table: str) -> Status:
    """Add an uploaded table's rows to the pool; those with a label are further seed rows. A table is added once."""
    add_table(campaign_id, table)
    return status_of(campaign_id)


@routes.get("/<campaign_id>/history")
@routes.returns(200, History)
def show_history(campaign_id: str) -> History:
    """The gap and the accuracy, with intervals, against labels spent."""
    return {"history": campaign(campaign_id).history()}
