"""Commands that hand batches to labelers as files, and take their labels back."""

import shlex
from pathlib import Path
from typing import Any

import click

from fairloop.api.client import Client
from fairloop.cli.output import json_option, print_json, print_line, printable, say, show, working
from fairloop.cli.paths import FILE, NEW_FILE, deliver
from fairloop.cli.remote import FINISHED, NOT_READY, campaign_argument
from fairloop.cli.views import print_budget
from fairloop.errors import InputError, listing
from fairloop.files import check_writable
from fairloop.limits import MAX_BATCH_ROWS
from fairloop.phrases import counted
from fairloop.vendors.files import PRESETS, ImportReceipt

_MAX_PROBLEMS = 30  # shown without --json

_preset = click.option("--preset", type=click.Choice(PRESETS), help="The labeling tool whose layout the file has.")


@click.group()
def batch() -> None:
    """Write batches to files for labelers."""


@batch.command("export")
@campaign_argument
@click.option("-o", "--output", type=NEW_FILE, required=True, help="A new .csv, .xlsx or .jsonl file.")
@click.option("--labeler", help="Who gets the batch. Each name gets other rows.")
@click.option("--size", type=click.IntRange(1, MAX_BATCH_ROWS), help="Rows in a new batch; else `batch_size`.")
@click.option(
    "--lease-seconds", type=click.FloatRange(0, min_open=True), help="How long the rows are held for the labeler."
)
@click.option("--wait", type=click.FloatRange(0), default=120, show_default=True, help="Seconds to wait for a batch.")
@_preset
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
@click.pass_context
def export_batch(
    context: click.Context,
    client: Client,
    output: Path,
    labeler: str | None,
    size: int | None,
    lease_seconds: float | None,
    wait: float,
    preset: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write the labeler's batch, or its unanswered rest, to a file.

    Exits with 3 when the campaign is finished, and with 4 when no batch is ready in time.
    """
    from fairloop.vendors.files.batches import batch_writer

    content_of = batch_writer(output, preset)
    check_writable(output)
    if output.is_file() and output.stat().st_size and not force:
        raise InputError(f"{output} exists, and may hold labels. Choose another name, or add --force.")
    with working("Waiting for a batch"):
        made = client.ask(labeler, size=size, wait=wait, lease_seconds=lease_seconds)
    if made is None or not made.ids:
        status = client.status()
        say(f"No batch: the campaign is {status['state']}. {status['reason'] or 'Try again shortly.'}")
        context.exit(FINISHED if made is None else 1 if status["state"] == "failed" else NOT_READY)
    with working(f"Writing {output.name}"):
        deliver(content_of(made), output)
    if as_json:
        facts = {"id": made.id, "rows": len(made.ids), "choices": made.choices, "expires_at": made.expires_at}
        print_json(facts | {"file": printable(output)})
        return
    say(f"{output} has {counted(len(made.ids), 'row')} of batch {made.id}, held until {made.expires_at}.")
    if size and len(made.ids) > size:
        say("That is more than --size, because the labeler's earlier batch is still open.")
    say(f"The choices are {listing(made.choices, 100)}. When the file is back:")
    flags = [*(["--labeler", labeler] if labeler else []), *(["--preset", preset] if preset else [])]
    say(shlex.join(["fairloop", "labels", "import", str(client.id), "EXPORT" if preset else str(output), *flags]))


@click.group()
def labels() -> None:
    """Import labels from a file, or take them back."""


@labels.command("import")
@campaign_argument
@click.argument("file", type=FILE)
@click.option("--labeler", help="Whom the batch was exported for.")
@_preset
@click.option("--id-column", help="The column of row ids, if it is not `id`.")
@click.option("--label-column", help="The column, or the tool's question, that holds the labels, if it is not `label`.")
@click.option("--labeler-column", help="A column that names who gave each label.")
@click.option("--skip-empty", is_flag=True, help="Give up rows with no label; else they stay open.")
@click.option("--allow-unsent", is_flag=True, help="Take labels for rows that were in no batch.")
@click.option("--dry-run", is_flag=True, help="Check the file and count, but store nothing.")
@json_option
def import_labels(client: Client, file: Path, as_json: bool, **options: Any) -> None:
    """Take the labels in FILE: all of them or, if a line is bad, none. Importing twice is harmless."""
    try:
        with working(f"Importing {file.name}"):
            receipt = client.import_labels(file, **options)
    except InputError as error:
        if as_json:
            print_json({"error": str(error), "errors": error.errors})
        elif len(error.errors) > 3:
            for problem in error.errors[:_MAX_PROBLEMS]:
                say(f"Id {problem['id']!r}: {problem['detail']}")
            more = " --json lists more." * (len(error.errors) > _MAX_PROBLEMS)
            raise InputError(f"Nothing was stored. Correct these lines, and import the file again.{more}") from None
        raise
    show(receipt, as_json, _print_receipt)


def _print_receipt(receipt: ImportReceipt) -> None:
    restored = [f"{returned} as {sent}" for returned, sent in sorted(receipt["restored_ids"].items())]
    lead = "Dry run, so nothing is stored. It would take" if receipt["dry_run"] else "Took"
    click.echo(f"{lead} {counted(receipt['accepted'], 'new answer')} from {counted(receipt['lines'], 'line')}.")
    for count, meaning in (
        (receipt["duplicates"], "Already known"),
        (receipt["corrections"], "Labels changed"),
        (receipt.get("unused", 0), "Too late to count, and kept in the history only"),
        (receipt["skips"], "Skipped"),
        (receipt["empty"], "Lines with no label"),
        (receipt["set_aside"], "Set aside as rejected or machine-made"),
        (receipt["outvoted"], "Outvoted by other workers"),
        (len(receipt["tied"]), f"Left unlabeled, since workers tied ({listing(receipt['tied'], 5)})"),
        (len(restored), f"Ids that a spreadsheet changed, restored ({listing(restored, 5)})"),
        (receipt["open"], "Rows of the batch still open (label them, or give them up with --skip-empty)"),
    ):
        if count:
            print_line(f"{meaning}: {count:,}")
    print_budget(receipt["budget"])


@labels.command()
@campaign_argument
@click.argument("ids", nargs=-1, required=True)
@click.option("--labeler", help="Take back only this labeler's answers.")
@json_option
def withdraw(client: Client, ids: tuple[str, ...], labeler: str | None, as_json: bool) -> None:
    """Take back the labels of the rows with these IDS. They stay charged."""
    receipt = client.withdraw(ids, labeler)
    if as_json:
        print_json(receipt)
    else:
        click.echo(f"Withdrew the labels of {counted(receipt['accepted'], 'row')}.")
