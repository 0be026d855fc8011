"""Audit a file of anyone's decisions. The result is shown, and not stored."""

from functools import partial

from flask import Response, request

from fairloop.analysis.compare import compare
from fairloop.analysis.settings import AUDIT_FIELDS
from fairloop.arrays import Json
from fairloop.errors import InputError
from fairloop.report.audit import audit_report, audit_sections, audit_title
from fairloop.report.blocks import Empty, Section
from fairloop.report.compare import compare_blocks
from fairloop_gateway.api.audits import run_audit
from fairloop_gateway.context import context, offload
from fairloop_gateway.web.drawing import drawn
from fairloop_gateway.web.forms import Field, Form, setting
from fairloop_gateway.web.pages import Page, go_to, render, route
from fairloop_gateway.web.uploads import FILE, Outline, outline_of, store_required_upload

_TRADE_OFF = Field(
    "trade_off",
    "Show what a fairer model would cost in accuracy",
    "box",
    "It fits a model on the file in several ways, so it needs the true labels, and takes longer.",
    default=True,
)
_SHARED_WITH_COMPARE = ("label", "positive", "sensitive", "id_column", "categorical")
_QUICK_METHODS = ["none", "drop_sensitive", "drop_proxies", "reweighing", "penalty", "thresholds"]


def _form(outline: Outline) -> Form:
    field, columns = partial(setting, of=AUDIT_FIELDS), outline.names
    main = [
        field("prediction", "Decision column", "select", columns, "What the model, or the process, decided."),
        Field(
            "positive", "Positive decision", "text", "The one whose rates are compared.", True, values_of="prediction"
        ),
        field(
            "sensitive", "Groups", "boxes", columns, "Who should be treated equally. Several give every pairing too."
        ),
        field("label", "True label column", "select", columns, "Without it, only selection rates are compared."),
        field("id_column", "Id column", "select", columns, "It is not checked as a proxy."),
        _TRADE_OFF,
    ]
    more = [
        field("max_parity_gap", "Widest parity gap", "share"),
        field("max_opportunity_gap", "Widest opportunity gap", "share"),
        field("min_impact_ratio", "Lowest impact ratio", "share"),
        field("min_rows", "Fewest rows in a group", "whole"),
        field("ignore", "Columns to leave out", "boxes", columns, "They are not checked as proxies."),
        field("categorical", "Numbers that are codes", "boxes", columns, "Such as postcodes, which have no order."),
    ]
    return Form(main, more, {"id_column": outline.id_column})


def _trade_off(table_id: str, settings: Json) -> Section:
    title = "The trade-off between accuracy and fairness"
    if settings["label"] is None:
        return Section(title, [Empty("It needs true labels", "Choose the true label column, and audit again.")])
    shared = {name: settings[name] for name in _SHARED_WITH_COMPARE}
    shared |= {"ignore": [*settings["ignore"], settings["prediction"]]}
    try:
        result = offload(
            partial(compare, **shared, methods=_QUICK_METHODS), offload(context().store.tables.get, table_id)
        )
    except InputError as error:
        return Section(title, [Empty("No model could be fitted", str(error))])
    about = "These are new models, fitted on the file's other columns. `fairloop compare` has more methods and goals."
    return Section(title, [about, *drawn(compare_blocks, result)])


@route("GET", "/audit")
def new_audit() -> Page:
    return render("new_audit.html", form=Form([FILE]))


@route("POST", "/audit", uploads=True)
def upload_decisions() -> Page:
    with (form := Form([FILE])).catching(FILE.name):
        return go_to("set_up_audit", table_id=store_required_upload())
    return render("new_audit.html", 422, form=form)


@route("GET", "/audit/<table_id>")
def set_up_audit(table_id: str) -> Page:
    outline = outline_of(table_id)
    return render("set_up_audit.html", outline=outline, form=_form(outline))


@route("POST", "/audit/<table_id>")
def audit(table_id: str) -> Page:
    outline = outline_of(table_id)
    with (form := _form(outline)).catching():
        settings = form.read()
        wants_trade_off = settings.pop(_TRADE_OFF.name, False)
        result = run_audit(settings | {"table": table_id})
        more = [_trade_off(table_id, result["settings"])] if wants_trade_off else []
        if "download" in request.form:
            response = Response(drawn(audit_report, result, more), mimetype="text/html")
            response.headers.set("Content-Disposition", "attachment", filename="fairloop-audit.html")
            return response
        sections = [*drawn(audit_sections, result), *more]
        return render("audit.html", title=audit_title(result), result=result, sections=sections, form=form)
    return render("set_up_audit.html", 422, outline=outline, form=form)
