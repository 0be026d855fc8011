"""Commands that watch a model in use, on the service at FAIRLOOP_URL."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

import click

from fairloop.analysis.monitor.outcomes import outcome_pairs
from fairloop.analysis.settings import MONITOR_FIELDS
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_line, print_table, say, show, working
from fairloop.cli.paths import FILE
from fairloop.cli.remote import GOAL_NOT_MET, service
from fairloop.errors import InputError
from fairloop.phrases import counted, figure, minute
from fairloop.tables.read import read_table
from fairloop.tables.text import texts

if TYPE_CHECKING:
    from fairloop.store.monitors import ListedMonitor, StoredMonitorStatus

_POSTED_ROWS = 5_000  # even rows of the largest size then fit in a request
_SHOWN_WINDOWS = 10

_monitor_argument = click.argument(
    "path", metavar="MONITOR", callback=lambda _context, _option, name: f"/v1/monitors/{quote(name, safe='')}"
)


def _status(path: str) -> "StoredMonitorStatus":
    return cast("StoredMonitorStatus", service().call("GET", path))


@click.group()
def monitor() -> None:
    """Watch a model in use, on the service at FAIRLOOP_URL."""


@monitor.command()
@click.option("--campaign", metavar="ID", help="A campaign whose columns, classes, goal and pool to take.")
@click.option("--pool", type=FILE, help="A table to measure drift from.")
@click.option("--webhook-url", metavar="URL", help="Where to send alerts.")
@setting_options(of=MONITOR_FIELDS)
@json_option
def create(pool: Path | None, as_json: bool, **options: Any) -> None:
    """Start a monitor, and print its id. With --campaign, no other option is required."""
    client = service()
    tables = {"pool": client.upload(pool)} if pool else {}
    try:
        made = client.call("POST", "/v1/monitors", json=given_settings(options) | tables, repeatable=False)
    finally:  # the monitor keeps only the pool's histograms
        for table_id in tables.values():
            client.call("DELETE", f"/v1/tables/{table_id}")
    show(made, as_json, lambda made: click.echo(made["id"]))
    if "webhook_secret" in made and not as_json:
        say(f"Signing secret, shown only now: {made['webhook_secret']}")
    say(f"Next: fairloop monitor record {made['id']} decisions.csv")


@monitor.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """Show every monitor, newest first."""

    def readable(monitors: "list[ListedMonitor]") -> None:
        lines = ((each["id"], each["name"], each["state"], f"{each['decisions']:,}") for each in monitors)
        print_table(["id", "name", "state", "decisions"], lines)

    show(service().call("GET", "/v1/monitors")["monitors"], as_json, readable)


@monitor.command()
@_monitor_argument
@click.argument("table", type=FILE)
@json_option
def record(path: str, table: Path, as_json: bool) -> None:
    """Count the decisions in TABLE, in its order. An id counts once, so sending a file again is safe."""
    rows = read_table(table)
    cells = [texts(column).to_pylist() for column in rows.columns]
    records = [dict(zip(rows.column_names, row, strict=True)) for row in zip(*cells, strict=True)]
    size = min(_POSTED_ROWS, _status(path)["settings"]["keep_rows"])
    _post(f"{path}/decisions", "rows", records, size, as_json)


@monitor.command()
@_monitor_argument
@click.argument("table", type=FILE)
@json_option
def outcomes(path: str, table: Path, as_json: bool) -> None:
    """Record what really happened, from TABLE's id and label columns. A second outcome corrects the first."""
    settings = _status(path)["settings"]
    pairs = outcome_pairs(read_table(table), settings["id_column"], settings["label"])
    records = [{"id": row_id, "outcome": outcome} for row_id, outcome in pairs]
    _post(f"{path}/outcomes", "outcomes", records, _POSTED_ROWS, as_json)


def _post(path: str, member: str, records: Sequence[Mapping[str, str]], size: int, as_json: bool) -> None:
    """Send the records in parts, and print their receipts as one."""
    client, counts, alerts = service(), Counter(accepted=0, duplicates=0), []
    with working("Sending"):
        for start in range(0, len(records), size):
            try:
                receipt = client.call("POST", path, json={member: records[start : start + size]})
            except InputError as error:
                taken = f"The first {start:,} were taken, and sending them again is safe. Of those that follow: "
                raise InputError(taken * bool(start) + str(error)) from None
            counts.update({name: count for name, count in receipt.items() if isinstance(count, int)})
            alerts += receipt["alerts"]

    def readable(_: object) -> None:
        print_line(f"Took {counted(counts['accepted'], 'new row')}; {counts['duplicates']:,} were known already.")
        if counts["unknown"]:
            print_line(f"{counted(counts['unknown'], 'id')} had no decision among the rows that are kept.")
        _print_alerts(alerts)

    show({**counts, "alerts": alerts}, as_json, readable)


def _print_alerts(alerts: Iterable[Mapping[str, object]]) -> None:
    for alert in alerts:
        print_line(f"Alert {alert['id']} ({alert['kind']}) is {alert['state']}. {alert.get('now') or alert['message']}")


@monitor.command()
@_monitor_argument
@click.option("--check", is_flag=True, help=f"Exit with {GOAL_NOT_MET} unless the state is `ok`.")
@json_option
def status(path: str, check: bool, as_json: bool) -> None:
    """Show the latest windows, the verdict and the open alerts."""
    show(found := _status(path), as_json, _print_status)
    if check and found["state"] != "ok":
        click.get_current_context().exit(GOAL_NOT_MET)


def _print_status(found: "StoredMonitorStatus") -> None:
    seen = f"{counted(found['decisions'], 'decision')} and {counted(found['outcomes'], 'outcome')}"
    print_line(f"Monitor {found['id']} is {found['state']}, after {seen}.")
    print_line()
    print_table(
        ["window", "closed", "decisions", f"{found['settings']['metric']} gap", "accuracy", "drift"],
        (
            (
                window["number"],
                minute(window["closed_at"]),
                f"{window['decisions']:,}",
                figure(window["fairness"]["gap"], window["fairness"]["interval"]),
                figure(window["accuracy"], window["accuracy_interval"]),
                figure(window["drift"]["value"]) if window["drift"] else "",
            )
            for window in found["windows"][-_SHOWN_WINDOWS:]
        ),
    )
    print_line()
    print_line(f"Goal: {found['verdict']}. {found['verdict_reason']}")
    _print_alerts(alert for alert in found["alerts"] if alert["state"] == "open")
    for note in found["notes"]:
        print_line(note)


@monitor.command()
@_monitor_argument
@click.argument("alert", type=int)
@click.option("--verify/--build", default=None, help="Verify the model in use, or build a new one.")
@setting_options("budget", "batch_size", "instructions", "name")
def campaign(path: str, alert: int, **options: Any) -> None:
    """Answer ALERT with a campaign on the recent rows, and print its id."""
    click.echo(service().call("POST", f"{path}/alerts/{alert}/campaign", json=given_settings(options))["id"])


@monitor.command()
@_monitor_argument
@click.confirmation_option(prompt="Delete the monitor with its rows, for good?")
def delete(path: str) -> None:
    """Delete a monitor with its rows. Its campaigns stay."""
    service().call("DELETE", path, repeatable=False)
    say("The monitor is deleted.")
