"""A monitor's computing: starting one, taking in traffic, and its figures."""

import logging
import time
from contextlib import suppress

from fairloop.analysis.monitor import responding
from fairloop.analysis.monitor.state import Response
from fairloop.analysis.monitor.tracker import MonitorReceipt
from fairloop.analysis.monitor.watch import make_watch
from fairloop.arrays import Json
from fairloop.digests import json_digest
from fairloop.errors import InputError, NotFoundError, NotReadyError, field_errors
from fairloop.phrases import timestamp
from fairloop.report.monitor import monitor_sections
from fairloop.store.calls import call
from fairloop.store.monitors import MonitorDefinition, StoredMonitor, StoredMonitorStatus
from fairloop.store.runner import Context
from fairloop.tables.read import read_table
from fairloop.tables.write import csv_bytes
from fairloop.tasks.bodies import Body, body_of
from fairloop.tasks.campaigns import create_campaign
from fairloop.tasks.pages import sections_html
from fairloop.tasks.tables import named_table
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import new_secret

log = logging.getLogger(__name__)

_FROM_CAMPAIGN = (
    "bands", "missing", "not_missing",
    "label", "positive", "sensitive", "id_column", "prediction", "score", "categorical", "text", "ignore",
    "metric", "max_gap", "min_ratio", "min_accuracy", "selection_rate", "cutoff", "intersect",
)  # fmt: skip
_HELD_OUT = ("validation", "test")


@call(exclusive="monitor")
def start_monitor(context: Context, monitor_id: str, body: Json) -> tuple[StoredMonitorStatus, str | None]:
    """Check the settings and store the monitor, unless one has this id. Returns its status and any new secret."""
    with suppress(NotFoundError):
        return monitor_status(context, monitor_id), None
    settings = {name: value for name, value in body.items() if name not in ("campaign", "pool", "webhook_url")}
    pool = named_table(context, body["pool"], "pool") if body.get("pool") else None
    campaign_id, inherited = body.get("campaign"), {}
    if campaign_id:
        with field_errors("campaign"):
            try:
                (journal := context.journals[campaign_id]).refresh()
            except NotFoundError as error:
                raise InputError(str(error)) from None
        inherited = journal.ledger.settings.public()
        taken = {name: inherited[name] for name in _FROM_CAMPAIGN if inherited.get(name) is not None}
        settings = taken | {"classes": journal.plan.classes} | settings
        pool = journal.rows.table.filter(journal.data.design.in_pool) if pool is None else pool
    with field_errors("webhook_url"):
        webhook = (check_url(body["webhook_url"]), new_secret()) if "webhook_url" in body else None
    monitor, watch = StoredMonitor(context.store.redis, monitor_id), make_watch(settings, pool)
    monitor.create(MonitorDefinition(watch.to_json(), timestamp(time.time()), campaign_id, inherited), webhook)
    return monitor.status(), webhook[1] if webhook else None


@call
def monitor_status(context: Context, monitor_id: str) -> StoredMonitorStatus:
    """It names no campaign that has been deleted."""
    status, live = StoredMonitor(context.store.redis, monitor_id).status(), set(context.store.campaign_ids())
    status["campaign"] = status["campaign"] if status["campaign"] in live else None
    for alert in status["alerts"]:
        alert["campaign"] = alert["campaign"] if alert["campaign"] in live else None
    return status


@call(exclusive="monitor")  # so that posts to one monitor queue, rather than retry against each other
def take_decisions(context: Context, monitor_id: str, rows: list[dict[str, object]]) -> MonitorReceipt:
    monitor = StoredMonitor(context.store.redis, monitor_id)
    return _logged(monitor, monitor.take_decisions(monitor.watch.read_decisions(read_table(rows))))


@call(exclusive="monitor")
def take_outcomes(context: Context, monitor_id: str, outcomes: list[dict[str, object]]) -> MonitorReceipt:
    for place, item in enumerate(outcomes):
        if item.keys() != {"id", "outcome"} or not isinstance(item["id"], str | int | float):
            raise InputError(f"Item {place + 1} of `outcomes` must have just an `id` and an `outcome`.")
    monitor, pairs = (
        StoredMonitor(context.store.redis, monitor_id),
        ((item["id"], item["outcome"]) for item in outcomes),
    )
    return _logged(monitor, monitor.take_outcomes(monitor.watch.read_outcomes(pairs)))


def _logged(monitor: StoredMonitor, receipt: MonitorReceipt) -> MonitorReceipt:
    for alert in receipt["alerts"]:
        log.warning("Alert changed", extra={"monitor": monitor.id, "kind": alert["kind"], "state": alert["state"]})
    return receipt


@call
def export_recent_rows(context: Context, monitor_id: str) -> Body:
    return body_of(context, csv_bytes(StoredMonitor(context.store.redis, monitor_id).recent()[1]), "text/csv")


@call
def monitor_page(context: Context, monitor_id: str) -> tuple[StoredMonitorStatus, str]:
    """The status, and its charts as HTML."""
    status = monitor_status(context, monitor_id)
    return status, sections_html(monitor_sections(status, monitor_id))


@call(exclusive="alert")
def campaign_from_alert(context: Context, monitor_id: str, alert_id: int, settings: Json) -> str:
    """Start a campaign on the recent rows that no other of its kind has. The same call again gives the same one."""
    monitor, store = StoredMonitor(context.store.redis, monitor_id), context.store
    if not any(alert["id"] == alert_id for alert in monitor.state().alerts):
        raise NotFoundError(f"This monitor has no alert {alert_id}.")
    if "table" in settings:
        raise InputError("This campaign's table is the monitor's recent rows. Leave `table` out.")
    (state, recent), inherited, live = monitor.recent(), monitor.definition.settings, set(store.campaign_ids())
    verifies = responding.verifies(monitor.watch, recent, inherited, settings)
    request = json_digest({name: value for name, value in settings.items() if name != "verify"})
    if earlier := [each for each in state.responses if each.verifies == verifies and each.campaign in live]:
        own, fresh = [each for each in earlier if alert_id in each.alerts], state.decisions - earlier[-1].decisions
        if own or fresh < monitor.watch.settings.window:
            if (response := (own or earlier)[-1]).request not in (None, request):
                raise NotReadyError(f"Campaign {response.campaign} has these rows. Change its settings, or delete it.")
            monitor.link_campaign(alert_id, response)
            return response.campaign
        recent = recent.slice(max(recent.num_rows - fresh, 0))
    campaign_id = json_digest([monitor_id, len(state.responses), verifies, request])[-32:]
    if campaign_id not in live:  # else a try that was cut short has started it
        given = {name: value for name, value in settings.items() if name not in _HELD_OUT}
        table, start = responding.campaign_start(monitor.watch, recent, inherited, given)
        table_ids = {role: str(settings[role]) for role in _HELD_OUT if settings.get(role) is not None}
        table_ids["table"] = store.tables.put(table)
        try:
            create_campaign(context, campaign_id, start, table_ids)
        except InputError:
            store.tables.delete(table_ids["table"])
            raise
        log.info("Campaign changed", extra={"campaign": campaign_id, "change": "started"})
    monitor.link_campaign(alert_id, Response(campaign_id, verifies, request, state.decisions))
    return campaign_id
