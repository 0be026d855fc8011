"""What the commands that call the service share: the client, the output file and the exit codes."""

import os
from pathlib import Path

import click

from fairloop.client import Client
from fairloop.errors import InputError
from fairloop.files import write_private

FINISHED, NOT_READY, GOAL_NOT_MET = 3, 4, 5  # exit codes; 1 is a failure and 2 is bad input
_PATIENCE = 10  # seconds for which a service that is away is tried again

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def service() -> Client:
    return Client(patience=_PATIENCE)


campaign_argument = click.argument(
    "client", metavar="CAMPAIGN", callback=lambda context, _, campaign_id: service().campaign(campaign_id)
)
output_option = click.option("-o", "--output", type=NEW_FILE, help="The file to write; else standard output.")


def check_writable(path: Path) -> None:
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only.")


def deliver(content: bytes, output: Path | None) -> None:
    if output is None or str(output) == "-":
        click.echo(content, nl=False)
    elif output.exists() and not output.is_file():  # a pipe or a device, which must not be replaced
        output.write_bytes(content)
    else:
        check_writable(output)
        write_private(output.resolve(), content)


def kind_of(output: Path | None) -> str | None:
    """The kind of table that the file's name asks for; None for standard output, a pipe or a device."""
    if output is None or str(output) == "-" or (output.exists() and not output.is_file()):
        return None
    from fairloop.tables.write import format_of

    return format_of(output)
