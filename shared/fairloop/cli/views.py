"""A campaign's status and its labelers, as people read them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from fairloop.cli.output import print_table, printable
from fairloop.errors import listing
from fairloop.phrases import campaign_name, counted, figure, rate_text
from fairloop.report.choice import TRADE_OFF_HEADER, ranking_figures, trade_off_lines
from fairloop.vendors.files import BudgetCounts

if TYPE_CHECKING:
    from fairloop.campaign.agreement import Agreement
    from fairloop.campaign.status import Status, TestSummary
    from fairloop.evidence.measurement import Accuracy, Fairness, MeasuredOn

_MAX_GROUPS = 50
_HEADER = ["With 95% intervals", "at the start", "now", "measured on"]


def _line(text: str = "") -> None:
    click.echo(printable(text))


def _source(measured_on: MeasuredOn | None) -> str:
    return f"{measured_on['source']}, {counted(measured_on['rows'], 'row')}" if measured_on else ""


def print_budget(budget: BudgetCounts, late: int = 0) -> None:
    extra = f"; {counted(late, 'late label')} kept beyond it" if late else ""
    _line(f"Budget: {budget['spent']:,} spent, {budget['in_flight']:,} in flight, {budget['left']:,} left{extra}.")


def print_state(status: Status) -> None:
    _line(f"Campaign {status['id']} is {status['state']}. {status['reason'] or ''}".strip())
    print_budget(status["budget"], status["budget"]["extra"])
    rows = ", ".join(f"{status['rows'][use]:,} {use}" for use in ("training", "postponed", "validation", "unlabeled"))
    _line(f"Rows: {rows}.")


def _changes(metric: str, where: str, start: TestSummary | None, gap: Fairness, accuracy: Accuracy) -> list[list[str]]:
    """A line each for the gap, the ratio and the accuracy."""
    return [
        [
            f"{metric} gap{where}",
            figure(start["gap"], start["interval"]) if start else "",
            figure(gap["gap"], gap["interval"]),
            _source(gap["measured_on"]),
        ],
        [
            f"ratio{where}",
            figure(start["ratio"], start["ratio_interval"]) if start else "",
            figure(gap["ratio"], gap["ratio_interval"]),
            "",
        ],
        [
            f"accuracy{where}",
            figure(start["accuracy"], start["accuracy_interval"]) if start else "",
            figure(accuracy["accuracy"], accuracy["accuracy_interval"]),
            _source(accuracy["accuracy_measured_on"]),
        ],
    ]


def print_status(status: Status) -> None:
    print_state(status)
    if status["text"]:
        _line(f"Read as text: {listing(status['text'])}. Labelers see: {listing(status['shown']) or 'no column'}.")
    if status["fairness"]["measured_on"]:
        start = status["start"]
        lines = _changes(status["fairness"]["metric"], "", start, status["fairness"], status)
        if start and (test := status["test"]):
            lines += _changes(status["fairness"]["metric"], " on the test table", start["test"], test, test)
        _line()
        header, *lines = (line if start else [line[0], *line[2:]] for line in [_HEADER, *lines])
        print_table(header, lines)
    if status["ranking"]["auc"] is not None:
        _line(" ".join(f"{name}: {value}." for name, value in ranking_figures(status).items()))
    if status["trade_off"]:
        _line()
        print_table([title.lower() for title in TRADE_OFF_HEADER], trade_off_lines(status))
    if groups := [(group, rates) for group in status["groups"] if (rates := group["rates"])]:
        names = ("selection_rate", "true_positive_rate", "false_positive_rate")
        _line()
        print_table(
            ["group", "pool rows", *(name.replace("_", " ") for name in names)],
            [
                (group["name"], f"{group['rows']:,}", *(rate_text(rates[name]) for name in names))
                for group, rates in groups[:_MAX_GROUPS]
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


def print_campaigns(statuses: list[Status]) -> None:
    def line(status: Status) -> list[object]:
        if "budget" not in status:  # its table is lost
            return [status["id"], "", status["state"], "", "", "", status["reason"]]
        return [
            status["id"],
            "Practice: " * bool(status["settings"]["practice"]) + campaign_name(status["settings"]),
            status["state"],
            "{spent:,} of {total:,}".format(**status["budget"]),
            figure(status["fairness"]["gap"]),
            figure(status["accuracy"]),
            status["verdict"],
        ]

    print_table(["id", "name", "state", "spent", "gap", "accuracy", "goal"], map(line, statuses))


def print_labelers(report: Agreement) -> None:
    print_table(
        ["labeler", "sent", "answered", "skipped", "in flight", "agrees with others", "right on known answers"],
        [
            (
                each["labeler"],
                *(f"{count:,}" for count in (each["sent"], each["answered"], each["skipped"], each["open"])),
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
