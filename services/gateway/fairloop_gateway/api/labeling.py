import time
from collections.abc import Mapping
from typing import Literal, TypedDict

from flask import Response, g, jsonify, request
from marshmallow import Schema, fields
from werkzeug.exceptions import Forbidden, Gone, Unauthorized

from fairloop.batch import Batch, Item
from fairloop.campaign.accounts import Bounds, StoppedError
from fairloop.campaign.events import Receipt
from fairloop.campaign.operations import Returned
from fairloop.campaign.requests import BOUNDS
from fairloop.phrases import timestamp
from fairloop.store.journal import RedisJournal
from fairloop.store.keys import release_if_keyless
from fairloop.tasks.campaigns import batch_items, items_of
from fairloop_gateway import schemas
from fairloop_gateway.access import check_access, for_labelers, identify, labeler_named, unguarded
from fairloop_gateway.context import campaign, context, current, run
from fairloop_gateway.routing import Blueprint

routes = Blueprint("labeling", __name__, url_prefix="/v1", description="Batches and labels")

_QUICK_CELLS = 20_000  # a worker puts a larger batch together


class LeasedBatch(TypedDict):
    id: int
    expires_at: str
    choices: list[object]
    instructions: str
    items: list[Item]


class KeyHolder(TypedDict):
    """`label` names what is asked. `held` has the ids that are still open in the labeler's batch."""

    campaign: str
    labeler: str
    label: str
    state: Literal["open", "preparing", "paused", "finished"]
    practice: bool
    instructions: str
    labeled: int
    held: list[str]
    expires_at: str | None
    seconds_left: float | None


class OneLabeler(Schema):
    labeler = fields.String(required=True)


class SettingAside(OneLabeler):
    refund = fields.Boolean(load_default=False, metadata={"description": "Return what they cost to the budget."})


NewBounds = OneLabeler.from_dict(dict(BOUNDS), name="NewBounds")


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
    written: bool,
    labeler: str | None = None,
    size: int | None = None,
    lease_seconds: float | None = None,
) -> Response:
    """The unanswered rest of the labeler's batch, or a new batch. A key's size and lease are cut to its bounds."""
    labeler, deadline = labeler_named(labeler), time.monotonic() + wait
    with context().waiters.watching(campaign_id, labeler) as news:
        while True:
            news.clear()
            wait = max(0.0, deadline - time.monotonic())
            batch = _ask(campaign_id, labeler, size, lease_seconds, wait)
            journal = context().journals[campaign_id]
            if batch is None:
                raise Gone(f"The campaign is finished. {journal.ledger.finished}")
            if batch.id is not None:
                items = _items(journal, batch, written)
                return jsonify(
                    id=batch.id,
                    expires_at=batch.expires_at,
                    choices=batch.choices,
                    instructions=batch.instructions,
                    items=items,
                )
            if any(context().store.fields(campaign_id, "error:trainer", "error:selector")):
                return Response(status=204, headers={"Retry-After": "30", "Fairloop-State": "failed"})
            if not news.wait(max(0.0, deadline - time.monotonic())):
                state = "paused" if journal.ledger.paused else "waiting"
                return Response(status=204, headers={"Retry-After": "1", "Fairloop-State": state})
            check_access()


def _ask(campaign_id: str, labeler: str, size: int | None, lease_seconds: float | None, wait: float) -> Batch | None:
    operations = campaign(campaign_id)
    try:
        batch = operations.ask(labeler, size=size, lease_seconds=lease_seconds, wait=wait, via="key" if g.key else None)
        check_access()  # after asking, so that a key that was revoked meanwhile leaves no request behind
    except StoppedError as error:
        raise Forbidden(str(error)) from None
    except Unauthorized:
        release_if_keyless(context().store, operations, labeler)
        raise
    return batch


def _items(journal: RedisJournal, batch: Batch, written: bool) -> list[Item]:
    if len(batch.ids) * len(journal.shown) >= _QUICK_CELLS:
        return run(batch_items, journal.id, batch.ids, written)
    return items_of(journal, batch.ids, written) if written else batch.items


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


@routes.post("/campaigns/<campaign_id>/releases")
@routes.arguments(OneLabeler, as_kwargs=True)
@routes.returns(200, Returned)
def release(campaign_id: str, labeler: str) -> Returned:
    """Take a labeler's open batch back. No row waits for their vote until they ask again."""
    return campaign(campaign_id).release(campaign(campaign_id).known(labeler))


@routes.post("/campaigns/<campaign_id>/set-asides")
@routes.arguments(SettingAside, as_kwargs=True)
@routes.returns(200, Returned)
def set_aside(campaign_id: str, labeler: str, refund: bool) -> Returned:
    """Discount all of a labeler's answers so far. Those rows go to other labelers before any new ones."""
    return campaign(campaign_id).set_aside(labeler, refund=refund)


@routes.post("/campaigns/<campaign_id>/bounds")
@routes.arguments(NewBounds, as_kwargs=True)
@routes.returns(200, Bounds)
def set_bounds(campaign_id: str, labeler: str, **changes: object) -> Bounds:
    """Raise or lower a labeler's bounds. What is not named stays as it is."""
    return campaign(campaign_id).set_bounds(labeler, changes)


@routes.get("/labeler")
@routes.returns(200, KeyHolder)
@unguarded  # the path names no campaign, so the key is checked here
def show_holder() -> KeyHolder:
    """The campaign and the labeler that the key belongs to, what they hold, and whether more is wanted."""
    sent = request.authorization
    if (key := identify(sent.token or "" if sent and sent.type == "bearer" else "")) is None:
        raise Forbidden("This is the operator's token. Make a labeler key on the campaign's page, and use that.")
    journal = current(key.campaign)
    ledger, now = journal.ledger, journal.clock()
    lease = ledger.lease_of(key.labeler, now)
    is_over = ledger.ending and not ledger.has_rows_for(key.labeler)
    is_paused = ledger.paused and not lease
    is_preparing = not lease and journal.preparing()
    return {
        "campaign": key.campaign,
        "labeler": key.labeler,
        "label": ledger.settings.label,
        "state": "finished" if is_over else "paused" if is_paused else "preparing" if is_preparing else "open",
        "practice": bool(ledger.settings.practice),
        "instructions": ledger.settings.instructions,
        "labeled": ledger.account(key.labeler).labeled,
        "held": journal.rows.ids(list(lease.open)) if lease else [],
        "expires_at": timestamp(lease.expires_at) if lease else None,
        "seconds_left": lease.expires_at - now if lease else None,
    }
