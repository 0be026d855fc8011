"""Change a campaign's name, budget and goal, or delete it."""

from contextlib import suppress

from fairloop.errors import NotFoundError
from fairloop.report.choice import TRADE_OFF_HEADER, trade_off_lines
from fairloop_gateway.campaigns import change_settings, delete_campaign, status_of
from fairloop_gateway.context import current
from fairloop_gateway.web.campaigns import campaign_page
from fairloop_gateway.web.forms import Form, setting
from fairloop_gateway.web.pages import Page, go_to, route


def _form(campaign_id: str) -> Form:
    journal = current(campaign_id)
    now = journal.ledger.settings
    hidden = (now.label, now.prediction, now.score, now.practice)
    columns = {name: "" for name in journal.rows.column_names if name not in hidden}
    main = [
        setting("name", "Name", "text", hint=""),
        setting("budget", "Budget", "whole", hint="A larger one lets a finished campaign go on."),
        setting("max_gap", "Goal", "share", hint="The widest gap between groups to accept.", required=True),
        setting("min_ratio", "Least impact ratio", "share", hint="The lowest group's rate over the highest's, if any."),
        setting("instructions", "Instructions for labelers", "paragraphs"),
    ]
    for_own_model = [
        setting("selection_rate", "Share that gets a yes", "share"),
        setting("cutoff", "Cut-off", "share", required=True),
    ]
    more = [
        setting("min_accuracy", "Accuracy floor", "share"),
        *([] if now.prediction else for_own_model),
        setting("batch_size", "Batch size", "whole", required=True),
        setting("lease_seconds", "Seconds to answer a batch", "share", required=True),
        setting("stop_early", "Stop early", "box", hint="At a verdict on your model, or once labels stop helping."),
        setting("show", "Columns that labelers see", "boxes", columns, "With none ticked, those of the start."),
    ]
    return Form(main, more).editing(now.public() | {"show": [name for name in columns if name in journal.shown]})


def _page(campaign_id: str, form: Form, code: int = 200) -> Page:
    status = status_of(campaign_id)
    options = list(zip(status["trade_off"], trade_off_lines(status), strict=True))
    return campaign_page("settings.html", campaign_id, code, form=form, header=TRADE_OFF_HEADER, options=options)


@route("GET", "/campaigns/<campaign_id>/settings")
def campaign_settings(campaign_id: str) -> Page:
    return _page(campaign_id, _form(campaign_id))


@route("POST", "/campaigns/<campaign_id>/settings")
def change(campaign_id: str) -> Page:
    with (form := _form(campaign_id)).catching():
        if changes := form.changes():
            if "instructions" in changes:
                changes["instructions"] = changes["instructions"] or ""
            change_settings(campaign_id, changes)
        return go_to("campaign", campaign_id=campaign_id)
    return _page(campaign_id, form, 422)


@route("POST", "/campaigns/<campaign_id>/delete")
def delete(campaign_id: str) -> Page:
    with suppress(NotFoundError):  # it is deleted already
        delete_campaign(campaign_id)
    return go_to("campaigns")
