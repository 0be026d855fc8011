"""Monitors: gaps over time, and alerts that start a campaign."""

from contextlib import suppress

from flask import request
from markupsafe import Markup

from fairloop.analysis.settings import MONITOR_FIELDS
from fairloop.errors import NotFoundError, NotReadyError
from fairloop.phrases import minute
from fairloop.report.campaign import title_of
from fairloop.report.monitor import STATES, monitor_summary, monitor_title
from fairloop.store.monitors import StoredMonitor, list_monitors
from fairloop.tasks import monitors as tasks
from fairloop_gateway.campaigns import all_statuses
from fairloop_gateway.context import context, run
from fairloop_gateway.web.forms import Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route, submission_id

_RESPONSE = [setting("budget", "Budget", "whole", hint="Labels to buy among the recent rows.")]


def _form() -> Form:
    statuses = [status for status in all_statuses() if "settings" in status]
    campaigns = {each["id"]: f"{title_of(each['settings'])}, started {minute(each['created_at'])}" for each in statuses}
    hint = "The monitor takes this campaign's groups, metric and goal."
    name = setting("name", "Name", "text", hint="Such as where the model is used.", of=MONITOR_FIELDS)
    window = setting("window", "Window", "whole", hint="Decisions that are judged together.", of=MONITOR_FIELDS)
    return Form([Field("campaign", "Campaign", "select", hint, True, campaigns), name, window])


def _list(form: Form, code: int = 200) -> Page:
    return render(
        "monitors.html",
        code,
        monitors=list_monitors(context().store.redis),
        states=STATES,
        title_of=monitor_title,
        minute=minute,
        form=form,
    )


@route("GET", "/monitors")
def monitors() -> Page:
    return _list(_form())


@route("POST", "/monitors")
def start_monitor() -> Page:
    with (form := _form()).catching("campaign"):
        status, _ = run(tasks.start_monitor, submission_id(), form.read())
        return go_to("monitor", monitor_id=status["id"])
    return _list(form, 422)


def _page(monitor_id: str, code: int = 200, form: Form | None = None) -> Page:
    status, sections = run(tasks.monitor_page, monitor_id)
    return render(
        "monitor.html",
        code,
        status=status,
        title=monitor_title(status, monitor_id),
        summary=monitor_summary(status),
        sections=Markup(sections),
        minute=minute,
        form=form or Form(_RESPONSE, values={"budget": 500}),
    )


@route("GET", "/monitors/<monitor_id>")
def monitor(monitor_id: str) -> Page:
    return _page(monitor_id)


@route("POST", "/monitors/<monitor_id>/alerts/<int:alert_id>/campaign")
def respond(monitor_id: str, alert_id: int) -> Page:
    with (form := Form(_RESPONSE)).catching():
        settings = form.read() | ({"verify": request.form["job"] == "verify"} if "job" in request.form else {})
        try:
            return go_to("campaign", campaign_id=run(tasks.campaign_from_alert, monitor_id, alert_id, settings))
        except NotReadyError as error:
            form.errors[""] = str(error)
    return _page(monitor_id, 422, form)


@route("POST", "/monitors/<monitor_id>/delete")
def delete_monitor(monitor_id: str) -> Page:
    with suppress(NotFoundError):  # sent twice
        StoredMonitor(context().store.redis, monitor_id).delete()
    return go_to("monitors")
