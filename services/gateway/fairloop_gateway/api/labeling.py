import time
from collections.abc import Iterable
from typing import Any

from flask import Response, g, jsonify

from fairloop.arrays import Json
from fairloop.campaign import requests
from fairloop.campaign.events import LabelsReceived
from fairloop.errors import InputError
from fairloop_gateway import schemas
from fairloop_gateway.access import for_labelers, labeler_named
from fairloop_gateway.context import context, current
from fairloop_gateway.polling import has_failed, next_batch
from fairloop_gateway.routing import Blueprint, answer

routes = Blueprint("labeling", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Batches and labels")


def take_labels(campaign_id: str, labeler: str, answers: Iterable[tuple[Any, Any]], *, only_given: bool) -> Json:
    replica, pairs = context().replicas[campaign_id], list(answers)

    def checked() -> LabelsReceived:
        return requests.labels(replica.rows, replica.ledger, labeler, pairs, time.time(), only_given=only_given)

    try:
        event = checked()  # what an older ledger allows, every later one does, so most requests need no read
    except InputError:
        replica.catch_up()
        event = checked()
    return dict(event.receipt(replica.record(event)))


@routes.get("/batch")
@routes.arguments(schemas.BatchQuery, location="query")
@routes.response(200, schemas.Batch)
@routes.alt_response(
    204, description="No batch yet; poll again. `Fairloop-State` is waiting, paused or failed.", success=True
)
@routes.alt_response(410, description="The campaign is finished.")
@for_labelers
def poll(query: Json, campaign_id: str) -> Response:
    """The unanswered rest of the labeler's batch, or a new batch."""
    labeler, size, lease_seconds = labeler_named(query.get("labeler")), query.get("size"), query.get("lease_seconds")
    if batch := next_batch(campaign_id, labeler, query["wait"], size, lease_seconds, through_failures=False):
        return jsonify(batch)
    if has_failed(campaign_id):
        return Response(status=204, headers={"Retry-After": "30", "Fairloop-State": "failed"})
    state = "paused" if context().replicas[campaign_id].ledger.paused else "waiting"
    return Response(status=204, headers={"Retry-After": "1", "Fairloop-State": state})


@routes.post("/labels")
@routes.arguments(schemas.Labels)
@routes.response(202, schemas.Receipt)
@for_labelers
def post_labels(body: Json, campaign_id: str) -> Response:
    """Store labels durably. Sending them again is harmless; a new label for a row corrects it."""
    answers = [(item["id"], item["label"]) for item in body["labels"]]
    return answer(take_labels(campaign_id, labeler_named(body.get("labeler")), answers, only_given=bool(g.key)), 202)


@routes.post("/withdrawals")
@routes.arguments(schemas.Withdrawal)
@routes.response(202, schemas.Receipt)
@for_labelers
def withdraw(body: Json, campaign_id: str) -> Json:
    """Take labels back. The operator, naming no labeler, takes back everyone's."""
    labeler = labeler_named(body.get("labeler")) if g.key or "labeler" in body else None
    replica = current(campaign_id)
    event = requests.withdrawal(replica.rows, replica.ledger, labeler, body["ids"], time.time(), only_given=bool(g.key))
    return dict(event.receipt(replica.record(event)))
