"""Commands that run a campaign on the service at FAIRLOOP_URL."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairloop.api.client import Client
from fairloop.campaign.settings import CHANGEABLE, load_settings
from fairloop.cli import views
from fairloop.cli.options import given_settings, setting_options
from fairloop.cli.output import json_option, print_line, print_table, progress, say, show, working
from fairloop.cli.paths import FILE
from fairloop.cli.remote import GOAL_NOT_MET, NOT_READY, POLL_SECONDS, campaign_argument, service, settled_status
from fairloop.phrases import counted, figure

if TYPE_CHECKING:
    from fairloop.campaign.status import Status
    from fairloop.evidence.measurement import HistoryPoint


def _prepared(client: Client, deadline: float) -> "Status":
    """The status once the texts are embedded, with a progress bar meanwhile."""
    found, shown = client.status(), 0
    if found["preparing"]:
        with progress("Embedding texts", found["preparing"]["total"]) as advance:
            while (now := found["preparing"]) and found["state"] == "preparing" and time.monotonic() < deadline:
                advance(now["done"] - shown)
                time.sleep(POLL_SECONDS)
                found, shown = client.status(), now["done"]
    return found


@click.group()
def campaign() -> None:
    """Create, list, watch, update and delete campaigns on the service at FAIRLOOP_URL."""


@campaign.command()
@click.argument("table", type=FILE)
@click.option("--validation", type=FILE, help="A labeled table to steer and measure by.")
@click.option("--test", type=FILE, help="A labeled table that is scored and never steers.")
@setting_options()
@json_option
def create(table: Path, validation: Path | None, test: Path | None, as_json: bool, **options: Any) -> None:
    """Start a campaign on TABLE, and print its id."""
    settings = given_settings(options)
    load_settings(settings)  # before a long upload
    with working(f"Uploading and checking {table.name}"):
        client = service().create(table, validation=validation, test=test, **settings)
    status = client.status()
    show(status, as_json, lambda status: click.echo(status["id"]))
    for note in status["notes"]:
        say(note)
    if status["preparing"]:
        say(f"The trainers are embedding the texts. To follow that: fairloop campaign watch {client.id}")
    say(f"Next: fairloop batch export {client.id} -o batch.xlsx")


@campaign.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """Show every campaign, newest first."""
    show(service().campaigns(), as_json, views.print_campaigns)


@campaign.command()
@campaign_argument
@click.option("--check", is_flag=True, help=f"Exit with {GOAL_NOT_MET} unless the latest labels show the goal is met.")
@json_option
@click.pass_context
def status(context: click.Context, client: Client, check: bool, as_json: bool) -> None:
    """Show the budget, and the model's fairness and accuracy."""
    with working("Waiting for the trainer"):
        found = settled_status(client)
    show(found, as_json, views.print_status)
    if found["state"] == "failed":
        context.exit(1)
    if check and not found["model"]["up_to_date"]:
        context.exit(NOT_READY)
    if check and found["verdict"] != "met":
        context.exit(GOAL_NOT_MET)


@campaign.command()
@campaign_argument
@click.option(
    "--timeout", type=click.FloatRange(0), help=f"Seconds after which to give up, with exit code {NOT_READY}."
)
@json_option
@click.pass_context
def watch(context: click.Context, client: Client, timeout: float | None, as_json: bool) -> None:
    """Follow a campaign until it finishes, then show its status."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    found, shown = _prepared(client, deadline), 0
    with progress("Labels", found["budget"]["total"]) as advance:
        while True:
            advance(found["budget"]["spent"] - shown)
            shown = found["budget"]["spent"]
            if found["state"] in ("finished", "failed") or time.monotonic() >= deadline:
                break
            time.sleep(POLL_SECONDS)
            found = client.status()
    show(settled_status(client), as_json, views.print_status)
    context.exit({"finished": 0, "failed": 1}.get(found["state"], NOT_READY))


@campaign.command()
@campaign_argument
@json_option
def history(client: Client, as_json: bool) -> None:
    """Show the gap and the accuracy against labels spent."""

    def line(point: "HistoryPoint") -> list[str]:
        gap, accuracy = figure(point["gap"], point["interval"]), figure(point["accuracy"], point["accuracy_interval"])
        return [f"{point['spent']:,}", gap, accuracy]

    show(client.history(), as_json, lambda points: print_table(["spent", "gap", "accuracy"], map(line, points)))


@campaign.command()
@campaign_argument
@json_option
def labelers(client: Client, as_json: bool) -> None:
    """Show each labeler's progress and agreement, and disagreement by group."""
    show(client.labelers(), as_json, views.print_labelers)


@campaign.command()
@campaign_argument
@click.argument("labeler")
def release(client: Client, labeler: str) -> None:
    """Take LABELER's open batch back now. No row waits for their vote until they ask again."""
    say(f"{counted(client.release(labeler), 'row')} went back to the pool.")


@campaign.command("set-aside")
@campaign_argument
@click.argument("labeler")
@click.option("--refund", is_flag=True, help="Return what the answers cost to the budget.")
@click.confirmation_option(prompt="Discount all of this labeler's answers, for good?")
def set_aside(client: Client, labeler: str, refund: bool) -> None:
    """Discount all of LABELER's answers, and have other labelers label those rows again."""
    rows, left = client.set_aside(labeler, refund=refund), client.status()["budget"]["left"]
    say(f"Set aside {counted(rows, 'answer')}. The budget has {counted(left, 'label')} left to buy them again.")


@campaign.command()
@campaign_argument
@click.argument("labeler")
@click.option("--max-rows", type=int, help="The largest batch.")
@click.option("--max-lease-seconds", type=float, help="The longest lease.")
@click.option("--max-skips", type=int, help="How many more rows they may skip, withdraw or let lapse than they label.")
@json_option
def bounds(client: Client, labeler: str, as_json: bool, **changes: Any) -> None:
    """Show LABELER's bounds, or change those that are named."""
    show(client.set_bounds(labeler, **changes), as_json, lambda found: _columns(*found)([found]))


def _columns(*names: str) -> Callable[[Sequence[Mapping[str, object]]], None]:
    header = [name.replace("_", " ") for name in names]
    return lambda entries: print_table(header, ([entry[name] for name in names] for entry in entries))


@campaign.command()
@campaign_argument
@json_option
def models(client: Client, as_json: bool) -> None:
    """Show every version of the model."""
    show(client.models(), as_json, _columns("version", "at", "spent", "training_rows"))


@campaign.command()
@campaign_argument
@json_option
def pause(client: Client, as_json: bool) -> None:
    """Make no new batches. Labels are still taken."""
    show(client.pause(), as_json, views.print_state)


@campaign.command()
@campaign_argument
@json_option
def resume(client: Client, as_json: bool) -> None:
    """Make batches again."""
    show(client.resume(), as_json, views.print_state)


@campaign.command()
@campaign_argument
@setting_options(*CHANGEABLE, defaults=False)
@json_option
def update(client: Client, as_json: bool, **options: Any) -> None:
    """Change the budget, the goal, the batches or what labelers see. What is not named stays as it is."""
    show(client.update(**given_settings(options)), as_json, views.print_state)


@campaign.command("add-rows")
@campaign_argument
@click.argument("table", type=FILE)
@json_option
def add_rows(client: Client, table: Path, as_json: bool) -> None:
    """Add TABLE's rows to the pool. Any that have a label are further seed rows."""
    with working(f"Uploading and checking {table.name}"):
        found = client.add_rows(table)
    show(found, as_json, views.print_state)


@campaign.command()
@campaign_argument
@click.argument("table", type=FILE)
@json_option
def offer(client: Client, table: Path, as_json: bool) -> None:
    """Show the campaign TABLE's rows as a stream, and print the ids of those that are sent for labeling."""
    ids = client.offer(table)
    show({"ids": ids}, as_json, _print_ids)
    say(f"{sum(row_id is not None for row_id in ids):,} of {counted(len(ids), 'row')} will be labeled.")


@campaign.command()
@campaign_argument
@click.argument("count", type=int)
@json_option
def synthesize(client: Client, count: int, as_json: bool) -> None:
    """Make up to COUNT new rows near the decision boundary, to be labeled next, and print their ids."""
    show({"ids": client.synthesize(count)}, as_json, _print_ids)


def _print_ids(answer: Mapping[str, Sequence[str | None]]) -> None:
    for row_id in filter(None, answer["ids"]):
        print_line(row_id)


@campaign.command()
@campaign_argument
@click.confirmation_option(prompt="Delete the campaign with its labels, models and keys, for good?")
def delete(client: Client) -> None:
    """Delete a campaign with its labels, models, keys and tables."""
    client.delete()
    say(f"Campaign {client.id} is deleted.")


@campaign.group()
def keys() -> None:
    """Keys that reach only one labeler's batches and labels."""


@keys.command("create")
@campaign_argument
@click.argument("labeler")
@json_option
def create_key(client: Client, labeler: str, as_json: bool) -> None:
    """Print a new key for LABELER. It is shown only this once."""
    show({"token": client.create_key(labeler)}, as_json, lambda key: click.echo(key["token"]))


@keys.command("list")
@campaign_argument
@json_option
def list_keys(client: Client, as_json: bool) -> None:
    """Show the keys that are in force."""
    show(client.keys(), as_json, _columns("id", "labeler", "created_at"))


@keys.command("revoke")
@campaign_argument
@click.argument("key_id")
def revoke_key(client: Client, key_id: str) -> None:
    """End the key that `keys list` shows as KEY_ID. Its open rows go back to the pool."""
    client.revoke_key(key_id)
    say(f"Key {key_id} is revoked.")
