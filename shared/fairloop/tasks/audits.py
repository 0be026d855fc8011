"""Calls that audit a stored table."""

from collections.abc import Mapping

import msgspec
import pyarrow as pa

from fairloop.analysis.audit import AuditResult, audit
from fairloop.analysis.audit_checks import PASS, deciding_check
from fairloop.analysis.compare import ComparisonResult, compare
from fairloop.arrays import Json
from fairloop.errors import InputError
from fairloop.report.audit import audit_report, audit_sections, audit_subject, audit_title
from fairloop.report.blocks import Empty, Section
from fairloop.report.compare import compare_blocks
from fairloop.store.calls import call
from fairloop.store.leases import AUDITS
from fairloop.store.runner import Context
from fairloop.tasks.bodies import Body, body_of, json_body
from fairloop.tasks.pages import sections_html
from fairloop.tasks.tables import named_table

_SHARED_WITH_COMPARE = (
    "bands",
    "missing",
    "not_missing",
    "label",
    "positive",
    "sensitive",
    "id_column",
    "categorical",
    "intersect",
    "selection_rate",
)
_QUICK_METHODS = ["none", "drop_sensitive", "drop_proxies", "reweighing", "penalty", "thresholds"]


class AuditPage(msgspec.Struct):
    title: str
    subject: str
    html: str


@call(queue=AUDITS)
def audit_table(context: Context, table_id: str, settings: Mapping[str, object]) -> Body:
    return json_body(context, _audit(context, table_id, settings))


@call(queue=AUDITS)
def audit_page(context: Context, table_id: str, settings: Mapping[str, object], trade_off: bool) -> AuditPage:
    result = _audit(context, table_id, settings)
    sections = [*audit_sections(result), *(_trade_off(context, table_id, result) if trade_off else [])]
    return AuditPage(audit_title(result), audit_subject(result), sections_html(sections))


@call(queue=AUDITS)
def audit_file(context: Context, table_id: str, settings: Mapping[str, object], trade_off: bool) -> Body:
    result = _audit(context, table_id, settings)
    page = audit_report(result, _trade_off(context, table_id, result) if trade_off else [])
    return body_of(context, page.encode(errors="replace"), "text/html")


def _audit(context: Context, table_id: str, settings: Mapping[str, object]) -> AuditResult:
    return audit(named_table(context, table_id, "table"), **settings)


def _trade_off(context: Context, table_id: str, audited: AuditResult) -> list[Section]:
    title, settings = "The trade-off between accuracy and fairness", audited["settings"]
    if settings["label"] is None:
        return [Section(title, [Empty("It needs true labels", "Choose the true label column, and audit again.")])]
    if settings["weight"] or isinstance(settings["positive"], list):
        return [Section(title, [Empty("It is not shown", "It needs unweighted rows, and one positive value.")])]
    try:
        result = compare_with_audit(context.store.tables.get(table_id), audited)
    except InputError as error:
        return [Section(title, [Empty("No model could be fitted", str(error))])]
    about = (
        "These are new models, fitted on the file's other columns, and none is the audited one. They aim at the "
        "limits of the check that decided the audit. `fairloop compare` has more methods and goals."
    )
    return [Section(title, [about, *compare_blocks(result)])]


def compare_with_audit(table: pa.Table, audited: AuditResult) -> ComparisonResult:
    """The quick mitigations, under the audit's limits for the metric that decided it."""
    settings, metric = audited["settings"], deciding_check(audited["checks"])["metric"]
    limits = {check["direction"]: check["limit"] for check in audited["checks"] if check["metric"] == metric}
    shared: Json = {name: settings[name] for name in _SHARED_WITH_COMPARE}
    shared["ignore"] = [*settings["ignore"], *filter(None, (settings["prediction"], settings["score"]))]
    goal = {"metric": metric, "max_gap": limits.get("under", 1.0), "min_ratio": limits.get("over")}
    result = compare(table, **shared, **goal, methods=_QUICK_METHODS)
    if audited["verdict"] != PASS:  # a new model that is within the limits unaided is no reason to change nothing
        within = [method for method in result["methods"] if method["within_goal"] and method["name"] != "none"]
        result["recommended"] = max(within, key=lambda method: method["accuracy"] or 0)["name"] if within else None
    return result
