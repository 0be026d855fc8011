"""`fairloop export`: a campaign's labels, model and facts as files."""

from pathlib import Path

import click

from fairloop.api.client import Client
from fairloop.cli.output import say, working
from fairloop.cli.paths import deliver, kind_of, output_option
from fairloop.cli.remote import campaign_argument, settled_status
from fairloop.errors import InputError


@click.command()
@campaign_argument
@click.argument("what", type=click.Choice(["labels", "answers", "training-set", "weights", "model", "pack"]))
@click.option("--version", type=click.IntRange(1), help="An earlier model, from `fairloop campaign models`.")
@output_option
def export(client: Client, what: str, version: int | None, output: Path | None) -> None:
    """Download the labels, every answer as it came, the training set, its weights, the model or the report's facts.

    The model is JSON, or ONNX if the file's name ends in .onnx. The pack of facts is JSON. The others are CSV, or XLSX,
    JSON Lines or Parquet if the file's name ends so.
    """
    if version is not None and what != "model":
        raise InputError("--version goes only with `model`.")
    if what in ("model", "pack") and version is None and not settled_status(client)["model"]["up_to_date"]:
        say("This model has not seen the latest labels yet.")
    with working("Downloading"):
        if what == "model":
            kind = "onnx" if output and output.suffix.lower() == ".onnx" else None
        else:
            kind = None if what == "pack" else kind_of(output)
        content = client.download(what if version is None else f"models/{version}", kind)
    deliver(content, output)
