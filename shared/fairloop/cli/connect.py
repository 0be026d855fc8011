import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, cast

import click

from fairloop.api.client import Client
from fairloop.cli.options import Command
from fairloop.cli.output import json_option, print_json, print_line, print_table
from fairloop.cli.remote import campaign_argument
from fairloop.errors import InputError, NotFoundError, unknown
from fairloop.vendors.connections import Connected, ConnectionStatus

_TOKEN, _SECRET = "LABEL_STUDIO_API_KEY", "FAIRLOOP_WEBHOOK_SECRET"  # never options, which other users can see


@click.group()
def connect() -> None:
    """Connect a campaign to Label Studio or to a vendor's URL. The running service does the rest."""


def _connection_options(gateway_help: str) -> Callable[[Command], Command]:
    options = [
        campaign_argument,
        click.argument("url"),
        click.option("--size", type=int, help="Rows in a batch. [default: the campaign's]"),
        click.option("--lease-seconds", type=float, help="How long a batch is held. [default: the campaign's]"),
        click.option("--gateway-url", help=gateway_help),
        json_option,
    ]

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _post(client: Client, kind: str, body: Mapping[str, object]) -> Connected:
    return cast(Connected, client.call("POST", client.path(f"/connections/{kind}"), json=body, repeatable=False))


def _statuses(client: Client) -> list[ConnectionStatus]:
    return list(client.call("GET", client.path("/connections"))["connections"])


def _warn_of_few_labelers(client: Client) -> None:
    votes, connected = (
        client.status()["settings"]["votes"],
        sum(each.get("batches", True) for each in _statuses(client)),
    )
    if 0 < connected < votes:
        click.echo(f"Each row needs {votes} different labelers; {connected} connected so far. See --labeler.", err=True)


@connect.command("label-studio")
@_connection_options("Fairloop's address as Label Studio reaches it; sets a webhook, so that labels come sooner.")
@click.option(
    "--labeler", "labelers", multiple=True, default=["label-studio"], show_default=True,
    help="The name that labels are recorded under. Repeat it for several votes: each gets a project.",
)  # fmt: skip
@click.option(
    "--instructions", default="", help="What annotators are told before they start; else the campaign's instructions."
)
@click.option("--poll-seconds", default=3.0, show_default=True, help="Time between polls.")
def label_studio(client: Client, labelers: tuple[str, ...], as_json: bool, **body: Any) -> None:
    """Make a project in the Label Studio at URL, send it batches, and take its annotations.

    The token, personal or legacy, is read from LABEL_STUDIO_API_KEY or asked for.
    """
    token = os.environ.get(_TOKEN, "").strip()
    if not token and not sys.stdin.isatty():
        raise InputError(f"Set {_TOKEN} to a token from Label Studio's Account & Settings page.")
    token = token or click.prompt("Label Studio token", hide_input=True, err=True).strip()
    connections = []
    for labeler in labelers:
        connections.append(made := _post(client, "label-studio", body | {"labeler": labeler, "token": token}))
        if not as_json:
            print_line(f"{made['labeler']} labels at {made['project_url']}")
        for note in made["notes"]:
            click.echo(note, err=True)
    if as_json:
        print_json({"connections": connections})
    _warn_of_few_labelers(client)


@connect.command()
@_connection_options("Fairloop's address as the vendor reaches it. [default: FAIRLOOP_URL]")
@click.option("--labeler", default="vendor", show_default=True, help="The name that labels are recorded under.")
@click.option("--events-only", is_flag=True, help="Send campaign events, and no batches.")
def webhook(client: Client, events_only: bool, as_json: bool, **body: Any) -> None:
    """Push signed batches and campaign events to URL, and take signed labels back.

    The signing secret is read from FAIRLOOP_WEBHOOK_SECRET, or made and shown once.
    """
    secret = os.environ.get(_SECRET, "").strip() or None
    made = _post(client, "webhook", body | {"batches": not events_only, "secret": secret})
    if as_json:
        print_json(made)
    else:
        change = "Connected" if made["created"] else "Changed the connection of"
        print_line(f"{change} {made['labeler']}: messages go to {made['to']}")
        print_line(f"Labels come back to {made['callback_url']}")
        if not body["gateway_url"]:
            click.echo("If the vendor reaches Fairloop at another address, run this again with --gateway-url.")
        if made["secret"]:
            click.echo(f"Signing secret, shown only now: {made['secret']}")
    _warn_of_few_labelers(client)


@connect.command()
@campaign_argument
@json_option
def status(client: Client, as_json: bool) -> None:
    """Show how each connection does. Exits with 1 if one is failing or disabled."""
    connections = _statuses(client)
    if as_json:
        print_json({"connections": connections})
    elif connections:
        print_table(["labeler", "kind", "to", "state", "counts", "error"], map(_line, connections))
    else:
        click.echo("The campaign has no connections.")
    if any(each["error"] for each in connections):
        sys.exit(1)


def _line(connection: ConnectionStatus) -> list[str]:
    counts = connection.get("messages") or connection["tasks"]
    return [
        connection["labeler"],
        connection["kind"],
        connection.get("project_url", connection["to"]),
        connection["state"],
        ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        connection["error"] or "",
    ]


def _path_of(client: Client, labeler: str) -> str:
    ids = {each["labeler"]: each["id"] for each in _statuses(client)}
    if labeler not in ids:
        raise NotFoundError(unknown("connected labeler", labeler, ids) if ids else "The campaign has no connections.")
    return client.path(f"/connections/{ids[labeler]}")


@connect.command()
@campaign_argument
@click.argument("labeler")
def retry(client: Client, labeler: str) -> None:
    """End a connection's back-off: deliver or poll now."""
    client.request("POST", f"{_path_of(client, labeler)}/retry")
    click.echo("Trying now. `fairloop connect status` shows how it went.")


@connect.command()
@campaign_argument
@click.argument("labeler")
def remove(client: Client, labeler: str) -> None:
    """Disconnect a labeler, and give its open batch back. Its labels stay."""
    client.request("DELETE", _path_of(client, labeler), repeatable=False)
    print_line(f"Disconnected {labeler}.")
