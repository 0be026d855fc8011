"""A campaign's status and its labelers, as people read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from fairloop.cli.output import print_line, print_table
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


def _source(measured_on: MeasuredOn | None) -> str:
    return f"{measured_on['source']}, {counted(measured_on['rows'], 'row')}" if measured_on else ""


def print_budget(budget: BudgetCounts, late: int = 0) -> None:
    extra = f"; {counted(late, 'late label')} kept beyond it" if late else ""
    print_line(f"Budget: {budget['spent']:,} spent, {budget['in_flight']:,} in flight, {budget['left']:,} left{extra}.")


def print_state(status: Status) -> None:
    print_line(f"Campaign {status['id']} is {status['state']}. {status['reason'] or ''}".strip())
    print_budget(status["budget"], status["budget"]["extra"])
    rows = ", ".join(f"{status['rows'][use]:,} {use}" for use in ("training", "postponed", "validation", "unlabeled"))
    print_line(f"Rows: {rows}.")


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
        print_line(f"Read as text: {listing(status['text'])}. Labelers see: {listing(status['shown']) or 'no column'}.")
    if status["fairness"]["measured_on"]:
        start = status["start"]
        lines = _changes(status["fairness"]["metric"], "", start, status["fairness"], status)
        if start and (test := status["test"]):
            lines += _changes(status["fairness"]["metric"], " on the test table", start["test"], test, test)
        print_line()
        header, *lines = (line if start else [line[0], *line[2:]] for line in [_HEADER, *lines])
        print_table(header, lines)
    if status["ranking"]["auc"] is not None:
        print_line(" ".join(f"{name}: {value}." for name, value in ranking_figures(status).items()))
    if status["trade_off"]:
        print_line()
        print_table([title.lower() for title in TRADE_OFF_HEADER], trade_off_lines(status))
    if groups := [(group, rates) for group in status["groups"] if (rates := group["rates"])]:
        names = ("selection_rate", "true_positive_rate", "false_positive_rate")
        print_line()
        print_table(
            ["group", "pool rows", *(name.replace("_", " ") for name in names)],
            [
                (group["name"], f"{group['rows']:,}", *(rate_text(rates[name]) for name in names))
                for group, rates in groups[:_MAX_GROUPS]
            ],
        )
        if len(groups) > _MAX_GROUPS:
            print_line(f"--json has the other {counted(len(groups) - _MAX_GROUPS, 'group')}.")
    print_line()
    print_line(f"Goal: {status['verdict']}. {status['verdict_reason']}")
    if not status["model"]["up_to_date"]:
        print_line("The figures do not include the latest labels yet.")
    _print_notes(status)


def print_before_and_after(status: Status, others: Mapping[str, TestSummary | None] | None = None) -> None:
    """A simulated campaign's results on its test rows, and any `others` on the same rows."""
    rows, before, after = status["rows"], status["start"]["test"] if status["start"] else None, status["test"]
    if before is None or after is None or after["measured_on"] is None:
        click.echo(status["verdict_reason"])
        return
    click.echo(f"\nOn {after['measured_on']['rows']:,} held-out rows, with 95% intervals:")
    print_table(
        ["", f"{status['fairness']['metric']} gap", "accuracy"],
        [
            (title, figure(scores["gap"], scores["interval"]), figure(scores["accuracy"], scores["accuracy_interval"]))
            for title, scores in {"before": before, "after": after, **(others or {})}.items()
            if scores
        ],
    )
    click.echo(
        f"\n{status['budget']['spent']:,} labels bought; "
        f"{rows['training']:,} rows are in the training set and {rows['postponed']:,} are postponed."
    )
    print_line(f"Goal, by the campaign's own measure: {status['verdict']}. {status['verdict_reason']}")
    _print_notes(status, after["undefined"][:5])


def _print_notes(status: Status, others: Sequence[str] = ()) -> None:
    """Those that the verdict's reason has not given already."""
    for note in [*others, *(note for note in status["notes"] if note not in status["verdict_reason"])]:
        print_line(note)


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
    print_line()
    print_table(
        ["group", "labelers disagree", "right on known answers"],
        [
            (each["group"], rate_text(each["disagreement"]), rate_text(each["known_answers"]))
            for each in report["groups"]
        ],
    )
    print_line()
    print_line(f"Krippendorff's alpha: {figure(report['alpha'])}.")
    for note in report["notes"]:
        print_line(note)
