"""Files that come with a form."""

from flask import request

from fairloop.errors import InputError, field_errors
from fairloop.tasks.tables import store_table
from fairloop_gateway.context import run
from fairloop_gateway.transfers import hand_over
from fairloop_gateway.web.forms import Field

FILE = Field("file", "File", "file", "CSV, TSV, Excel, JSON Lines or Parquet, gzipped or not.", True)


def store_upload(field: str) -> str | None:
    """The id of the table that was sent in this field; None if none was."""
    if not (file := request.files.get(field)):
        return None
    with field_errors(field):
        return run(store_table, hand_over(file.stream))["id"]


def store_required_upload() -> str:
    if (table_id := store_upload(FILE.name)) is None:
        raise InputError("Choose a file.")
    return table_id
