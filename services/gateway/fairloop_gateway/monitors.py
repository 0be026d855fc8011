"""What the API and the dashboard do with a monitor."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import orjson

from fairloop.analysis.monitor import views
from fairloop.analysis.monitor.state import MonitorState
from fairloop.analysis.monitor.watch import make_watch
from fairloop.arrays import Json
from fairloop.errors import InputError, NotFoundError, field_errors
from fairloop.store.monitors import StoredMonitor, create_monitor, monitor_ids
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import new_secret
from fairloop_gateway.adding import named_table
from fairloop_gateway.campaigns import start_campaign
from fairloop_gateway.context import context, current, offload

_FROM_CAMPAIGN = (
    "label",
    "positive",
    "sensitive",
    "id_column",
    "categorical",
    "ignore",
    "metric",
    "max_gap",
    "min_accuracy",
)


def monitor_of(monitor_id: str) -> StoredMonitor:
    return StoredMonitor(context().store.redis, monitor_id, offload)


def start_monitor(body: Json, secret: str | None = None) -> str:
    """Check the settings and store the monitor. `secret` signs what goes to `webhook_url`."""
    settings = {name: value for name, value in body.items() if name not in ("campaign", "pool", "webhook_url")}
    pool = named_table(body["pool"], "pool") if body.get("pool") else None
    origin: Json = {"campaign": body.get("campaign"), "settings": {}}
    if origin["campaign"]:
        with field_errors("campaign"):
            try:
                replica = current(body["campaign"])
            except NotFoundError as error:
                raise InputError(str(error)) from None
        data, origin["settings"] = replica.data, replica.ledger.settings.public()
        taken = {name: origin["settings"][name] for name in _FROM_CAMPAIGN if origin["settings"][name] is not None}
        settings = taken | {"classes": data.plan.classes} | settings
        pool = offload(lambda: data.rows.table.filter(data.design.in_pool)) if pool is None else pool
    with field_errors("webhook_url"):
        webhook = (check_url(body["webhook_url"]), secret or new_secret()) if "webhook_url" in body else None
    return create_monitor(context().store.redis, offload(make_watch, settings, pool), origin, webhook)


def _about(monitor: StoredMonitor) -> Json:
    return {"id": monitor.id} | {name: monitor.definition[name] for name in ("campaign", "created_at")}


def all_monitors() -> Iterator[tuple[StoredMonitor, MonitorState]]:
    for monitor in map(monitor_of, monitor_ids(context().store.redis)):
        with suppress(NotFoundError):  # deleted meanwhile
            state, _ = monitor.state(), monitor.watch
            yield monitor, state


def list_monitors() -> list[Json]:
    return [{**_about(monitor), **views.summary(monitor.watch, state)} for monitor, state in all_monitors()]


def monitor_status(monitor_id: str) -> Json:
    monitor = monitor_of(monitor_id)
    status = offload(views.status, monitor.watch, monitor.state())
    return {**_about(monitor), **status, "webhook": monitor.outbox().status()}


def campaign_from_alert(monitor_id: str, alert_id: int, settings: Json) -> str:
    """Start a campaign on the recent rows. The same call again gives the same campaign."""
    monitor, store = monitor_of(monitor_id), context().store
    if all(alert["id"] != alert_id for alert in monitor.state().alerts):
        raise NotFoundError(f"This monitor has no alert {alert_id}.")
    if "table" in settings:
        raise InputError("This campaign's table is the monitor's recent rows. Leave `table` out.")
    asked = orjson.dumps([monitor_id, alert_id, settings], option=orjson.OPT_SORT_KEYS)
    campaign_id = hashlib.sha256(asked).hexdigest()[:32]
    if campaign_id not in store.campaign_ids():
        table, start = offload(views.campaign_start, monitor.watch, monitor.recent(), monitor.definition["settings"])
        table_id = offload(store.tables.put, table)
        try:
            start_campaign(start | settings | {"table": table_id}, campaign_id)
        except InputError:
            offload(store.tables.delete, table_id)
            raise
    monitor.note_campaign(alert_id, campaign_id)
    return campaign_id
