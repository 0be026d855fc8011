"""Audit a file of anyone's decisions. The result is shown, and not stored."""

from functools import partial

from flask import request
from markupsafe import Markup

from fairloop.analysis.settings import AUDIT_FIELDS
from fairloop.tasks.audits import audit_file, audit_page, audit_table
from fairloop.tasks.outlines import Outline, outline_table
from fairloop_gateway.context import run
from fairloop_gateway.transfers import respond
from fairloop_gateway.web.forms import FILE, Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route

_TRADE_OFF = Field(
    "trade_off",
    "Show what a fairer model would cost in accuracy",
    "box",
    "It fits a model on the file in several ways, so it needs the true labels, and takes longer.",
    default=True,
)

_LIMITS = ("max_parity_gap", "max_opportunity_gap", "min_impact_ratio")


def _form(outline: Outline) -> Form:
    field, columns = partial(setting, of=AUDIT_FIELDS), outline.names
    main = [
        field("prediction", "Decision column", "select", columns, "What the model, or the process, decided."),
        Field("positive", "Positive decision", "text", "The one whose rates are compared.", values_of="prediction"),
        field(
            "sensitive", "Groups", "boxes", columns, "Who should be treated equally. Several give every pairing too."
        ),
        field("label", "True label column", "select", columns, "Without it, only selection rates are compared."),
        field("id_column", "Id column", "select", columns, "It is not checked as a proxy."),
        _TRADE_OFF,
    ]
    more = [
        field("score", "Score column", "select", columns, "Beside the decisions, or in their place."),
        field("cutoff", "Cut-off", "share", hint="With no decision column: the score from which the answer is yes."),
        field("weight", "Weight column", "select", columns),
        field("max_parity_gap", "Widest parity gap", "share"),
        field("max_opportunity_gap", "Widest opportunity gap", "share"),
        field("min_impact_ratio", "Lowest impact ratio", "share"),
        field("min_rows", "Fewest rows in a group", "whole"),
        field("ignore", "Columns to leave out", "boxes", columns, "They are not checked as proxies."),
        field("categorical", "Numbers that are codes", "boxes", columns, "Such as postcodes, which have no order."),
    ]
    return Form(main, more, {"id_column": outline.id_column})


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
    outline = run(outline_table, table_id)
    return render("set_up_audit.html", outline=outline, form=_form(outline))


@route("POST", "/audit/<table_id>")
def audit(table_id: str) -> Page:
    outline = run(outline_table, table_id)
    with (form := _form(outline)).catching():
        settings = form.read()
        settings |= {name: None for name in _LIMITS if request.form.get(name) == ""}  # a blanked limit is off
        trade_off = bool(settings.pop(_TRADE_OFF.name, False))
        if "download" in request.form:
            as_json = request.form["download"] == "json"
            body = run(audit_table, table_id, settings) if as_json else run(audit_file, table_id, settings, trade_off)
            response, name = respond(body), f"fairloop-audit.{'json' if as_json else 'html'}"
            response.headers.set("Content-Disposition", "attachment", filename=name)
            return response
        page = run(audit_page, table_id, settings, trade_off)
        return render(
            "audit.html",
            title=page.title,
            subject=page.subject,
            sections=Markup(page.html),
            form=form,
            posted=request.form,
        )
    return render("set_up_audit.html", 422, outline=outline, form=form)
