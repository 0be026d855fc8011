"""Start a campaign: upload a file, see its columns, choose the settings."""

from collections.abc import Mapping

from fairloop.report.wording import METRIC_MEANINGS
from fairloop.simulation import ADULT_SETTINGS
from fairloop.strategies import STRATEGIES
from fairloop.tasks.outlines import Outline, outline_table
from fairloop.tasks.tables import practice_tables
from fairloop_gateway.campaigns import start_campaign
from fairloop_gateway.context import run
from fairloop_gateway.web.forms import FILE, Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route, submission_id

_BUDGET = 1000
_HELD_OUT = {
    "validation": "Labeled rows to steer and measure by. Without them, part of the budget buys a random sample.",
    "test": "Labeled rows that are scored and never steer, for a figure that you can quote.",
}
_PRACTICE = Field(
    "practice",
    "Hide most labels, to try Fairloop out",
    "box",
    "For a file that is labeled already. Its own rows then serve as the validation and test files.",
)


_GOAL_HINT = (
    "The widest gap between groups to accept. If empty: 0.05 (five points), and for parity the four-fifths rule."
)


def _form(outline: Outline) -> Form:
    columns = outline.names
    mostly_empty = [column for column in outline.columns if column.empty > 0.5 and 2 <= column.distinct <= 10]
    main = [
        setting("label", "Label column", "select", columns, "What labelers fill in. Its empty cells are the pool."),
        Field("positive", "Positive label", "text", "The answer whose rates are compared.", True, values_of="label"),
        *([] if mostly_empty else [_PRACTICE]),
        setting("sensitive", "Groups", "boxes", columns, "Who should be treated equally. Several give every pairing."),
        setting(
            "prediction", "Your model's decisions", "select", columns, "To verify a model in place of building one."
        ),
        setting("metric", "What should be equal?", "radios", METRIC_MEANINGS, ""),
        setting("budget", "Budget", "whole", hint="How many labels may be bought, in all."),
        setting("max_gap", "Goal", "share", hint=_GOAL_HINT),
        setting("id_column", "Id column", "select", columns, "It names each row, and is never a feature."),
    ]
    more = [
        setting("score", "Your model's score", "select", columns, "When verifying, it saves labels."),
        setting("classes", "All label values", "lines", hint="One a line. Needed only if the file does not show them."),
        setting("ignore", "Columns to leave out", "boxes", columns, "The model and the labelers will not see them."),
        setting("categorical", "Numbers that are codes", "boxes", columns, "Such as postcodes, which have no order."),
        setting("text", "Columns of free text", "boxes", columns, "If none is ticked, those that hold prose."),
        setting("text_model", "Sentence encoder", "text"),
        setting("instructions", "Instructions for labelers", "paragraphs"),
        setting("strategy", "Strategy", "select", dict.fromkeys(STRATEGIES, "")),
        setting("min_ratio", "Least impact ratio", "share"),
        setting("selection_rate", "Share that gets a yes", "share"),
        setting("min_accuracy", "Accuracy floor", "share"),
        setting("batch_size", "Batch size", "whole"),
        setting("votes", "Votes for a row", "whole"),
        setting("known_answers", "Known answers in a batch", "whole"),
        *(Field(role, f"{role.capitalize()} file", "file", hint) for role, hint in _HELD_OUT.items()),
    ]
    guesses = {"budget": _BUDGET, "max_gap": "", "id_column": outline.id_column}
    return Form(main, more, guesses | ({"label": mostly_empty[0].name} if len(mostly_empty) == 1 else {}))


@route("GET", "/campaigns/new")
def new_campaign() -> Page:
    return render("new_campaign.html", form=Form([FILE]))


@route("POST", "/campaigns/new", uploads=True)
def upload_pool() -> Page:
    with (form := Form([FILE])).catching(FILE.name):
        return go_to("set_up", table_id=form.read()[FILE.name])
    return render("new_campaign.html", 422, form=form)


@route("POST", "/campaigns/sample")
def start_sample() -> Page:
    return go_to("campaign", campaign_id=_start_practice(None, ADULT_SETTINGS | {"budget": _BUDGET}))


def _start_practice(table_id: str | None, settings: Mapping[str, object]) -> str:
    return start_campaign({**settings, **run(practice_tables, table_id, settings)}, submission_id())


@route("GET", "/campaigns/new/<table_id>")
def set_up(table_id: str) -> Page:
    outline = run(outline_table, table_id)
    return render("set_up.html", outline=outline, form=_form(outline))


@route("POST", "/campaigns/new/<table_id>", uploads=True)
def start(table_id: str) -> Page:
    outline = run(outline_table, table_id)
    with (form := _form(outline)).catching():
        settings = form.read()
        if settings.pop(_PRACTICE.name, False):
            return go_to("campaign", campaign_id=_start_practice(table_id, settings))
        return go_to("campaign", campaign_id=start_campaign(settings | {"table": table_id}, submission_id()))
    return render("set_up.html", 422, outline=outline, form=form)
