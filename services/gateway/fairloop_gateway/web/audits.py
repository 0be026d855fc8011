"""Audit a file of anyone's decisions. The result is shown, and not stored."""

from functools import partial

from flask import request
from markupsafe import Markup

from fairloop.analysis.settings import AUDIT_FIELDS, GAP_LIMITS
from fairloop.phrases import words
from fairloop.tasks.audits import audit_file, audit_page, audit_table
from fairloop.tasks.outlines import Outline
from fairloop_gateway.context import run
from fairloop_gateway.transfers import respond
from fairloop_gateway.web.forms import FILE, Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route
from fairloop_gateway.web.uploads import outline_of

_TRADE_OFF = Field(
    "trade_off",
    "Show what a fairer model would cost in accuracy",
    "box",
    "It fits a model on the file in several ways, so it needs the true labels, and takes longer.",
    default=True,
)

_APART = Field("apart", "Check each group column alone, and not their pairings", "box")
_LIMITS = {name: f"Widest {words(metric).lower()} gap" for name, metric in GAP_LIMITS.items()}
_LIMITS["min_impact_ratio"] = "Lowest impact ratio"


def _form(outline: Outline) -> Form:
    field, columns = partial(setting, of=AUDIT_FIELDS), outline.names
    main = [
        field("prediction", "Decision column", "select", columns, "What the model, or the process, decided."),
        field("label", "True label column", "select", columns, "Without it, only selection rates are compared."),
        field(
            "positive",
            "Positive values",
            "lines",
            hint="The decisions and labels that count as yes: one or more.",
        ),
        field("score", "Score column", "select", columns, "Beside the decisions, or in their place."),
        field("cutoff", "Cut-off", "share", hint="With no decision column: the score from which the answer is yes."),
        field(
            "sensitive", "Groups", "boxes", columns, "Who should be treated equally. Several give every pairing too."
        ),
        field("id_column", "Id column", "select", columns, "It is not checked as a proxy."),
        field("weight", "Weight column", "select", columns, "How many people each sampled row stands for."),
        _TRADE_OFF,
    ]
    more = [
        *(field(name, title, "share", hint="Leave it empty for no such check.") for name, title in _LIMITS.items()),
        field("selection_rate", "Share selected", "share"),
        field("min_rows", "Fewest rows in a group", "whole"),
        _APART,
        field("bands", "Bands", "lines", hint="Cuts a group column of numbers, as in age=25,40. One column a line."),
        field("missing", "Words for no value", "lines", hint="Such as refused. One a line."),
        field("not_missing", "Words that are real values", "lines", hint="Such as None, if it is a group. One a line."),
        field("ignore", "Columns to leave out", "boxes", columns, "They are not checked as proxies."),
        field("categorical", "Numbers that are codes", "boxes", columns, "Such as postcodes, which have no order."),
    ]
    return Form(main, more, {"id_column": outline.id_column})


def _page(template: str, code: int, outline: Outline, form: Form, **more: object) -> Page:
    values = [(column.name, column.values) for column in outline.columns if column.distinct == len(column.values)]
    return render(template, code, outline=outline, form=form, values=values, **more)


@route("GET", "/audit")
def new_audit() -> Page:
    return render("new_audit.html", form=Form([FILE]))


@route("POST", "/audit", uploads=True)
def upload_decisions() -> Page:
    with (form := Form([FILE])).catching(FILE.name):
        return go_to("set_up_audit", table_id=form.read()[FILE.name])
    return render("new_audit.html", 422, form=form)


@route("GET", "/audit/<table_id>")
def set_up_audit(table_id: str) -> Page:
    outline = outline_of(table_id)
    return _page("set_up_audit.html", 200, outline, _form(outline))


@route("POST", "/audit/<table_id>")
def audit(table_id: str) -> Page:
    outline = outline_of(table_id)
    with (form := _form(outline)).catching():
        settings = form.read()
        settings |= {name: None for name in _LIMITS if request.form.get(name) == ""}  # a blanked limit is off
        settings["intersect"] = not settings.pop(_APART.name, False)
        trade_off = bool(settings.pop(_TRADE_OFF.name, False))
        if "download" in request.form:
            as_json = request.form["download"] == "json"
            body = run(audit_table, table_id, settings) if as_json else run(audit_file, table_id, settings, trade_off)
            response, name = respond(body), f"fairloop-audit.{'json' if as_json else 'html'}"
            response.headers.set("Content-Disposition", "attachment", filename=name)
            return response
        page = run(audit_page, table_id, settings, trade_off)
        return _page("audit.html", 200, outline, form, page=page, sections=Markup(page.html), posted=request.form)
    return _page("set_up_audit.html", 422, outline, form)
