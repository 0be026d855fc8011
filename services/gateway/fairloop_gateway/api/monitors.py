import uuid
from collections.abc import Iterator
from typing import NotRequired, TypedDict, get_args

from flask import Response, jsonify
from marshmallow import INCLUDE, Schema, fields
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from fairloop.analysis.monitor import views
from fairloop.analysis.monitor.state import AlertKind
from fairloop.analysis.monitor.tracker import MonitorReceipt
from fairloop.analysis.settings import MONITOR_FIELDS
from fairloop.arrays import Json
from fairloop.campaign.status import Status
from fairloop.errors import field_errors
from fairloop.store.monitors import ListedMonitor, StoredMonitor, StoredMonitorStatus, all_monitors, list_monitors
from fairloop.tasks import monitors as tasks
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import new_secret
from fairloop_gateway import schemas
from fairloop_gateway.campaigns import status_of
from fairloop_gateway.context import context, run
from fairloop_gateway.routing import Blueprint, answer
from fairloop_gateway.transfers import respond

routes = Blueprint("monitors", __name__, url_prefix="/v1/monitors", description="Watch a model in use")

_KINDS = get_args(AlertKind)


class CreatedMonitor(StoredMonitorStatus):
    webhook_secret: NotRequired[str]


class WebhookSecret(TypedDict):
    webhook_secret: str


class MonitorList(TypedDict):
    monitors: list[ListedMonitor]


class MonitorSources(Schema):
    """The rest of the body is settings, which the library checks."""

    class Meta:
        unknown = INCLUDE

    campaign = fields.String(metadata={"description": "Id of the campaign whose settings and pool to take."})
    pool = fields.String(metadata={"description": "Id of a table to measure drift from."})
    webhook_url = fields.String(metadata={"description": "Where to send alerts."})


NewMonitor = MonitorSources.from_dict(dict(MONITOR_FIELDS), name="NewMonitor")(partial=True)  # a campaign may give any


class AlertCampaign(schemas.AnyObject):
    """Any further settings of a campaign. The rest are the monitor's."""

    budget = fields.Integer(required=True)
    verify = fields.Boolean(metadata={"description": "Whether to verify the monitored model, or else build a new one."})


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
        name: GaugeMetricFamily(
            f"fairloop_monitor_{name}", f"The {name} in the last closed window.", labels=["monitor"]
        )
        for name in views.LATEST_FIGURES
    }
    for monitor, state in all_monitors(context().store.redis):
        decisions.add_metric([monitor.id], state.decisions)
        for kind in _KINDS:
            is_open = any(found["kind"] == kind for found in state.open_alerts)
            alert.add_metric([monitor.id, kind], int(is_open))
            raised.add_metric([monitor.id, kind], state.raised.get(kind, 0))
        for name, value in views.latest_figures(monitor.watch, state).items():
            if value is not None:
                gauges[name].add_metric([monitor.id], value)
    yield from (alert, raised, decisions, *gauges.values())


@routes.post("")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": NewMonitor}}})
@routes.arguments(MonitorSources)
@routes.returns(201, CreatedMonitor)
def create(body: Json) -> Response:
    """Start a monitor. With `webhook_url`, the answer holds the signing secret, this once."""
    status, secret = run(tasks.start_monitor, uuid.uuid4().hex, body)
    return answer({**status, "webhook_secret": secret} if secret else status, 201, f"/v1/monitors/{status['id']}")


@routes.get("")
@routes.returns(200, MonitorList)
def list_all() -> Response:
    """Every monitor's summary, newest first."""
    return jsonify(monitors=list_monitors(context().store.redis))


@routes.get("/<monitor_id>")
@routes.returns(200, StoredMonitorStatus)
def show(monitor_id: str) -> Response:
    """Gaps, accuracy and drift by window, and the alerts."""
    return jsonify(run(tasks.monitor_status, monitor_id))


@routes.delete("/<monitor_id>")
@routes.response(204)
def delete(monitor_id: str) -> Response:
    """Delete the monitor, with its rows and any webhooks that wait."""
    StoredMonitor(context().store.redis, monitor_id).delete()
    return Response(status=204)


@routes.put("/<monitor_id>/webhook")
@routes.arguments(Webhook)
@routes.returns(200, WebhookSecret)
def put_webhook(body: dict[str, str], monitor_id: str) -> Response:
    """Send alerts, those that wait included, to this URL, under a new secret."""
    with field_errors("url"):
        StoredMonitor(context().store.redis, monitor_id).set_webhook(check_url(body["url"]), secret := new_secret())
    return jsonify(webhook_secret=secret)


@routes.post("/<monitor_id>/decisions")
@routes.arguments(Decisions, as_kwargs=True)
@routes.returns(202, MonitorReceipt)
def post_decisions(monitor_id: str, rows: list[dict[str, object]]) -> Response:
    """Take decisions from production. An id counts once, so sending again is safe."""
    return answer(run(tasks.take_decisions, monitor_id, rows), 202)


@routes.post("/<monitor_id>/outcomes")
@routes.arguments(Outcomes, as_kwargs=True)
@routes.returns(202, MonitorReceipt)
def post_outcomes(monitor_id: str, outcomes: list[dict[str, object]]) -> Response:
    """Take what really happened, by id. Ids that are not, or no longer, kept are listed in the answer."""
    return answer(run(tasks.take_outcomes, monitor_id, outcomes), 202)


@routes.get("/<monitor_id>/rows")
@routes.response(200, {"type": "string"}, content_type="text/csv")
def download_rows(monitor_id: str) -> Response:
    """The recent rows, with their decisions and outcomes."""
    return respond(run(tasks.export_recent_rows, monitor_id))


@routes.post("/<monitor_id>/alerts/<int:alert_id>/campaign")
@routes.doc(requestBody={"required": True, "content": {"application/json": {"schema": AlertCampaign}}})
@routes.arguments(schemas.AnyObject)
@routes.returns(201, Status)
def post_campaign(body: Json, monitor_id: str, alert_id: int) -> Response:
    """Start a campaign on the recent rows. The body holds its `budget`, other settings, and perhaps `verify`."""
    campaign_id = run(tasks.campaign_from_alert, monitor_id, alert_id, body)
    return answer(status_of(campaign_id), 201, f"/v1/campaigns/{campaign_id}")
