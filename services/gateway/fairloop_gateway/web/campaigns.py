"""The list of campaigns, and one campaign's results, downloads and practice."""

from collections.abc import Callable
from typing import Any

from flask import abort, request
from markupsafe import Markup

from fairloop.campaign.operations import Operations
from fairloop.errors import InputError
from fairloop.phrases import minute
from fairloop.report.campaign import VERDICTS, goal_of, title_of
from fairloop.store.connections import connection_statuses
from fairloop.store.keys import LabelerKey, find_key, issue_key, key_token, list_keys, revoke_key
from fairloop.tasks import practice
from fairloop.tasks.campaigns import export, model_file, pack
from fairloop.tasks.pages import campaign_html
from fairloop_gateway.campaigns import all_statuses, report_of, set_paused, status_of
from fairloop_gateway.context import context, current, run
from fairloop_gateway.transfers import respond
from fairloop_gateway.web.pages import Page, go_to, render, route, submission_id
from fairloop_gateway.web.sessions import secret_for
from fairloop_gateway.web.starting import JOBS


def _export(name: str) -> Callable[[str], Page]:
    return lambda campaign_id: respond(run(export, campaign_id, name))


_DOWNLOADS: dict[str, tuple[str, Callable[[str], Page]]] = {
    "report.html": ("Report", report_of),
    "pack.json": ("Report as JSON", lambda campaign_id: respond(run(pack, campaign_id))),
    "model.json": ("Model", lambda campaign_id: respond(run(model_file, campaign_id))),
    "model.onnx": ("Model as ONNX", lambda campaign_id: respond(run(model_file, campaign_id, None, "onnx"))),
    "labels.csv": ("Labels", _export("labels")),
    "answers.csv": ("Every answer", _export("answers")),
    "training-set.csv": ("Training set", _export("training-set")),
    "weights.csv": ("Weights", _export("weights")),
}


@route("GET", "/")
def campaigns() -> Page:
    statuses = all_statuses()
    return render("campaigns.html", statuses=statuses, jobs=JOBS, verdicts=VERDICTS, title_of=title_of, minute=minute)


def campaign_page(template: str, campaign_id: str, code: int = 200, **values: Any) -> Page:
    """One of a campaign's tabs, under the heading that they share."""
    status = status_of(campaign_id)
    return render(
        template,
        code,
        id=campaign_id,
        status=status,
        title=title_of(status["settings"]),
        goal=goal_of(status["settings"]),
        connections=connection_statuses(context().store, campaign_id),
        minute=minute,
        **values,
    )


@route("GET", "/campaigns/<campaign_id>")
def campaign(campaign_id: str) -> Page:
    sections, ledger = Markup(run(campaign_html, campaign_id)), current(campaign_id).ledger
    absent = ["weights"] * (ledger.settings.mitigation != "reweighing")
    absent += ["model", "training-set"] * bool(ledger.settings.prediction)
    return campaign_page(
        "campaign.html",
        campaign_id,
        paused=ledger.paused,
        sections=sections,
        is_playing=ledger.settings.practice and practice.is_running(context().store, campaign_id),
        downloads={name: title for name, (title, _) in _DOWNLOADS.items() if name.partition(".")[0] not in absent},
    )


@route("POST", "/campaigns/<campaign_id>/pause")
def pause(campaign_id: str) -> Page:
    if (paused := request.form.get("paused") == "true") != current(campaign_id).ledger.paused:
        set_paused(campaign_id, paused)
    return go_to("campaign", campaign_id=campaign_id)


@route("POST", "/campaigns/<campaign_id>/practice")
def practise(campaign_id: str) -> Page:
    store, operations, action = context().store, Operations(current(campaign_id)), request.form.get("do")
    if not operations.journal.ledger.settings.practice:
        raise InputError("This campaign is not for practice, so only its labelers can answer.")
    if action in ("run", "step"):
        practice.go_on(store, operations, submission_id() if action == "step" else None)
    else:
        practice.stop(store, operations)
    if action != "hand":
        return go_to("campaign", campaign_id=campaign_id)
    secret = secret_for(f"practice {campaign_id}")
    if find_key(store, key_token(campaign_id, secret)) is None:
        for key in list_keys(store, campaign_id):
            if key["labeler"] == practice.BY_HAND:  # of an earlier session
                revoke_key(store, operations, key["id"])
    return go_to("label", _anchor=issue_key(store, LabelerKey(campaign_id, practice.BY_HAND), secret))


@route("GET", "/campaigns/<campaign_id>/report")
def open_report(campaign_id: str) -> Page:
    return report_of(campaign_id)


@route("GET", "/campaigns/<campaign_id>/files/<name>")
def download(campaign_id: str, name: str) -> Page:
    if name not in _DOWNLOADS:
        abort(404)
    return as_download(_DOWNLOADS[name][1](campaign_id), campaign_id, name)


def as_download(response: Page, campaign_id: str, name: str) -> Page:
    kind = "practice" if status_of(campaign_id)["settings"]["practice"] else "fairloop"
    response.headers.set("Content-Disposition", "attachment", filename=f"{kind}-{campaign_id[:8]}-{name}")
    return response
