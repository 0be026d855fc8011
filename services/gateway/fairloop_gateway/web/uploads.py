"""An uploaded file, and a description of its columns to choose from."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from cachetools import TTLCache
from flask import request

from fairloop import config
from fairloop.errors import InputError, field_errors
from fairloop.report.charts import thinned
from fairloop.tables.text import plain, texts
from fairloop_gateway.api.tables import store_table
from fairloop_gateway.context import context, offload
from fairloop_gateway.web.forms import Field

FILE = Field("file", "File", "file", "CSV, TSV, Excel, JSON Lines or Parquet, gzipped or not.", True)

_MAX_CELLS, _MIN_ROWS, _MAX_VALUES = 1_000_000, 200, 20


@dataclass(frozen=True)
class Column:
    name: str
    empty: float  # the share of cells
    distinct: int
    values: list[str]  # commonest first


@dataclass(frozen=True)
class Outline:
    rows: int
    rows_read: int
    columns: list[Column]

    @property
    def names(self) -> dict[str, str]:
        return {column.name: "" for column in self.columns}

    @property
    def id_column(self) -> str:
        """A guess, for the user to confirm."""
        unique = (column.name for column in self.columns if column.distinct == self.rows_read)
        return next((name for name in unique if name.casefold().replace(" ", "_").split("_")[-1] == "id"), "")


_outlines: TTLCache[str, Outline] = TTLCache(8, 600)  # a form needs its outline again when it is sent


def store_upload(field: str) -> str | None:
    """The id of the table that was sent in this field; None if none was."""
    if not (file := request.files.get(field)):
        return None
    with field_errors(field), tempfile.TemporaryDirectory(dir=config.private_dir("uploads")) as folder:
        offload(file.save, path := Path(folder) / "the upload")
        return str(store_table(path)["id"])


def store_required_upload() -> str:
    if (table_id := store_upload(FILE.name)) is None:
        raise InputError("Choose a file.")
    return table_id


def outline_of(table_id: str) -> Outline:
    table = offload(context().store.tables.get, table_id)
    if (outline := _outlines.get(table_id)) is None:
        outline = _outlines[table_id] = offload(_outline, table)
    return outline


def _outline(table: pa.Table) -> Outline:
    most = max(_MIN_ROWS, _MAX_CELLS // table.num_columns)
    sample = table if table.num_rows <= most else table.take(thinned(table.num_rows, most))
    return Outline(table.num_rows, sample.num_rows, [_column(name, sample[name]) for name in sample.column_names])


def _column(name: str, cells: pa.ChunkedArray) -> Column:
    try:
        written = texts(plain(cells))
    except pa.ArrowException:  # lists, records or bytes, which have no spelling
        return Column(name, cells.null_count / len(cells), 0, [])
    filled = written.filter(pc.not_equal(written, ""))
    tally = pc.value_counts(filled)
    commonest = pc.array_sort_indices(tally.field("counts"), order="descending")[:_MAX_VALUES]
    return Column(name, 1 - len(filled) / len(cells), len(tally), tally.field("values").take(commonest).to_pylist())
