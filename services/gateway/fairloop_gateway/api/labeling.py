import time
from collections.abc import Mapping
from typing import Literal, TypedDict

from flask import Response, g, jsonify, request
from werkzeug.exceptions import Forbidden, Gone

from fairloop.batch import Batch, Item
from fairloop.campaign.events import Receipt
from fairloop.store.journal import RedisJournal
from fairloop.tasks.campaigns import batch_items
from fairloop_gateway import schemas
from fairloop_gateway.access import for_labelers, identify, labeler_named, unguarded
from fairloop_gateway.context import campaign, context, current, run
from fairloop_gateway.routing import Blueprint

routes = Blueprint("labeling", __name__, url_prefix="/v1", description="Batches and labels")

_QUICK_CELLS = 20_000  # a worker puts a larger batch together


class LeasedBatch(TypedDict):
    id: int
    expires_at: str
    choices: list[object]
    items: list[Item]


class KeyHolder(TypedDict):
    """`label` is the name of what is being asked."""

    campaign: str
    labeler: str
    label: str
    state: Literal["open", "paused", "finished"]


@routes.get("/campaigns/<campaign_id>/batch")
@routes.arguments(schemas.BatchQuery, location="query", as_kwargs=True)
@routes.returns(200, LeasedBatch)
@routes.alt_response(
    204, description="No batch yet; poll again. `Fairloop-State` is waiting, paused or failed.", success=True
)
@routes.alt_response(410, description="The campaign is finished.")
@for_labelers
def poll(
    campaign_id: str,
    wait: float,
    labeler: str | None = None,
    size: int | None = None,
    lease_seconds: float | None = None,
) -> Response:
    """The unanswered rest of the labeler's batch, or a new batch."""
    labeler, deadline = labeler_named(labeler), time.monotonic() + wait
    with context().waiters.watching(campaign_id, labeler) as news:
        while True:
            news.clear()
            wait = max(0.0, deadline - time.monotonic())
            batch = campaign(campaign_id).ask(labeler, size=size, lease_seconds=lease_seconds, wait=wait)
            journal = context().journals[campaign_id]
            if batch is None:
                raise Gone(f"The campaign is finished. {journal.ledger.finished}")
            if batch.id is not None:
                items = _items(journal, batch)
                return jsonify(id=batch.id, expires_at=batch.expires_at, choices=batch.choices, items=items)
            if any(context().store.fields(campaign_id, "error:trainer", "error:selector")):
                return Response(status=204, headers={"Retry-After": "30", "Fairloop-State": "failed"})
            if not news.wait(max(0.0, deadline - time.monotonic())):
                state = "paused" if journal.ledger.paused else "waiting"
                return Response(status=204, headers={"Retry-After": "1", "Fairloop-State": state})


def _items(journal: RedisJournal, batch: Batch) -> list[Item]:
    is_quick = len(batch.ids) * len(journal.plan.shown) < _QUICK_CELLS
    return batch.items if is_quick else run(batch_items, journal.id, batch.ids)


@routes.post("/campaigns/<campaign_id>/labels")
@routes.arguments(schemas.Labels, as_kwargs=True)
@routes.returns(202, Receipt)
@for_labelers
def post_labels(campaign_id: str, labels: list[Mapping[str, object]], labeler: str | None = None) -> Receipt:
    """Store labels durably. Sending them again is harmless; a new label for a row corrects it."""
    answers, labeler = [(item["id"], item["label"]) for item in labels], labeler_named(labeler)
    return campaign(campaign_id).tell(answers, labeler, only_given=bool(g.key))


@routes.post("/campaigns/<campaign_id>/withdrawals")
@routes.arguments(schemas.Withdrawal, as_kwargs=True)
@routes.returns(202, Receipt)
@for_labelers
def withdraw(campaign_id: str, ids: list[object], labeler: str | None = None) -> Receipt:
    """Take labels back. The operator, naming no labeler, takes back everyone's."""
    labeler = labeler_named(labeler) if g.key or labeler is not None else None
    return campaign(campaign_id).withdraw(ids, labeler, only_given=bool(g.key))


@routes.get("/labeler")
@routes.returns(200, KeyHolder)
@unguarded  # the path names no campaign, so the key is checked here
def show_holder() -> KeyHolder:
    """The campaign and the labeler that the key belongs to, and whether more labels are wanted."""
    sent = request.authorization
    if (key := identify(sent.token or "" if sent and sent.type == "bearer" else "")) is None:
        raise Forbidden("This is the operator's token. Make a labeler key on the campaign's page, and use that.")
    ledger = current(key.campaign).ledger
    is_paused = ledger.paused and key.labeler not in ledger.leases
    return {
        "campaign": key.campaign,
        "labeler": key.labeler,
        "label": ledger.settings.label,
        "state": "finished" if ledger.ending else "paused" if is_paused else "open",
    }
