from pathlib import Path
from typing import Any

import click

from fairloop.analysis.auc import Auc
from fairloop.analysis.audit import AuditResult, Breakdown
from fairloop.analysis.audit import audit as run_audit
from fairloop.analysis.audit_checks import FAIL, PASS, UNDECIDED, Check
from fairloop.analysis.proxies import Proxies
from fairloop.analysis.settings import AUDIT_FIELDS
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_line, print_table, show
from fairloop.cli.paths import check_outputs, report_option
from fairloop.errors import listing
from fairloop.phrases import figure, rate_text

EXIT_CODES = {PASS: 0, FAIL: 1, UNDECIDED: 3}  # 2 is bad input
_SHOWN_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate", "precision")
_SHOWN_FEATURES = 5


@click.command()
@click.argument("file")
@setting_options(of=AUDIT_FIELDS)
@report_option
@json_option
def audit(file: str, report: Path | None, as_json: bool, **options: Any) -> None:
    """Check the decisions or scores in FILE for gaps between groups, and its features for proxies.

    The exit code is 0 for a pass, 1 for a fail, 2 for bad input and 3 when the rows cannot tell.
    A check passes only if its whole interval is within the limit. Give a limit as `off` to leave its check out.
    """
    check_outputs([report], [file])
    result = run_audit(file, **given_settings(options))
    show(result, as_json, _print_audit)
    if report:
        from fairloop.report.audit import audit_report

        audit_report(result).save(report)
    click.get_current_context().exit(EXIT_CODES[result["verdict"]])


def _words(name: str) -> str:
    return name.replace("_", " ")


def _print_audit(result: AuditResult) -> None:
    click.echo(f"{result['rows']:,} rows, with 95% intervals. Table {result['table_digest']}")
    if result["median_score"] is not None:
        click.echo(f"Median score: {result['median_score']:g}")
    if result["accuracy"] is not None:
        click.echo(f"Accuracy: {figure(result['accuracy'], result['accuracy_interval'])}")
    for breakdown in result["breakdowns"]:
        _print_breakdown(breakdown, _SHOWN_RATES if result["labeled_rows"] else _SHOWN_RATES[:1])
    for entry in result["proxies"]:
        _print_proxies(entry)
    click.echo()
    print_table(["check", "groups", "value", "must be", "as observed", "result"], map(_check_line, result["checks"]))
    click.echo()
    for note in result["notes"]:
        print_line(note)
    print_line(result["verdict_reason"])
    click.echo(f"Verdict: {result['verdict']}")


def _print_breakdown(breakdown: Breakdown, rates: tuple[str, ...]) -> None:
    lines = {
        group["name"]: [group["name"], f"{group['rows']:,}", *(rate_text(group["rates"][rate]) for rate in rates)]
        for group in breakdown["groups"]
    }
    header = [" & ".join(breakdown["columns"]), "rows", *map(_words, rates), "impact ratio"]
    for category in breakdown["selection"] or breakdown["scoring"] or ():
        lines[category["name"]].append("left out" if category["left_out"] else figure(category["impact_ratio"]))
    if not breakdown["selection"]:
        header[2] = "scoring rate"
    elif breakdown["scoring"]:
        header += ["scoring rate", "its impact ratio"]
        for category in breakdown["scoring"]:
            ratio = "left out" if category["left_out"] else figure(category["impact_ratio"])
            lines[category["name"]] += [figure(category["rate"]), ratio]
    click.echo()
    print_table(header, lines.values())
    for metric, found in breakdown["gaps"].items():
        shown = "".join(found["undefined"][:1]) or figure(found["gap"], found["interval"])
        print_line(f"  {_words(metric)} gap: {shown}")
    click.echo(f"  impact ratio: {rate_text(breakdown['impact_ratio'])}")


def _print_proxies(entry: Proxies) -> None:
    shown = [item for place, item in enumerate(entry["features"]) if item["is_proxy"] or place < _SHOWN_FEATURES]
    lines: list[tuple[str, Auc, str]] = [
        ("all that were checked" if entry["skipped"] else "all together", entry["together"], ""),
        *((item["name"], item, "proxy" * item["is_proxy"]) for item in shown),
    ]
    if entry["without_proxies"] and any(item["is_proxy"] for item in shown):
        lines.append(("all but the proxies", entry["without_proxies"], ""))
    click.echo()
    print_table(
        [f"gives {entry['column']} away", "AUC (0.5 is a guess)", ""],
        [(name, figure(score["auc"], score["interval"]), mark) for name, score, mark in lines],
    )
    for item in shown:
        for group, words in item.get("words", {}).items():
            print_line(f"Words in {item['name']} that point to {group}: {listing(words)}.")


def _check_line(check: Check) -> tuple[str, ...]:
    limit = f"at {'most' if check['direction'] == 'under' else 'least'} {check['limit']:g}"
    observed = {True: "within", False: "beyond", None: ""}[check["within_limit"]]
    return _words(check["measure"]), " & ".join(check["columns"]), rate_text(check), limit, observed, check["result"]
