"""What both the API and the dashboard do with a vendor's connection."""

import secrets
from typing import Any, TypedDict, TypeVar, cast

from flask import request
from marshmallow import Schema, fields, validate
from msgspec.structs import replace

from fairloop.batch import check_labeler
from fairloop.errors import InputError
from fairloop.limits import MAX_BATCH_ROWS, MAX_LEASE_SECONDS
from fairloop.store.connections import Connection
from fairloop.tasks.vendors import set_up_label_studio
from fairloop.vendors.connections import (
    Connected,
    LabelStudioSettings,
    WebhookSettings,
)
from fairloop.vendors.http import check_url
from fairloop.vendors.signing import check_secret, new_secret
from fairloop_gateway.context import campaign, context, current, run

Kind = TypeVar("Kind", WebhookSettings, LabelStudioSettings)


def about(description: str) -> Any:
    return {"metadata": {"description": description}}


class NewConnection(Schema):
    url = fields.String(required=True)
    size = fields.Integer(load_default=None, validate=validate.Range(1, MAX_BATCH_ROWS), **about("Rows in a batch."))
    lease_seconds = fields.Float(load_default=None, validate=validate.Range(0, MAX_LEASE_SECONDS, min_inclusive=False))
    gateway_url = fields.String(load_default=None, **about("This gateway's address, as the other side reaches it."))


class NewWebhook(NewConnection):
    labeler = fields.String(load_default="vendor")
    secret = fields.String(load_default=None, **about("Signs messages both ways. Made, and shown once, if absent."))
    batches = fields.Boolean(load_default=True, **about("False sends campaign events only."))


class NewLabelStudio(NewConnection):
    labeler = fields.String(load_default="label-studio")
    token = fields.String(
        required=True,
        validate=validate.Regexp(r"[!-~]{1,4000}\Z", error="Must be a token, with no spaces or line breaks."),
        **about("A personal access token or a legacy token."),
    )
    instructions = fields.String(load_default="", validate=validate.Length(max=20_000))
    poll_seconds = fields.Float(load_default=3, validate=validate.Range(0.1, 86_400))


class _Body(TypedDict):
    url: str
    size: int | None
    lease_seconds: float | None
    gateway_url: str | None
    labeler: str


class WebhookBody(_Body):
    """What `NewWebhook` loads."""

    secret: str | None
    batches: bool


class LabelStudioBody(_Body):
    """What `NewLabelStudio` loads."""

    token: str
    instructions: str
    poll_seconds: float


class _SharedSettings(TypedDict):
    labeler: str
    url: str
    callback_url: str
    size: int | None
    lease_seconds: float | None


def _new_connection(campaign_id: str, kind: type[Kind], body: _Body) -> tuple[Connection, Kind | None, _SharedSettings]:
    """The labeler's connection, its earlier settings if any, and the checked settings that both kinds have."""
    campaign(campaign_id).journal.refresh()
    labeler = check_labeler(body["labeler"])
    connection = Connection.of(context().store, campaign_id, labeler)
    earlier = connection.find()
    if not (earlier is None or isinstance(earlier, kind)):
        raise InputError(f"Labeler {labeler!r} has a {earlier.kind} connection. Remove it, or use another name.")
    gateway = check_url(body["gateway_url"] or request.host_url).rstrip("/")
    shared = _SharedSettings(
        labeler=labeler,
        url=check_url(body["url"]),
        callback_url=f"{gateway}/v1/campaigns/{campaign_id}/callbacks/{connection.id}",
        size=body["size"],
        lease_seconds=body["lease_seconds"],
    )
    return connection, earlier, shared


def save_webhook(campaign_id: str, body: WebhookBody) -> Connected:
    connection, earlier, shared = _new_connection(campaign_id, WebhookSettings, body)
    known = check_secret(body["secret"]) if body["secret"] is not None else earlier.secret if earlier else None
    session = earlier.session if earlier else secrets.token_hex(8)
    settings = WebhookSettings(**shared, batches=body["batches"], secret=known or new_secret(), session=session)
    connection.save(settings)
    made = None if known else settings.secret
    return cast(Connected, {**connection.status(settings), "created": not earlier, "secret": made})


def save_label_studio(campaign_id: str, body: LabelStudioBody) -> Connected:
    connection, earlier, shared = _new_connection(campaign_id, LabelStudioSettings, body)
    shared["url"] = url = shared["url"].rstrip("/")
    if "?" in url or "#" in url:
        raise InputError("Give Label Studio's own address, such as http://localhost:8080, with no `?` or `#` part.")
    choices = campaign(campaign_id).journal.plan.choices
    settings = LabelStudioSettings(
        **shared, token=body["token"], poll_seconds=body["poll_seconds"], choices=choices, secret=new_secret()
    )
    if earlier:
        settings = replace(settings, secret=earlier.secret, project=earlier.project, identity=earlier.identity)
    instructions = body["instructions"] or current(campaign_id).ledger.settings.instructions
    project, identity, notes = run(set_up_label_studio, campaign_id, settings, instructions, bool(body["gateway_url"]))
    connection.save(settings := replace(settings, project=project, identity=identity))
    return cast(Connected, {**connection.status(settings), "created": not earlier, "notes": notes})


def retry_connection(campaign_id: str, connection_id: str) -> None:
    connection = Connection(context().store, campaign_id, connection_id)
    connection.settings()  # raises if there is none
    connection.outbox.retry()
    connection.state.write(retry_at=None, importing=None, poll_request=secrets.token_hex(8))  # as one change
    connection.sync_now()


def remove_connection(campaign_id: str, connection_id: str) -> None:
    connection = Connection(context().store, campaign_id, connection_id)
    settings = connection.settings()
    connection.remove()
    if isinstance(settings, LabelStudioSettings) or settings.batches:
        campaign(campaign_id).release(settings.labeler)
