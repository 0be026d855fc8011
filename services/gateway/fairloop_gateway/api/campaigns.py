import hashlib
import logging
import time
import uuid
from contextlib import suppress

import orjson
from flask import Flask, Response, jsonify, request
from gevent import spawn
from redis import RedisError

from fairloop.arrays import Json
from fairloop.campaign import requests
from fairloop.campaign.dataset import prepare
from fairloop.campaign.settings import load_settings
from fairloop.campaign.status import history, status
from fairloop.errors import NotFoundError
from fairloop.phrases import timestamp
from fairloop.store import deleting
from fairloop_gateway import schemas
from fairloop_gateway.adding import add_rows, adding_rows, named_table
from fairloop_gateway.context import context, current, offload
from fairloop_gateway.routing import Blueprint, answer

log = logging.getLogger(__name__)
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


def start_campaign(body: Json, campaign_id: str | None = None) -> str:
    """Check the tables and settings in `body`, and store the campaign."""
    roles = ("table", "validation", "test")
    settings = load_settings({name: value for name, value in body.items() if name not in roles})
    ids = {role: body[role] for role in roles if body.get(role) is not None}
    tables = {role: named_table(table_id, role) for role, table_id in ids.items()}
    data, store = offload(prepare, settings, tables.pop("table"), tables), context().store
    campaign_id = campaign_id or uuid.uuid4().hex
    offload(store.matrices.put, campaign_id, data)
    try:
        store.create({"plan": data.plan.to_json(), "tables": ids}, campaign_id)
    except (RedisError, NotFoundError):
        offload(store.matrices.delete, campaign_id)
        raise
    _log_change(campaign_id, "started")
    return campaign_id


def status_of(campaign_id: str) -> Json:
    replica = context().replicas[campaign_id]
    evidence, *errors = replica.catch_up("evidence", "error:trainer", "error:selector")
    error = next((error.decode() for error in errors if error), None)
    return status(campaign_id, replica.plan, replica.ledger, orjson.loads(evidence) if evidence else None, error)


def all_statuses() -> list[Json]:
    """Newest first. A campaign whose table cannot be read has only its id, state and reason."""
    found = []
    for campaign_id in context().store.campaign_ids():
        try:
            created_at = timestamp(context().replicas[campaign_id].definition["created_at"])
            found.append(status_of(campaign_id) | {"created_at": created_at})
        except NotFoundError:
            if context().store.fields(campaign_id, "epoch") != [None]:
                found.append({"id": campaign_id, "state": "failed", "reason": "Its table is missing from the store."})
    return found


def history_of(campaign_id: str) -> list[Json]:
    replica = context().replicas[campaign_id]
    (evidence,) = replica.catch_up("evidence")
    return history(replica.ledger, orjson.loads(evidence) if evidence else None)


def change_settings(campaign_id: str, changes: Json) -> None:
    replica = current(campaign_id)
    replica.record(requests.settings_change(replica.ledger, changes, time.time()))
    _log_change(campaign_id, ", ".join(changes))


def set_paused(campaign_id: str, paused: bool) -> None:
    current(campaign_id).record(requests.pause(paused, time.time()))
    _log_change(campaign_id, "paused" if paused else "resumed")


def add_table(campaign_id: str, table_id: str) -> None:
    with adding_rows(campaign_id) as replica:
        if table_id not in replica.ledger.added:
            add_rows(replica, named_table(table_id, "table"), table_id=table_id)
    _log_change(campaign_id, "rows added")


def delete_campaign(campaign_id: str) -> None:
    deleting.delete_campaign(context().store, campaign_id, offload)
    context().replicas.forget(campaign_id)
    _log_change(campaign_id, "deleted")


def _log_change(campaign_id: str, change: str) -> None:
    log.info("Campaign changed", extra={"campaign": campaign_id, "change": change})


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
