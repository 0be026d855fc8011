import logging
from collections.abc import Callable, Iterator
from typing import Any, get_args

from flask import Response, jsonify
from gevent.lock import Semaphore
from marshmallow import INCLUDE, Schema, fields
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from fairloop.analysis.monitor import views
from fairloop.analysis.monitor.state import AlertKind
from fairloop.analysis.monitor.tracker import MonitorReceipt
from fairloop.analysis.settings import MONITOR_FIELDS
from fairloop.arrays import Json
from fairloop.campaign.status import Status
from fairloop.errors import InputError, field_errors
from fairloop.tables.read import read_table
from fairloop.tables.write import csv_bytes
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import new_secret
from fairloop_gateway import schemas
from fairloop_gateway.campaigns import status_of
from fairloop_gateway.context import offload
from fairloop_gateway.monitors import (
    all_monitors,
    campaign_from_alert,
    list_monitors,
    monitor_of,
    monitor_status,
    start_monitor,
)
from fairloop_gateway.routing import Blueprint, answer

log = logging.getLogger(__name__)
routes = Blueprint("monitors", __name__, url_prefix="/v1/monitors", description="Watch a model in use")

_KINDS = get_args(AlertKind)
_TURNS = [Semaphore() for _ in range(16)]  # posts to one monitor queue here, rather than retry against each other


class MonitorSources(Schema):
    """The rest of the body is settings, which the library checks."""

    class Meta:
        unknown = INCLUDE

    campaign = fields.String(metadata={"description": "Id of the campaign whose settings and pool to take."})
    pool = fields.String(metadata={"description": "Id of a table to measure drift from."})
    webhook_url = fields.String(metadata={"description": "Where to send alerts."})


NewMonitor = MonitorSources.from_dict(dict(MONITOR_FIELDS), name="NewMonitor")


class Webhook(Schema):
    url = fields.String(required=True)


class Decisions(Schema):
    rows = schemas.records("Each has an id, a decision, the sensitive columns and, for drift, the features.")


class Outcomes(Schema):
    outcomes = schemas.records("Each has an `id` and an `outcome`; null takes an outcome back.")


def metrics() -> Iterator[Metric]:
    by_kind = ["monitor", "kind"]
    alert = GaugeMetricFamily("fairloop_monitor_alert", "1 while an alert is open.", labels=by_kind)
    raised = CounterMetricFamily("fairloop_monitor_alerts_raised", "Alerts raised.", labels=by_kind)
    decisions = CounterMetricFamily("fairloop_monitor_decisions", "Decisions taken.", labels=["monitor"])
    gauges = {
        kind: GaugeMetricFamily(
            f"fairloop_monitor_{kind}", f"The {kind} in the last closed window.", labels=["monitor"]
        )
        for kind in _KINDS
    }
    for monitor, state in all_monitors():
        decisions.add_metric([monitor.id], state.decisions)
        latest = views.latest_figures(monitor.watch, state)
        for kind in _KINDS:
            is_open = any(found["kind"] == kind and found["state"] == "open" for found in state.alerts)
            alert.add_metric([monitor.id, kind], int(is_open))
            raised.add_metric([monitor.id, kind], state.raised.get(kind, 0))
            if (value := latest[kind]) is not None:
                gauges[kind].add_metric([monitor.id], value)
    yield from (alert, raised, decisions, *gauges.values())


def _posted(monitor_id: str, take: Callable[[Any], MonitorReceipt], checked: Any) -> Response:
    with _TURNS[hash(monitor_id) % len(_TURNS)]:
        receipt = take(checked)
    for alert in receipt["alerts"]:
        log.warning("Alert changed", extra={"monitor": monitor_id, "kind": alert["kind"], "state": alert["state"]})
    return answer(dict(receipt), 202)


@routes.post("")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": NewMonitor}}})
@routes.arguments(MonitorSources)
@routes.response(201)
def create(body: Json) -> Response:
    """Start a monitor. With `webhook_url`, the answer holds the signing secret, this once."""
    secret = new_secret() if "webhook_url" in body else None
    monitor_id = start_monitor(body, secret)
    return answer(
        monitor_status(monitor_id) | ({"webhook_secret": secret} if secret else {}), 201, f"/v1/monitors/{monitor_id}"
    )


@routes.get("")
@routes.response(200)
def list_all() -> Response:
    """Every monitor's summary, newest first."""
    return jsonify(monitors=list_monitors())


@routes.get("/<monitor_id>")
@routes.response(200)
def show(monitor_id: str) -> Response:
    """Gaps, accuracy and drift by window, and the alerts."""
    return jsonify(monitor_status(monitor_id))


@routes.delete("/<monitor_id>")
@routes.response(204)
def delete(monitor_id: str) -> Response:
    """Delete the monitor, with its rows and any webhooks that wait."""
    monitor_of(monitor_id).delete()
    return Response(status=204)


@routes.put("/<monitor_id>/webhook")
@routes.arguments(Webhook)
@routes.response(200)
def put_webhook(body: Json, monitor_id: str) -> Response:
    """Send alerts, those that wait included, to this URL, under a new secret."""
    with field_errors("url"):
        monitor_of(monitor_id).set_webhook(check_url(body["url"]), secret := new_secret())
    return jsonify(webhook_secret=secret)


@routes.post("/<monitor_id>/decisions")
@routes.arguments(Decisions)
@routes.response(202)
def post_decisions(body: Json, monitor_id: str) -> Response:
    """Take decisions from production. An id counts once, so sending again is safe."""
    monitor = monitor_of(monitor_id)
    watch = monitor.watch
    return _posted(monitor_id, monitor.take_decisions, offload(lambda: watch.read_decisions(read_table(body["rows"]))))


@routes.post("/<monitor_id>/outcomes")
@routes.arguments(Outcomes)
@routes.response(202)
def post_outcomes(body: Json, monitor_id: str) -> Response:
    """Take what really happened, by id. Ids that are not, or no longer, kept are listed in the answer."""
    monitor = monitor_of(monitor_id)
    for place, item in enumerate(body["outcomes"]):
        if item.keys() != {"id", "outcome"} or not isinstance(item["id"], str | int | float):
            raise InputError(f"Item {place + 1} of `outcomes` must have just an `id` and an `outcome`.")
    pairs = ((item["id"], item["outcome"]) for item in body["outcomes"])
    return _posted(monitor_id, monitor.take_outcomes, offload(monitor.watch.read_outcomes, pairs))


@routes.get("/<monitor_id>/rows")
@routes.response(200, {"type": "string"}, content_type="text/csv")
def download_rows(monitor_id: str) -> Response:
    """The recent rows, with their decisions and outcomes."""
    return Response(offload(csv_bytes, monitor_of(monitor_id).recent()), mimetype="text/csv")


@routes.post("/<monitor_id>/alerts/<int:alert_id>/campaign")
@routes.arguments(schemas.AnyObject)
@routes.returns(201, Status)
def post_campaign(body: Json, monitor_id: str, alert_id: int) -> Response:
    """Start a campaign on the recent rows. The body holds its `budget`, and any other setting to change."""
    campaign_id = campaign_from_alert(monitor_id, alert_id, body)
    return answer(status_of(campaign_id), 201, f"/v1/campaigns/{campaign_id}")
