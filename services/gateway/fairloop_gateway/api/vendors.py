import hmac
import secrets
from collections.abc import Mapping
from typing import Any, TypedDict, TypeVar

from flask import Response, jsonify, request
from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate
from msgspec.structs import replace
from standardwebhooks import WebhookVerificationError
from werkzeug.exceptions import BadRequest, Unauthorized

from fairloop.arrays import Json
from fairloop.batch import check_labeler
from fairloop.errors import InputError
from fairloop.limits import MAX_BATCH_ROWS, MAX_LEASE_SECONDS, MAX_NAME_LENGTH
from fairloop.store.connections import Connection, connection_statuses
from fairloop.tasks.vendors import set_up_label_studio
from fairloop.vendors.connections import (
    Connected,
    ConnectionSettings,
    ConnectionStatus,
    LabelStudioSettings,
    WebhookSettings,
)
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import check_secret, new_secret, verify
from fairloop_gateway.access import unguarded
from fairloop_gateway.bodies import parse_json
from fairloop_gateway.context import campaign, context, current, run
from fairloop_gateway.routing import Blueprint, answer

Kind = TypeVar("Kind", WebhookSettings, LabelStudioSettings)

routes = Blueprint(
    "vendors", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Vendors' URLs and Label Studio"
)


def _about(description: str) -> Any:
    return {"metadata": {"description": description}}


class NewConnection(Schema):
    url = fields.String(required=True)
    size = fields.Integer(load_default=None, validate=validate.Range(1, MAX_BATCH_ROWS), **_about("Rows in a batch."))
    lease_seconds = fields.Float(load_default=None, validate=validate.Range(0, MAX_LEASE_SECONDS, min_inclusive=False))
    gateway_url = fields.String(load_default=None, **_about("This gateway's address, as the other side reaches it."))


class NewWebhook(NewConnection):
    labeler = fields.String(load_default="vendor")
    secret = fields.String(load_default=None, **_about("Signs messages both ways. Made, and shown once, if absent."))
    batches = fields.Boolean(load_default=True, **_about("False sends campaign events only."))


class NewLabelStudio(NewConnection):
    labeler = fields.String(load_default="label-studio")
    token = fields.String(
        required=True,
        validate=validate.Regexp(r"[!-~]{1,4000}\Z", error="Must be a token, with no spaces or line breaks."),
        **_about("A personal access token or a legacy token."),
    )
    instructions = fields.String(load_default="", validate=validate.Length(max=20_000))
    poll_seconds = fields.Float(load_default=3, validate=validate.Range(0.1, 86_400))


class Callback(Schema):
    class Meta:
        unknown = EXCLUDE

    type = fields.String(required=True, **_about("`labels.submitted` or `labels.withdrawn`; others are ignored."))
    data = fields.Raw(load_default=None, **_about("`{labels: [{id, label}]}` or `{ids: [...]}`."))


class ConnectionList(TypedDict):
    connections: list[ConnectionStatus]


class CallbackReceipt(TypedDict, total=False):
    """Empty for Label Studio's call. `ignored` says why a vendor's message was not read."""

    accepted: int
    duplicates: int
    unused: int
    ignored: str


def _connection(campaign_id: str, connection_id: str) -> Connection:
    return Connection(context().store, campaign_id, connection_id)


def _new_connection(campaign_id: str, kind: type[Kind], body: Json) -> tuple[Connection, Kind | None]:
    """The labeler's connection and its earlier settings, if any. `body` is checked and gains `callback_url`."""
    campaign(campaign_id).journal.refresh()
    labeler = check_labeler(body["labeler"])
    connection = Connection.of(context().store, campaign_id, labeler)
    earlier = connection.find()
    if not (earlier is None or isinstance(earlier, kind)):
        raise InputError(f"Labeler {labeler!r} has a {earlier.kind} connection. Remove it, or use another name.")
    gateway = check_url(body.pop("gateway_url") or request.host_url).rstrip("/")
    callback_url = f"{gateway}/v1/campaigns/{campaign_id}/callbacks/{connection.id}"
    body.update(labeler=labeler, url=check_url(body["url"]), callback_url=callback_url)
    return connection, earlier


def _connected(connection: Connection, settings: ConnectionSettings, created: bool, **more: object) -> Response:
    connection.save(settings)
    return answer({**connection.status(settings), "created": created, **more}, 201 if created else 200)


@routes.post("/connections/webhook")
@routes.arguments(NewWebhook)
@routes.returns(201, Connected)
@routes.returns(200, Connected)
def connect_webhook(body: Json, campaign_id: str) -> Response:
    """Push a labeler's batches and the campaign's events to a URL. Sending it again changes the connection."""
    connection, earlier = _new_connection(campaign_id, WebhookSettings, body)
    given = body.pop("secret")
    known = check_secret(given) if given is not None else earlier.secret if earlier else None
    session = earlier.session if earlier else secrets.token_hex(8)
    settings = WebhookSettings(**body, secret=known or new_secret(), session=session)
    return _connected(connection, settings, not earlier, secret=None if known else settings.secret)


@routes.post("/connections/label-studio")
@routes.arguments(NewLabelStudio)
@routes.returns(201, Connected)
@routes.returns(200, Connected)
def connect_label_studio(body: Json, campaign_id: str) -> Response:
    """Make a Label Studio project for a labeler, and keep it in step. Sending it again changes the connection."""
    instructions, with_webhook = body.pop("instructions"), bool(body["gateway_url"])
    connection, earlier = _new_connection(campaign_id, LabelStudioSettings, body)
    body["url"] = url = body["url"].rstrip("/")
    if "?" in url or "#" in url:
        raise InputError("Give Label Studio's own address, such as http://localhost:8080, with no `?` or `#` part.")
    settings = LabelStudioSettings(**body, choices=campaign(campaign_id).journal.plan.choices, secret=new_secret())
    if earlier:
        settings = replace(settings, secret=earlier.secret, project=earlier.project, identity=earlier.identity)
    instructions = instructions or current(campaign_id).ledger.settings.instructions
    project, identity, notes = run(set_up_label_studio, campaign_id, settings, instructions, with_webhook)
    return _connected(connection, replace(settings, project=project, identity=identity), not earlier, notes=notes)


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
    connection = _connection(campaign_id, connection_id)
    connection.settings()  # raises if there is none
    connection.outbox.retry()
    connection.state.write(retry_at=None, importing=None, poll_request=secrets.token_hex(8))  # as one change
    connection.sync_now()
    return Response(status=202)


@routes.delete("/connections/<connection_id>")
@routes.response(204)
def disconnect(campaign_id: str, connection_id: str) -> Response:
    """Stop, and give the open batch back. Labels that came stay, and so does a Label Studio project."""
    connection = _connection(campaign_id, connection_id)
    settings = connection.settings()
    connection.remove()
    if isinstance(settings, LabelStudioSettings) or settings.batches:
        campaign(campaign_id).release(settings.labeler)
    return Response(status=204)


@routes.post("/callbacks/<connection_id>")
@routes.doc(security=[], requestBody={"required": True, "content": {"application/json": {"schema": Callback}}})
@routes.returns(202, CallbackReceipt)
@routes.alt_response(401, description="The signature or the secret is wrong, or the message is too old.")
@unguarded
def callback(campaign_id: str, connection_id: str) -> Response:
    """Labels from a vendor, signed as a Standard Webhook; or Label Studio's word that something changed."""
    connection = _connection(campaign_id, connection_id)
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
