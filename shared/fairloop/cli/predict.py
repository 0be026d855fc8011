"""Predictions on a file, by a saved model or by a campaign's current one."""

from pathlib import Path

import click

from fairloop.campaign.model import Model
from fairloop.cli.output import say, working
from fairloop.cli.paths import FILE, NEW_FILE, check_outputs, deliver, kind_of
from fairloop.cli.remote import service
from fairloop.errors import InputError
from fairloop.phrases import counted
from fairloop.tables.columns import as_column
from fairloop.tables.names import find_column, unused_name
from fairloop.tables.read import read_table
from fairloop.tables.write import table_bytes


@click.command()
@click.argument("table", type=FILE)
@click.option("--model", "model_file", type=FILE, help="A file from `fairloop export CAMPAIGN model`.")
@click.option("--campaign", help="Use this campaign's current model. The rows stay on this machine.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy only this column to the result. Repeat it for more."
)
@click.option("-o", "--output", type=NEW_FILE, help="A .csv, .xlsx, .jsonl or .parquet file; else CSV is printed.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of CSV.")
def predict(
    table: Path,
    model_file: Path | None,
    campaign: str | None,
    keep: tuple[str, ...],
    output: Path | None,
    as_json: bool,
) -> None:
    """Write TABLE's rows with a `prediction` and a `score`, the probability of the positive class."""
    if (model_file is None) == (campaign is None):
        raise InputError("Give either --model FILE or --campaign ID.")
    check_outputs([output], [table, model_file])
    kind = kind_of(output) or ("jsonl" if as_json else "csv")
    model = Model.load(model_file) if model_file else service().campaign(str(campaign)).model
    with working(f"Predicting on {table.name}"):
        rows = read_table(table)
        kept = [find_column(rows.column_names, name) for name in keep]
        labels, scores = model.predict_with_scores(rows)
        result = rows.select(list(dict.fromkeys(kept))) if kept else rows
        for name, values in (("prediction", labels), ("score", scores)):
            result = result.append_column(unused_name(name, result.column_names, "model"), as_column(values))
        content = table_bytes(result.replace_schema_metadata(), kind)
    deliver(content, output)
    if output:
        say(f"{output} has {counted(rows.num_rows, 'prediction')} by model version {model.version}.")
