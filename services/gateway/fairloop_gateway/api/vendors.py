import hmac
import logging
import secrets
from typing import Any

import orjson
from flask import Flask, Response, jsonify, request
from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate
from standardwebhooks import Webhook, WebhookVerificationError
from werkzeug.exceptions import Unauthorized

from fairloop.arrays import Json
from fairloop.batch import check_labeler
from fairloop.errors import InputError
from fairloop.limits import MAX_BATCH_ROWS, MAX_LEASE_SECONDS, MAX_NAME_LENGTH
from fairloop.store.outbox import OUTBOX
from fairloop.vendors import wire
from fairloop.vendors.connections import CONNECTION, LABEL_STUDIO, WEBHOOK, Connection
from fairloop.vendors.label_studio.api import Api
from fairloop.vendors.label_studio.project import open_project
from fairloop_gateway.access import unguarded
from fairloop_gateway.background import Background, look_now
from fairloop_gateway.context import context, current
from fairloop_gateway.routing import Blueprint, answer
from fairloop_gateway.tending import deliver, desk_of, tend

routes = Blueprint(
    "vendors", __name__, url_prefix="/v1/campaigns/<campaign_id>", description="Vendors' URLs and Label Studio"
)


def start(app: Flask) -> None:
    logging.getLogger("urllib3.connection").setLevel(logging.ERROR)  # its warnings quote whole URLs
    Background(app, context().store.redis, {OUTBOX: deliver, CONNECTION: tend}).start()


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


def connections_of(campaign_id: str) -> list[Json]:
    connections = Connection.all(current(campaign_id).store.redis, campaign_id)
    statuses = [each.status(definition) for each in connections if (definition := each.find())]
    return sorted(statuses, key=lambda status: status["labeler"])


def _connection(campaign_id: str, connection_id: str) -> Connection:
    return Connection(context().store.redis, campaign_id, connection_id)


def _begin(campaign_id: str, kind: str, body: Json) -> tuple[Connection, Json, Json]:
    """The labeler's connection, its earlier definition if any, and what every definition holds."""
    labeler = check_labeler(body["labeler"])
    connection = Connection.of(current(campaign_id).store.redis, campaign_id, labeler)
    earlier = connection.find() or {}
    if earlier and earlier["kind"] != kind:
        raise InputError(f"Labeler {labeler!r} has a {earlier['kind']} connection. Remove it, or use another name.")
    gateway = wire.check_url(body["gateway_url"] or request.host_url).rstrip("/")
    definition = {name: body[name] for name in ("size", "lease_seconds")} | {
        "kind": kind,
        "labeler": labeler,
        "url": wire.check_url(body["url"]),
        "callback_url": f"{gateway}/v1/campaigns/{campaign_id}/callbacks/{connection.id}",
    }
    return connection, earlier, definition


def _connected(connection: Connection, definition: Json, earlier: Json, **more: Any) -> Response:
    connection.define(definition)
    look_now.set()
    return answer(connection.status(definition) | {"created": not earlier} | more, 200 if earlier else 201)


@routes.post("/connections/webhook")
@routes.arguments(NewWebhook)
@routes.response(201)
def connect_webhook(body: Json, campaign_id: str) -> Response:
    """Push a labeler's batches and the campaign's events to a URL. Sending it again changes the connection."""
    connection, earlier, definition = _begin(campaign_id, WEBHOOK, body)
    known = earlier.get("secret") if body["secret"] is None else wire.check_secret(body["secret"])
    definition |= {
        "secret": known or wire.new_secret(),
        "batches": body["batches"],
        "started": earlier.get("started") or secrets.token_hex(8),
    }
    return _connected(connection, definition, earlier, secret=None if known else definition["secret"])


@routes.post("/connections/label-studio")
@routes.arguments(NewLabelStudio)
@routes.response(201)
def connect_label_studio(body: Json, campaign_id: str) -> Response:
    """Make a Label Studio project for a labeler, and keep it in step. Sending it again changes the connection."""
    connection, earlier, definition = _begin(campaign_id, LABEL_STUDIO, body)
    url, choices, notes = definition["url"].rstrip("/"), current(campaign_id).plan.choices, []
    if "?" in url or "#" in url:
        raise InputError("Give Label Studio's own address, such as http://localhost:8080, with no `?` or `#` part.")
    api = Api(url, body["token"])
    definition |= {"url": url, "choices": choices, "secret": earlier.get("secret") or wire.new_secret()}
    definition |= {name: body[name] for name in ("token", "poll_seconds")}
    try:
        definition |= open_project(api, campaign_id, definition["labeler"], choices, body["instructions"], earlier)
    except wire.VendorError as error:
        raise InputError(f"Label Studio was not connected. {error}") from None
    try:
        if body["gateway_url"]:
            api.set_webhook(definition["project"], definition["callback_url"], definition["secret"])
    except wire.VendorError as error:
        notes.append(
            f"No webhook is set, so annotations come by polling alone (status {error.status}). "
            "Label Studio refuses private addresses unless its SSRF protection is off."
        )
    return _connected(connection, definition, earlier, notes=notes)


@routes.get("/connections")
@routes.response(200)
def list_connections(campaign_id: str) -> Response:
    """How each connection does."""
    return jsonify(connections=connections_of(campaign_id))


@routes.post("/connections/<connection_id>/retry")
@routes.response(202)
def retry(campaign_id: str, connection_id: str) -> Response:
    """End any back-off, and deliver or poll now."""
    connection = _connection(campaign_id, connection_id)
    definition = connection.definition()
    connection.outbox.retry()
    connection.memory.write({"retry_at": None, "importing": None})
    _hurry(connection, definition)
    return Response(status=202)


@routes.delete("/connections/<connection_id>")
@routes.response(204)
def disconnect(campaign_id: str, connection_id: str) -> Response:
    """Stop, and give the open batch back. Labels that came stay, and so does a Label Studio project."""
    connection = _connection(campaign_id, connection_id)
    definition = connection.definition()
    connection.remove()
    if definition.get("batches", True):
        desk_of(connection, definition).leave()
    return Response(status=204)


@routes.post("/callbacks/<connection_id>")
@routes.doc(security=[], requestBody={"required": True, "content": {"application/json": {"schema": Callback}}})
@routes.response(202)
@unguarded
def callback(campaign_id: str, connection_id: str) -> Response:
    """Labels from a vendor, signed as a Standard Webhook; or Label Studio's word that something changed."""
    connection = _connection(campaign_id, connection_id)
    definition = connection.definition()
    if definition["kind"] == WEBHOOK:
        receipt = _take_callback(connection, definition)
        connection.wake(definition["labeler"])
    elif hmac.compare_digest(
        request.headers.get("Authorization", "").encode(), f"Bearer {definition['secret']}".encode()
    ):
        receipt = {}
        _hurry(connection, definition)
    else:
        raise Unauthorized("This is not the secret that the connection gave to Label Studio.")
    return answer(receipt, 202)


def _hurry(connection: Connection, definition: Json) -> None:
    connection.memory.write({"hurried": secrets.token_hex(8)})
    connection.wake(definition["labeler"])
    look_now.set()


def _take_callback(connection: Connection, definition: Json) -> Json:
    try:
        Webhook(definition["secret"]).verify(request.get_data(), dict(request.headers), json_parse=False)
    except WebhookVerificationError as error:
        raise Unauthorized(f"{error}. Sign the body with the connection's secret, as a Standard Webhook.") from None
    message_id = request.headers["webhook-id"]
    if len(message_id) > MAX_NAME_LENGTH:
        raise InputError(f"`webhook-id` has at most {MAX_NAME_LENGTH} characters.")
    try:
        message = Callback().load(orjson.loads(request.get_data()))
    except (orjson.JSONDecodeError, ValidationError):
        raise InputError('The body must be JSON such as {"type": "labels.submitted", "data": {...}}.') from None
    desk, data = desk_of(connection, definition), message["data"]
    if message["type"] == "labels.submitted":
        return dict(desk.tell(_pairs(data), message_id))
    if message["type"] == "labels.withdrawn":
        if not (isinstance(data, dict) and isinstance(data.get("ids"), list)):
            raise InputError('`data` must be {"ids": [...]}.')
        return dict(desk.withdraw(data["ids"], message_id))
    return {"accepted": 0, "duplicates": 0, "ignored": "Only `labels.submitted` and `labels.withdrawn` are read."}


def _pairs(data: Any) -> list[tuple[Any, Any]]:
    try:
        return [(item["id"], item["label"]) for item in data["labels"]]
    except (KeyError, TypeError):
        raise InputError('`data` must be {"labels": [{"id": ..., "label": ...}]}. A null label is a skip.') from None
