import hashlib
from contextlib import suppress

import orjson
from flask import Flask, Response, jsonify, request
from gevent import spawn
from redis import RedisError

from fairloop.arrays import Json
from fairloop.store import deleting
from fairloop_gateway import schemas
from fairloop_gateway.campaigns import (
    add_table,
    all_statuses,
    change_settings,
    delete_campaign,
    history_of,
    set_paused,
    start_campaign,
    status_of,
)
from fairloop_gateway.context import context, offload
from fairloop_gateway.routing import Blueprint, answer

routes = Blueprint("campaigns", __name__, url_prefix="/v1/campaigns", description="Start, watch and change campaigns")

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string"},
    "description": "With one, sending the same request again starts no second campaign.",
}


def start(_: Flask) -> None:
    store = context().store

    def finish_deleting() -> None:
        with suppress(RedisError, OSError):  # the next deletion also finishes them
            deleting.finish_deleting(store, offload)

    spawn(finish_deleting)


@routes.post("")
@routes.doc(
    parameters=[_IDEMPOTENCY_KEY],
    requestBody={"required": True, "content": {"application/json": {"schema": schemas.NewCampaign}}},
)
@routes.arguments(schemas.CampaignTables)
@routes.response(201, schemas.Status)
def create(body: Json) -> Response:
    """Start a campaign on an uploaded table."""
    key = request.headers.get("Idempotency-Key")
    campaign_id = start_campaign(body, hashlib.sha256(orjson.dumps([key, body])).hexdigest()[:32] if key else None)
    return answer(status_of(campaign_id), 201, f"/v1/campaigns/{campaign_id}")


@routes.get("")
@routes.response(200, schemas.Campaigns)
def list_all() -> Response:
    """Every campaign's status, newest first."""
    return jsonify(campaigns=all_statuses())


@routes.get("/<campaign_id>")
@routes.response(200, schemas.Status)
def show(campaign_id: str) -> Response:
    """The budget, and the model's fairness and accuracy."""
    return jsonify(status_of(campaign_id))


@routes.patch("/<campaign_id>")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": schemas.Changes}}})
@routes.arguments(schemas.AnyObject)
@routes.response(200, schemas.Status)
def change(body: Json, campaign_id: str) -> Response:
    """Change the budget, the goal or the batch size. A larger budget reopens a finished campaign."""
    change_settings(campaign_id, body)
    return jsonify(status_of(campaign_id))


@routes.delete("/<campaign_id>")
@routes.response(204)
def delete(campaign_id: str) -> Response:
    """Delete the campaign with its labels, models and keys, and the tables that no other campaign uses."""
    delete_campaign(campaign_id)
    return Response(status=204)


@routes.post("/<campaign_id>/pause")
@routes.response(200, schemas.Status)
def pause(campaign_id: str) -> Response:
    """Make no new batches. Labels are still taken."""
    set_paused(campaign_id, True)
    return jsonify(status_of(campaign_id))


@routes.post("/<campaign_id>/resume")
@routes.response(200, schemas.Status)
def resume(campaign_id: str) -> Response:
    """Make batches again."""
    set_paused(campaign_id, False)
    return jsonify(status_of(campaign_id))


@routes.post("/<campaign_id>/rows")
@routes.arguments(schemas.MoreRows)
@routes.response(200, schemas.Status)
def post_rows(body: Json, campaign_id: str) -> Response:
    """Add an uploaded table's rows to the pool; those with a label are further seed rows. A table is added once."""
    add_table(campaign_id, body["table"])
    return jsonify(status_of(campaign_id))


@routes.get("/<campaign_id>/history")
@routes.response(200)
def show_history(campaign_id: str) -> Response:
    """The gap and the accuracy, with intervals, against labels spent."""
    return jsonify(history=history_of(campaign_id))
