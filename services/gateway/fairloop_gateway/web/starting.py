"""Start a job: choose it, upload a file, and see what the settings would make of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flask import request

from fairloop.errors import InputError, listing
from fairloop.phrases import campaign_name
from fairloop.report.wording import METRIC_MEANINGS
from fairloop.simulation import ADULT_SETTINGS
from fairloop.strategies import STRATEGIES
from fairloop.tables.names import unused_name
from fairloop.tables.text import MISSING_LABELS, key
from fairloop.tasks.outlines import Column, Outline
from fairloop.tasks.practice import start_practice
from fairloop.tasks.previews import Preview, preview_campaign
from fairloop_gateway.campaigns import start_campaign
from fairloop_gateway.context import run
from fairloop_gateway.web.forms import FILE, Field, Form, Upload, setting
from fairloop_gateway.web.pages import Page, go_to, render, route, submission_id
from fairloop_gateway.web.uploads import outline_of

JOBS = {
    "build": ("Build a fair model", "You have rows with few labels or none. Fairloop chooses which to label."),
    "verify": ("Verify my model", "You have your own model's decisions. Labels buy a verdict on it."),
    "audit": ("Audit decisions", "Check past decisions now, with any labels that they have. Nothing is bought."),
}
_BUDGET = 1000
_HELD_OUT = {
    "validation": "Labeled rows to steer and measure by. Without them, part of the budget buys a random sample.",
    "test": "Labeled rows that are scored and never steer, for a figure that you can quote.",
}
_PRACTICE = Field(
    "practice",
    "Practice: hide the labels, and let Fairloop give them back",
    "box",
    "For a file that is labeled already. It shows what a budget would have bought, and nobody has to label.",
)
_EACH_ALONE = Field("each_alone", "Compare each group column alone", "box", "Otherwise every pairing is a group.")
_GOAL_HINT = "The widest gap between groups to accept. If empty: 0.05, and for parity the four-fifths rule."


def _first_form() -> Form:
    titles = {job: f"{title}\n{meaning}" for job, (title, meaning) in JOBS.items()}
    job = Field("job", "What do you want to do?", "radios", options=titles, default=request.args.get("job", "build"))
    return Form([job, replace(FILE, hint=f"A row for each person or case. {FILE.hint}")])


@route("GET", "/campaigns/new")
def new_campaign() -> Page:
    return render("new_campaign.html", form=_first_form())


@route("POST", "/campaigns/new", uploads=True)
def upload_pool() -> Page:
    with (form := _first_form()).catching(FILE.name):
        job, upload = form.read().get("job"), form.values[FILE.name]
        assert isinstance(upload, Upload)
        if job == "audit":
            return go_to("set_up_audit", table_id=upload.id)
        return go_to("set_up", table_id=upload.id, job=job if job == "verify" else None, file=upload.name)
    return render("new_campaign.html", 422, form=form)


@route("POST", "/campaigns/sample")
def start_sample() -> Page:
    settings = ADULT_SETTINGS | {"budget": _BUDGET, "batch_size": 20, "name": "the Adult sample, income by sex"}
    run(start_practice, campaign_id := submission_id(), None, settings, {})
    return go_to("campaign", campaign_id=campaign_id)


def _job() -> str:
    return "verify" if request.args.get("job") == "verify" else "build"


def _form(outline: Outline) -> Form:
    columns = outline.names
    labels = columns | {unused_name("label", columns, "true"): "None: the file has no labels"}

    def only(job: str, *fields: Field) -> Sequence[Field]:
        return fields if job == _job() else ()

    decisions = setting("prediction", "Your model's decisions", "select", columns, "Labelers never see them.")
    positive = Field("positive", "Positive label", "text", "The answer whose rates are compared.", required=True)
    main = [
        *only("verify", replace(decisions, required=True)),
        setting("label", "Label column", "select", labels, "What labelers fill in, wherever it is empty."),
        replace(positive, values_of="classes label prediction"),
        setting("classes", "All label values", "lines", hint="One a line. Needed if the file does not show them all."),
        _PRACTICE,
        setting("sensitive", "Groups", "boxes", columns, "Who should be treated equally. Several give every pairing."),
        setting("metric", "What should be equal?", "radios", METRIC_MEANINGS, ""),
        setting("budget", "Budget", "whole", hint="How many labels may be bought, in all."),
        setting("max_gap", "Goal", "share", hint=_GOAL_HINT),
        setting("name", "Name", "text", hint="If empty, it is named by its file and columns."),
        setting("id_column", "Id column", "select", columns, "It names each row, and is never a feature."),
        *only("verify", setting("score", "Your model's score", "select", columns, "It saves labels.")),
    ]
    more = [
        setting("instructions", "Instructions for labelers", "paragraphs"),
        setting("show", "Columns that labelers see", "boxes", columns, "If none is ticked, those of the preview."),
        setting("ignore", "Columns to leave out", "boxes", columns, "The model and the labelers will not see them."),
        setting("keep", "Columns to keep", "boxes", columns, "Though they look like ids, names, copies or leaks."),
        setting("categorical", "Numbers that are codes", "boxes", columns, "Such as postcodes, which have no order."),
        setting("text", "Columns of free text", "boxes", columns, "If none is ticked, those that hold prose."),
        setting("bands", "Bands", "lines", hint="Cut points for a group column of numbers, as in age=25,40."),
        setting("missing", "Words for no value", "lines", hint="One a line, beyond the usual ones such as N/A."),
        setting("not_missing", "Words that are values", "lines", hint="One a line, as None may be a group."),
        _EACH_ALONE,
        *only("verify", setting("random_labels", "The file's labels are a random sample", "box", hint="They count.")),
        setting("min_ratio", "Least impact ratio", "share", hint="The lowest group's rate over the highest's."),
        setting("min_accuracy", "Accuracy floor", "share"),
        setting("batch_size", "Batch size", "whole"),
        setting("votes", "Votes for a row", "whole"),
        setting("known_answers", "Known answers in a batch", "whole"),
        *only(
            "build",
            setting("selection_rate", "Share that gets a yes", "share"),
            setting("strategy", "Strategy", "select", dict.fromkeys(STRATEGIES, "")),
            setting("text_model", "Sentence encoder", "text"),
            *(Field(role, f"{role.capitalize()} file", "file", hint) for role, hint in _HELD_OUT.items()),
        ),
    ]
    guesses = {"budget": _BUDGET, "max_gap": "", "id_column": outline.id_column, "label": outline.label_column}
    return Form(main, more, guesses)


def _settings(given: Mapping[str, object]) -> dict[str, object]:
    """The form's values as the library takes them, less the tables."""
    own = (_PRACTICE.name, _EACH_ALONE.name, *_HELD_OUT)
    settings = {name: value for name, value in given.items() if name not in own}
    return settings | {"intersect": _EACH_ALONE.name not in given}


def _label_of(outline: Outline, given: Mapping[str, object]) -> Column | None:
    return next((column for column in outline.columns if column.name == given.get("label")), None)


def _check(outline: Outline, given: Mapping[str, object]) -> None:
    """Refuse what the library would take on trust, or would explain in a programmer's words."""
    column, practises = _label_of(outline, given), _PRACTICE.name in given
    values = [value for value in (column.values if column else ()) if key(value) not in MISSING_LABELS]
    problems = {}
    if practises and not values:
        problems["practice"] = "Practice needs a label column that is filled in. Choose one, or untick this."
    elif len(values) < 2 and not {"classes", "prediction"} & given.keys():
        problems["classes"] = f"The file shows {f'only {listing(values)}' if values else 'no label'}. List them all."
    if not values and str(given.get("known_answers", 0)) != "0":
        problems["known_answers"] = "These are taken from the file's own labels, and it has none."
    is_whole = column and outline.rows_read == outline.rows and not column.empty and len(values) == column.distinct
    if is_whole and not practises and "missing" not in given:
        problems["label"] = "Every row already has a label here. Tick “Practice”, or audit the file."
    if problems:
        raise InputError("", [{"field": name, "detail": detail} for name, detail in problems.items()])


def _page(template: str, table_id: str, outline: Outline, form: Form, code: int = 200) -> Page:
    is_sent = request.method == "POST"
    given = form.filled() if is_sent else {name: value for name, value in form.values.items() if value}
    settings, refusals = _settings(given), Form(form.fields, form.more)
    if not (_label_of(outline, given) or {"classes", "prediction"} & given.keys()):
        settings.pop("label", None)  # it is no column, and its values are not listed yet
    preview: Preview | None = None
    with refusals.catching():
        preview = run(preview_campaign, table_id, settings)
    about = {"table_id": table_id, "job": _job(), "title": JOBS[_job()][0], "outline": outline, "given": given}
    return render(template, code, form=form, preview=preview, problems=refusals.errors.values(), **about)


@route("GET", "/campaigns/new/<table_id>")
def set_up(table_id: str) -> Page:
    outline = outline_of(table_id)
    return _page("set_up.html", table_id, outline, _form(outline))


@route("POST", "/campaigns/new/<table_id>/preview")
def preview(table_id: str) -> Page:
    """The part of the page beside the form, which its script asks for as the form changes."""
    outline = outline_of(table_id)
    return _page("preview.html", table_id, outline, _form(outline))


@route("POST", "/campaigns/new/<table_id>", uploads=True)
def start(table_id: str) -> Page:
    outline, campaign_id = outline_of(table_id), submission_id()
    with (form := _form(outline)).catching():
        _check(outline, given := form.read())
        settings = _settings(given) | {"name": campaign_name(given, request.args.get("file"))}
        attached = {role: str(given[role]) for role in _HELD_OUT if role in given}
        if _PRACTICE.name in given:
            run(start_practice, campaign_id, table_id, settings, attached)
        else:
            start_campaign(settings | attached | {"table": table_id}, campaign_id)
        return go_to("campaign", campaign_id=campaign_id)
    return _page("set_up.html", table_id, outline, form, 422)
