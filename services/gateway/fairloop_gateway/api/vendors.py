import hmac
from collections.abc import Mapping
from typing import Any, TypedDict

from flask import Response, jsonify, request
from marshmallow import EXCLUDE, Schema, ValidationError, fields
from standardwebhooks import WebhookVerificationError
from werkzeug.exceptions import BadRequest, Unauthorized

from fairloop.errors import InputError
from fairloop.limits import MAX_NAME_LENGTH
from fairloop.store.connections import Connection, connection_statuses
from fairloop.vendors.connections import (
    Connected,
    ConnectionStatus,
    WebhookSettings,
)
from fairloop.vendors.signing import verify
from fairloop_gateway import connections
from fairloop_gateway.access import unguarded
from fairloop_gateway.bodies import parse_json
from fairloop_gateway.context import campaign, context
from fairloop_gateway.routing import Blueprint, answer

routes = Blueprint(
    "vendors", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Vendors' URLs and Label Studio"
)


class Callback(Schema):
    class Meta:
        unknown = EXCLUDE

    type = fields.String(
        required=True, **connections.about("`labels.submitted` or `labels.withdrawn`; others are ignored.")
    )
    data = fields.Raw(load_default=None, **connections.about("`{labels: [{id, label}]}` or `{ids: [...]}`."))


class ConnectionList(TypedDict):
    connections: list[ConnectionStatus]


class CallbackReceipt(TypedDict, total=False):
    """Empty for Label Studio's call. `ignored` says why a vendor's message was not read."""

    accepted: int
    duplicates: int
    unused: int
    ignored: str


def _answer(connected: Connected) -> Response:
    return answer(connected, 201 if connected["created"] else 200)


@routes.post("/connections/webhook")
@routes.arguments(connections.NewWebhook)
@routes.returns(201, Connected)
@routes.returns(200, Connected)
def connect_webhook(body: connections.WebhookBody, campaign_id: str) -> Response:
    """Push a labeler's batches and the campaign's events to a URL. Sending it again changes the connection."""
    return _answer(connections.save_webhook(campaign_id, body))


@routes.post("/connections/label-studio")
@routes.arguments(connections.NewLabelStudio)
@routes.returns(201, Connected)
@routes.returns(200, Connected)
def connect_label_studio(body: connections.LabelStudioBody, campaign_id: str) -> Response:
    """Make a Label Studio project for a labeler, and keep it in step. Sending it again changes the connection."""
    return _answer(connections.save_label_studio(campaign_id, body))


@routes.get("/connections")
@routes.returns(200, ConnectionList)
def list_connections(campaign_id: str) -> Response:
    """How each connection does."""
    campaign(campaign_id).journal.refresh()  # raises if there is no such campaign
    return jsonify(connections=connection_statuses(context().store, campaign_id))


@routes.post("/connections/<connection_id>/retry")
@routes.response(202)
def retry(campaign_id: str, connection_id: str) -> Response:
    """End any back-off, and deliver or poll now."""
    connections.retry_connection(campaign_id, connection_id)
    return Response(status=202)


@routes.delete("/connections/<connection_id>")
@routes.response(204)
def disconnect(campaign_id: str, connection_id: str) -> Response:
    """Stop, and give the open batch back. Labels that came stay, and so does a Label Studio project."""
    connections.remove_connection(campaign_id, connection_id)
    return Response(status=204)


@routes.post("/callbacks/<connection_id>")
@routes.doc(security=[], requestBody={"required": True, "content": {"application/json": {"schema": Callback}}})
@routes.returns(202, CallbackReceipt)
@routes.alt_response(401, description="The signature or the secret is wrong, or the message is too old.")
@unguarded
def callback(campaign_id: str, connection_id: str) -> Response:
    """Labels from a vendor, signed as a Standard Webhook; or Label Studio's word that something changed."""
    connection = Connection(context().store, campaign_id, connection_id)
    settings = connection.settings()
    if isinstance(settings, WebhookSettings):
        receipt = _take_callback(connection, settings)
        connection.sync_now()
        return answer(receipt, 202)
    if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), f"Bearer {settings.secret}".encode()):
        raise Unauthorized("This is not the secret that the connection gave to Label Studio.")
    connection.poll_now()
    return answer({}, 202)


def _take_callback(connection: Connection, settings: WebhookSettings) -> Mapping[str, object]:
    try:
        verify([settings.secret, *connection.outbox.state().old_secrets], request.get_data(), dict(request.headers))
    except WebhookVerificationError as error:
        raise Unauthorized(f"{error}. Sign the body with the connection's secret, as a Standard Webhook.") from None
    message_id = request.headers["webhook-id"]
    if len(message_id) > MAX_NAME_LENGTH:
        raise InputError(f"`webhook-id` has at most {MAX_NAME_LENGTH} characters.")
    try:
        message = Callback().load(parse_json(request.get_data()))
    except (BadRequest, ValidationError):
        raise InputError('The body must be JSON such as {"type": "labels.submitted", "data": {...}}.') from None
    operations, data = campaign(connection.campaign_id), message["data"]
    if message["type"] == "labels.submitted":
        return operations.tell(_pairs(data), settings.labeler, only_given=True, message=message_id)
    if message["type"] == "labels.withdrawn":
        if not (isinstance(data, dict) and isinstance(data.get("ids"), list)):
            raise InputError('`data` must be {"ids": [...]}.')
        return operations.withdraw(data["ids"], settings.labeler, only_given=True, message=message_id)
    return {"accepted": 0, "duplicates": 0, "ignored": "Only `labels.submitted` and `labels.withdrawn` are read."}


def _pairs(data: Any) -> list[tuple[Any, Any]]:
    try:
        return [(item["id"], item["label"]) for item in data["labels"]]
    except (KeyError, TypeError):
        raise InputError('`data` must be {"labels": [{"id": ..., "label": ...}]}. A null label is a skip.') from None
