"""A campaign's status and its labelers, as people read them."""

from typing import Any

import click

from fairloop.cli.output import print_table, printable
from fairloop.phrases import counted, figure, rate_text
from fairloop.vendors.files import BudgetCounts

Json = dict[str, Any]
_MAX_GROUPS = 50


def _line(text: str = "") -> None:
    click.echo(printable(text))


def _source(measured_on: Json | None) -> str:
    return f"{measured_on['source']}, {counted(measured_on['rows'], 'row')}" if measured_on else ""


def print_budget(budget: BudgetCounts, late: int = 0) -> None:
    extra = f"; {counted(late, 'late label')} kept beyond it" if late else ""
    _line(f"Budget: {budget['spent']:,} spent, {budget['in_flight']:,} in flight, {budget['left']:,} left{extra}.")


def print_state(status: Json) -> None:
    _line(f"Campaign {status['id']} is {status['state']}. {status['reason'] or ''}".strip())
    print_budget(status["budget"], status["budget"]["extra"])
    rows = ", ".join(f"{status['rows'][use]:,} {use}" for use in ("training", "postponed", "validation", "unlabeled"))
    _line(f"Rows: {rows}.")


def print_status(status: Json) -> None:
    print_state(status)
    fairness, start, test = status["fairness"], status["start"], status["test"]
    if start:
        now = fairness | {name: status[name] for name in ("accuracy", "accuracy_interval", "accuracy_measured_on")}
        measures = [("", start, now), *([(" on the test table", start.get("test"), test)] if test else [])]
        _line()
        print_table(
            ["With 95% intervals", "at the start", "now", "measured on"],
            [
                (
                    title + where,
                    *(figure(scores[value], scores[interval]) if scores else "" for scores in (first, last)),
                    _source(last[source]),
                )
                for where, first, last in measures
                for title, value, interval, source in (
                    (f"{fairness['metric']} gap", "gap", "interval", "measured_on"),
                    ("accuracy", "accuracy", "accuracy_interval", "accuracy_measured_on"),
                )
            ],
        )
    if groups := [group for group in status["groups"] if group["rates"]]:
        names = ("selection_rate", "true_positive_rate", "false_positive_rate")
        _line()
        print_table(
            ["group", "pool rows", *(name.replace("_", " ") for name in names)],
            [
                (group["name"], f"{group['rows']:,}", *(rate_text(group["rates"][name]) for name in names))
                for group in groups[:_MAX_GROUPS]
            ],
        )
        if len(groups) > _MAX_GROUPS:
            _line(f"--json has the other {counted(len(groups) - _MAX_GROUPS, 'group')}.")
    _line()
    _line(f"Goal: {status['verdict']}. {status['verdict_reason']}")
    if not status["model"]["up_to_date"]:
        _line("The figures do not include the latest labels yet.")
    for note in status["notes"]:
        _line(note)


def print_campaigns(statuses: list[Json]) -> None:
    def line(status: Json) -> list[str]:
        if "budget" not in status:  # its table is lost
            return [status["id"], "", status["state"], "", "", "", status["reason"]]
        return [
            status["id"],
            status["settings"]["label"],
            status["state"],
            "{spent:,} of {total:,}".format(**status["budget"]),
            figure(status["fairness"]["gap"]),
            figure(status["accuracy"]),
            status["verdict"],
        ]

    print_table(["id", "label", "state", "spent", "gap", "accuracy", "goal"], map(line, statuses))


def print_labelers(report: Json) -> None:
    counts = ("sent", "answered", "skipped", "open")
    print_table(
        ["labeler", *counts[:-1], "in flight", "agrees with others", "right on known answers"],
        [
            (
                each["labeler"],
                *(f"{each[name]:,}" for name in counts),
                rate_text(each["agreement"]),
                rate_text(each["known_answers"]),
            )
            for each in report["labelers"]
        ],
    )
    _line()
    print_table(
        ["group", "labelers disagree", "right on known answers"],
        [
            (each["group"], rate_text(each["disagreement"]), rate_text(each["known_answers"]))
            for each in report["groups"]
        ],
    )
    _line()
    _line(f"Krippendorff's alpha: {figure(report['alpha'])}.")
    for note in report["notes"]:
        _line(note)
