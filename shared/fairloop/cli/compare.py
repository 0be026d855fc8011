from pathlib import Path
from typing import Any

import click

from fairloop.analysis.compare import TITLES, ComparisonResult, MethodResult, row_weights
from fairloop.analysis.compare import compare as run_comparison
from fairloop.analysis.settings import COMPARE_FIELDS
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_line, print_table, progress, show
from fairloop.cli.paths import NEW_FILE, check_outputs, report_option
from fairloop.files import write_private
from fairloop.phrases import figure
from fairloop.tables.read import read_table
from fairloop.tables.write import csv_bytes


@click.command()
@click.argument("file")
@setting_options(of=COMPARE_FIELDS)
@report_option
@click.option(
    "--weights",
    type=NEW_FILE,
    help="Also write the labeled rows, with the weights of reweighing, as CSV.",
)
@json_option
def compare(file: str, report: Path | None, weights: Path | None, as_json: bool, **options: Any) -> None:
    """Fit every mitigation on 70% of the labeled rows of FILE, and score it on the rest."""
    check_outputs([report, weights], [file])
    settings, table = given_settings(options), read_table(file)
    with progress("Fitting", len(set(settings.get("methods", TITLES)))) as advance:
        result = run_comparison(table, lambda _: advance(1), **settings)
    show(result, as_json, _print_comparison)
    if weights:
        write_private(weights, csv_bytes(row_weights(table, **settings)))
    if report:
        from fairloop.report.compare import compare_report

        compare_report(result).save(report)


def _print_comparison(result: ComparisonResult) -> None:
    ran = [method for method in result["methods"] if not method["skipped"]]
    click.echo(f"On {result['rows']['test']:,} held-out rows, with 95% intervals:")
    print_table(["method", f"{result['settings']['metric']} gap", "accuracy", "seconds", ""], map(_line, ran))
    lines = ["", "Best trade-off: no other method has both a smaller gap and a higher accuracy."]
    for method in result["methods"]:
        if method["skipped"]:
            lines.append(f"{method['name']} was skipped: {method['skipped']}")
        elif method["name"] == "drop_proxies":
            lines.append(f"drop_proxies leaves out: {', '.join(method['dropped'])}.")
    if result["recommended"]:
        lines.append(
            f"The most accurate within the goal of {result['settings']['max_gap']:g}: {result['recommended']}."
        )
    for line in lines + result["notes"]:
        print_line(line)


def _line(method: MethodResult) -> tuple[str, ...]:
    marks = {"best": "best trade-off", "within_goal": "within the goal", "one_answer": "nearly always one answer"}
    return (
        method["name"],
        figure(method["gap"], method["interval"]),
        figure(method["accuracy"], method["accuracy_interval"]),
        f"{method['seconds']:.2f}",
        ", ".join(text for name, text in marks.items() if method.get(name)),
    )
