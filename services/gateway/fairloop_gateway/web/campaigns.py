"""The list of campaigns, and one campaign's live page."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from flask import abort, request
from markupsafe import Markup

from fairloop.batch import check_labeler
from fairloop.campaign.operations import Operations
from fairloop.errors import NotFoundError
from fairloop.phrases import minute
from fairloop.report.campaign import VERDICTS, goal_of, title_of
from fairloop.store.connections import connection_statuses
from fairloop.store.keys import LabelerKey, find_key, issue_key, key_token, list_keys, revoke_key
from fairloop.tasks.campaigns import export, model_file, pack
from fairloop.tasks.pages import campaign_html
from fairloop_gateway.campaigns import all_statuses, change_settings, report_of, set_paused, status_of
from fairloop_gateway.context import context, current, run
from fairloop_gateway.transfers import respond
from fairloop_gateway.web.forms import Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route, submission_id
from fairloop_gateway.web.sessions import secret_for

_DOWNLOADS: dict[str, tuple[str, Callable[[str], Page]]] = {
    "labels.csv": ("Labels", lambda campaign_id: respond(run(export, campaign_id, "labels"))),
    "training-set.csv": ("Training set", lambda campaign_id: respond(run(export, campaign_id, "training-set"))),
    "answers.csv": ("Every answer", lambda campaign_id: respond(run(export, campaign_id, "answers"))),
    "model.json": ("Model", lambda campaign_id: respond(run(model_file, campaign_id))),
    "model.onnx": ("Model as ONNX", lambda campaign_id: respond(run(model_file, campaign_id, None, "onnx"))),
    "report.html": ("Report", report_of),
    "pack.json": ("Report as JSON", lambda campaign_id: respond(run(pack, campaign_id))),
}
_LABELER = [Field("labeler", "Labeler's name", "text", "They get a link that opens only their own rows.", True)]
_CHANGES = [setting("budget", "Budget", "whole", hint=""), setting("max_gap", "Goal", "share", hint="")]


@route("GET", "/")
def campaigns() -> Page:
    return render("campaigns.html", statuses=all_statuses(), verdicts=VERDICTS, title_of=title_of, minute=minute)


def _page(campaign_id: str, code: int = 200, invite: Form | None = None, change: Form | None = None) -> Page:
    sections, status = Markup(run(campaign_html, campaign_id)), status_of(campaign_id)
    settings = status["settings"]
    has_model = not settings["prediction"]
    return render(
        "campaign.html",
        code,
        status=status,
        paused=context().journals[campaign_id].ledger.paused,
        title=title_of(settings),
        goal=goal_of(settings),
        sections=sections,
        downloads={
            name: title for name, (title, _) in _DOWNLOADS.items() if has_model or not name.startswith("model.")
        },
        failing=[each for each in connection_statuses(context().store, campaign_id) if each["error"]],
        keys=list_keys(context().store, campaign_id),
        invite=invite or Form(_LABELER),
        change=change or Form(_CHANGES).editing(settings),
    )


@route("GET", "/campaigns/<campaign_id>")
def campaign(campaign_id: str) -> Page:
    return _page(campaign_id)


@route("POST", "/campaigns/<campaign_id>/pause")
def pause(campaign_id: str) -> Page:
    set_paused(campaign_id, request.form.get("paused") == "true")
    return go_to("campaign", campaign_id=campaign_id)


@route("POST", "/campaigns/<campaign_id>/settings")
def change(campaign_id: str) -> Page:
    with (form := Form(_CHANGES).editing(status_of(campaign_id)["settings"])).catching():
        if changes := form.changes():
            change_settings(campaign_id, changes)
        return go_to("campaign", campaign_id=campaign_id)
    return _page(campaign_id, 422, change=form)


@route("POST", "/campaigns/<campaign_id>/keys")
def invite(campaign_id: str) -> Page:
    journal = current(campaign_id)
    with (form := Form(_LABELER)).catching("labeler"):
        labeler = check_labeler(form.read()["labeler"])
        issue_key(journal.store, LabelerKey(campaign_id, labeler), secret_for(invitation := submission_id()))
        return go_to("invitation", campaign_id=campaign_id, invitation=invitation)
    return _page(campaign_id, 422, invite=form)


@route("GET", "/campaigns/<campaign_id>/invitations/<invitation>")
def invitation(campaign_id: str, invitation: str) -> Page:
    token = key_token(campaign_id, secret_for(invitation))
    if (key := find_key(context().store, token)) is None:
        raise NotFoundError("This key was revoked, or made in another session. Revoke it, and invite again.")
    is_local = urlsplit(request.host_url).hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0")
    return render("key.html", campaign_id=campaign_id, labeler=key.labeler, key=token, is_local=is_local)


@route("POST", "/campaigns/<campaign_id>/keys/<key_id>/revoke")
def revoke(campaign_id: str, key_id: str) -> Page:
    with suppress(NotFoundError):  # it is revoked already
        revoke_key(context().store, Operations(current(campaign_id)), key_id)
    return go_to("campaign", campaign_id=campaign_id, _anchor="manage")


@route("GET", "/campaigns/<campaign_id>/report")
def open_report(campaign_id: str) -> Page:
    return report_of(campaign_id)


@route("GET", "/campaigns/<campaign_id>/files/<name>")
def download(campaign_id: str, name: str) -> Page:
    if name not in _DOWNLOADS:
        abort(404)
    response: Page = _DOWNLOADS[name][1](campaign_id)
    response.headers.set("Content-Disposition", "attachment", filename=f"fairloop-{campaign_id[:8]}-{name}")
    return response
