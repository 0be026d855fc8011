"""Vendors: Label Studio, a webhook, or files that go back and forth."""

import base64
import time
from contextlib import suppress
from typing import Any, cast

from flask import abort, request

from fairloop.batch import check_labeler
from fairloop.checks import checked, load
from fairloop.errors import InputError, NotFoundError
from fairloop.store.connections import Connection
from fairloop.tasks.review import batch_file, import_or_keep
from fairloop.vendors.files.options import ImportOptions
from fairloop_gateway import connections
from fairloop_gateway.context import campaign, context, current, run
from fairloop_gateway.transfers import respond
from fairloop_gateway.web.campaigns import as_download, campaign_page
from fairloop_gateway.web.forms import Field, Form, Upload
from fairloop_gateway.web.labelers import is_local
from fairloop_gateway.web.pages import Page, go_to, route, submission_id
from fairloop_gateway.web.sessions import secret_for

_WAIT_SECONDS = 25
_TOOLS = {
    "ground-truth": "SageMaker Ground Truth",
    "mturk": "Mechanical Turk",
    "prodigy": "Prodigy",
    "labelbox": "Labelbox",
    "label-studio": "Label Studio",
}
_FORMATS = {"xlsx": "Excel", "csv": "CSV", "jsonl": "JSON Lines"} | _TOOLS
_ENDINGS = {"mturk": "csv", "label-studio": "json", "xlsx": "xlsx", "csv": "csv"}
_SIZE = Field("size", "Rows in a batch", "whole", "If empty, the campaign's batch size.")
_OWN_ADDRESS = Field("gateway_url", "Fairloop's address", "text", "As the other side reaches it.")


def _name(default: str) -> Field:
    return Field("labeler", "Vendor's name", "text", default=default)


def _forms() -> dict[str, Form]:
    fields: dict[str, tuple[list[Field], list[Field]]] = {
        "label-studio": (
            [
                Field("url", "Label Studio's address", "text", "Such as http://localhost:8080.", True),
                Field("token", "Access token", "password", "It is under Account & Settings there.", True),
            ],
            [_name("label-studio"), _SIZE, _OWN_ADDRESS],
        ),
        "webhook": (
            [Field("url", "Webhook's address", "text", "Batches are posted to it, signed.", True)],
            [
                _name("vendor"),
                _SIZE,
                Field("secret", "Signing secret", "password", "If empty, one is made."),
                _OWN_ADDRESS,
            ],
        ),
        "batch": ([_name("spreadsheet"), _SIZE], []),
        "import": (
            [Field("file", "Filled-in file", "bytes", "Sending it twice counts it once.", True)],
            [
                Field("preset", "Tool that made it", "select", "None for a spreadsheet.", options=_TOOLS),
                Field("labeler", "Vendor's name", "text", "If empty, whoever was sent these rows."),
                Field("label_column", "Column of labels", "text", "If it is not called label."),
                Field("skip_empty", "Give up the rows that have no label", "box", "Otherwise they stay open."),
            ],
        ),
    }
    return {kind: Form(main, more, prefix=f"{kind}-") for kind, (main, more) in fields.items()}


def _page(campaign_id: str, forms: dict[str, Form], code: int = 200, **outcome: Any) -> Page:
    leases = [lease for lease in current(campaign_id).ledger.leases.values() if lease.expires_at > time.time()]
    held = {lease.labeler: len(lease.open) for lease in leases}
    return campaign_page(
        "vendors.html", campaign_id, code, forms=forms, held=held, formats=_FORMATS, is_local=is_local(), **outcome
    )


@route("GET", "/campaigns/<campaign_id>/vendors")
def vendors(campaign_id: str) -> Page:
    return _page(campaign_id, _forms())


@route("POST", "/campaigns/<campaign_id>/vendors/label-studio")
def connect_label_studio(campaign_id: str) -> Page:
    with (forms := _forms())["label-studio"].catching("url"):
        body = cast(connections.LabelStudioBody, checked(forms["label-studio"].read(), connections.NewLabelStudio()))
        return _page(campaign_id, _forms(), connected=connections.save_label_studio(campaign_id, body))
    return _page(campaign_id, forms, 422)


@route("POST", "/campaigns/<campaign_id>/vendors/webhook")
def connect_webhook(campaign_id: str) -> Page:
    with (forms := _forms())["webhook"].catching("url"):
        body = cast(connections.WebhookBody, checked(forms["webhook"].read(), connections.NewWebhook()))
        made = "whsec_" + base64.b64encode(bytes.fromhex(secret_for(submission_id()))).decode()
        earlier = Connection.of(context().store, campaign_id, check_labeler(body["labeler"])).find()
        is_made = not body["secret"] and (earlier is None or earlier.secret == made)
        connected = connections.save_webhook(campaign_id, {**body, "secret": made} if is_made else body)
        return _page(campaign_id, _forms(), connected=connected, secret=made if is_made else None)
    return _page(campaign_id, forms, 422)


@route("POST", "/campaigns/<campaign_id>/vendors/connections/<connection_id>")
def manage_connection(campaign_id: str, connection_id: str) -> Page:
    with suppress(NotFoundError):  # it is disconnected already
        (connections.retry_connection if "retry" in request.form else connections.remove_connection)(
            campaign_id, connection_id
        )
    return go_to("vendors", campaign_id=campaign_id)


@route("POST", "/campaigns/<campaign_id>/vendors/batch")
def make_batch(campaign_id: str) -> Page:
    with (forms := _forms())["batch"].catching("labeler"):
        given = checked(
            {"labeler": "spreadsheet"} | forms["batch"].read(), connections.NewWebhook(only=("labeler", "size"))
        )
        _lease(campaign_id, check_labeler(given["labeler"]), given["size"])
        return go_to("vendors", campaign_id=campaign_id, _anchor="files")
    return _page(campaign_id, forms, 422)


def _lease(campaign_id: str, labeler: str, size: int | None) -> None:
    """Wait until the labeler holds a batch. One that they hold already stays theirs."""
    operations, deadline = campaign(campaign_id), time.monotonic() + _WAIT_SECONDS
    with context().waiters.watching(campaign_id, labeler) as news:
        while (batch := operations.ask(labeler, size=size)) is not None and not batch.ids:
            if operations.journal.ledger.paused or not news.wait(max(0.0, deadline - time.monotonic())):
                operations.release(labeler)
                raise InputError(f"No batch is ready. {operations.status()['reason'] or 'Try again in a moment.'}")
            news.clear()
    if batch is None:
        raise InputError("The campaign is finished. Raise its budget to go on.")


@route("GET", "/campaigns/<campaign_id>/vendors/file")
def download_batch(campaign_id: str) -> Page:
    if (kind := request.args.get("format", "xlsx")) not in _FORMATS:
        abort(404)
    name, labeler = f"batch.{_ENDINGS.get(kind, 'jsonl')}", check_labeler(request.args.get("labeler", ""))
    body = run(batch_file, campaign_id, labeler, name, kind if kind in _TOOLS else None)
    return as_download(respond(body), campaign_id, name)


@route("POST", "/campaigns/<campaign_id>/vendors/labels", uploads=True)
def import_file(campaign_id: str) -> Page:
    with (forms := _forms())["import"].catching("file"):
        given, upload = forms["import"].read(), forms["import"].values["file"]
        assert isinstance(upload, Upload)
        forms["import"].values["file"] = ""
        receipt, refusal = run(import_or_keep, campaign_id, str(given.pop("file")), load(ImportOptions, given))
        if refusal:
            forms["import"].values["file"] = upload._replace(id=refusal.file_id)
            raise InputError(refusal.detail)
        return _page(campaign_id, _forms(), receipt=receipt)
    return _page(campaign_id, forms, 422)
