"""What the API and the dashboard do with a campaign."""

import logging
import time
import uuid

import orjson
from redis import RedisError

from fairloop.arrays import Json
from fairloop.campaign import requests
from fairloop.campaign.dataset import prepare
from fairloop.campaign.events import PauseSet
from fairloop.campaign.settings import load_settings
from fairloop.campaign.status import history, status
from fairloop.errors import NotFoundError
from fairloop.phrases import timestamp
from fairloop.store import deleting
from fairloop_gateway.adding import add_rows, adding_rows, named_table
from fairloop_gateway.context import context, current, offload

log = logging.getLogger(__name__)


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
    current(campaign_id).record(PauseSet(time.time(), paused))
    _log_change(campaign_id, "paused" if paused else "resumed")


def add_table(campaign_id: str, table_id: str) -> None:
    with adding_rows(campaign_id) as replica:
        if table_id not in replica.ledger.added.tables:
            add_rows(replica, named_table(table_id, "table"), table_id=table_id)
    _log_change(campaign_id, "rows added")


def delete_campaign(campaign_id: str) -> None:
    deleting.delete_campaign(context().store, campaign_id, offload)
    context().replicas.forget(campaign_id)
    _log_change(campaign_id, "deleted")


def _log_change(campaign_id: str, change: str) -> None:
    log.info("Campaign changed", extra={"campaign": campaign_id, "change": change})
