"""A campaign's labelers: who holds what, their keys and their bounds."""

from contextlib import suppress
from urllib.parse import urlsplit

from flask import request

from fairloop.batch import check_labeler
from fairloop.campaign.requests import BOUNDS
from fairloop.errors import NotFoundError
from fairloop.store.keys import LabelerKey, find_key, issue_key, key_token, list_keys, revoke_key
from fairloop.tasks.review import labeler_report
from fairloop_gateway.context import campaign, context, current, run
from fairloop_gateway.web.campaigns import campaign_page
from fairloop_gateway.web.forms import Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, route, submission_id
from fairloop_gateway.web.sessions import secret_for

_INVITE = [Field("labeler", "Labeler's name", "text", "They get a link that opens only their own rows.", True)]
_BOUNDS = [
    setting("max_rows", "Rows at a time", "whole", of=BOUNDS, required=True),
    setting("max_lease_seconds", "Seconds to answer", "share", of=BOUNDS, required=True),
    setting("max_skips", "Rows that may be given up", "whole", of=BOUNDS, required=True),
]


def is_local() -> bool:
    """Whether the address in the browser means nothing on another machine."""
    return urlsplit(request.host_url).hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def _page(campaign_id: str, form: Form, code: int = 200) -> Page:
    report, keys = run(labeler_report, campaign_id), list_keys(context().store, campaign_id)
    return campaign_page("labelers.html", campaign_id, code, report=report, keys=keys, form=form)


@route("GET", "/campaigns/<campaign_id>/labelers")
def labelers(campaign_id: str) -> Page:
    return _page(campaign_id, Form(_INVITE))


@route("POST", "/campaigns/<campaign_id>/labelers")
def invite(campaign_id: str) -> Page:
    journal = current(campaign_id)
    with (form := Form(_INVITE)).catching("labeler"):
        labeler = check_labeler(form.read()["labeler"])
        issue_key(journal.store, LabelerKey(campaign_id, labeler), secret_for(invitation := submission_id()))
        return go_to("invitation", campaign_id=campaign_id, invitation=invitation)
    return _page(campaign_id, form, 422)


@route("GET", "/campaigns/<campaign_id>/labelers/invitations/<invitation>")
def invitation(campaign_id: str, invitation: str) -> Page:
    token = key_token(campaign_id, secret_for(invitation))
    if (key := find_key(context().store, token)) is None:
        raise NotFoundError("This key was revoked, or made in another session. Revoke it, and invite again.")
    return campaign_page("key.html", campaign_id, labeler=key.labeler, key=token, is_local=is_local())


@route("POST", "/campaigns/<campaign_id>/labelers/keys/<key_id>/revoke")
def revoke(campaign_id: str, key_id: str) -> Page:
    with suppress(NotFoundError):  # it is revoked already
        revoke_key(context().store, campaign(campaign_id), key_id)
    return go_to("labelers", campaign_id=campaign_id)


@route("POST", "/campaigns/<campaign_id>/labelers/batches/<int:batch_id>/release")
def release(campaign_id: str, batch_id: int) -> Page:
    for lease in list(current(campaign_id).ledger.leases.values()):
        if lease.id == batch_id:  # and not one that they have been given since the page was opened
            campaign(campaign_id).release(lease.labeler)
    return go_to("labelers", campaign_id=campaign_id)


def _named(campaign_id: str) -> tuple[str, Form]:
    name = campaign(campaign_id).known(request.args.get("name", ""))
    return name, Form(_BOUNDS).editing(campaign(campaign_id).set_bounds(name, {}))


def _labeler_page(campaign_id: str, name: str, form: Form, code: int = 200) -> Page:
    found = next((each for each in run(labeler_report, campaign_id)["labelers"] if each["labeler"] == name), None)
    return campaign_page("labeler.html", campaign_id, code, name=name, labeler=found, form=form)


@route("GET", "/campaigns/<campaign_id>/labelers/one")
def labeler(campaign_id: str) -> Page:
    return _labeler_page(campaign_id, *_named(campaign_id))


@route("POST", "/campaigns/<campaign_id>/labelers/one")
def set_bounds(campaign_id: str) -> Page:
    name, form = _named(campaign_id)
    with form.catching():
        campaign(campaign_id).set_bounds(name, form.changes())
        return go_to("labelers", campaign_id=campaign_id)
    return _labeler_page(campaign_id, name, form, 422)


@route("POST", "/campaigns/<campaign_id>/labelers/set-aside")
def set_aside(campaign_id: str) -> Page:
    name = campaign(campaign_id).known(request.args.get("name", ""))
    before = sum(each["set_aside"] for each in run(labeler_report, campaign_id)["labelers"] if each["labeler"] == name)
    if request.form.get("before", before, type=int) == before:  # else it was done meanwhile, and later answers stand
        campaign(campaign_id).set_aside(name, refund="refund" in request.form)
    return go_to("labelers", campaign_id=campaign_id)
