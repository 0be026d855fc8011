"""A batch as a file: a sheet to fill in, or the input of a labeling tool."""

import codecs
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from fairloop.batch import Batch, Item
from fairloop.errors import InputError, unknown
from fairloop.files import write_private
from fairloop.tables.columns import as_column
from fairloop.tables.text import fold
from fairloop.tables.write import csv_bytes, format_of, jsonl_bytes, xlsx_bytes
from fairloop.vendors.files import PRESETS
from fairloop.vendors.label_studio.project import new_task

_RESERVED = ("id", "item_id", "label")


def batch_writer(path: str | os.PathLike[str], preset: str | None = None) -> Callable[[Batch], bytes]:
    """What makes the file's content. Without a preset, the end of its name decides."""
    if preset is None:
        return _PLAIN[format_of(Path(path), list(_PLAIN))]
    if preset not in PRESETS:
        raise InputError(unknown("preset", preset, PRESETS))
    return _TOOLS[preset]


def write_batch(batch: Batch, path: str | os.PathLike[str], preset: str | None = None) -> None:
    """Write a batch to a file for a labeler. `import_labels` takes the file back once it is filled in.

    Args:
        batch: What `Campaign.ask` or `Client.ask` returned.
        path: The file to write, readable only by you. Without a preset, its ending chooses CSV, XLSX or JSON Lines,
            each with an `id`, the columns that labelers may see, and an empty `label`.
        preset: Write a tool's input instead: "ground-truth", "mturk", "prodigy", "labelbox" or "label-studio".

    Example:
        >>> import csv, pathlib, tempfile
        >>> import fairloop
        >>> table = {"age": list(range(20, 60)), "sex": ["F", "M"] * 20, "hired": [None] * 40}
        >>> campaign = fairloop.Campaign(
        ...     table, label="hired", classes=["no", "yes"], positive="yes", sensitive="sex", budget=10, batch_size=5
        ... )
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder) / "acme-1.csv"
        ...     write_batch(campaign.ask("acme"), path)
        ...     header, *rows = csv.reader(path.read_text().splitlines())
        >>> header, len(rows)
        (['id', 'age', 'label'], 5)
    """
    write_private(Path(path), batch_writer(path, preset)(batch))


def _sheet(batch: Batch) -> pa.Table:
    columns = {"id": pa.array(batch.ids, pa.string())}
    for name in batch.items[0]["data"] if batch.items else ():
        cells = as_column([item["data"][name] for item in batch.items])
        columns[f"{name} (data)" if fold(name) in _RESERVED else name] = cells
    return pa.table(columns | {"label": pa.nulls(len(batch.ids), pa.string())})


def _csv(batch: Batch) -> bytes:
    content = csv_bytes(_sheet(batch))
    return content if content.isascii() else codecs.BOM_UTF8 + content  # without it, Excel garbles accents


def _text(item: Item) -> str:
    return "\n".join(f"{name}: {'' if value is None else value}" for name, value in item["data"].items())


def _prodigy(batch: Batch) -> bytes:
    options = [{"id": choice, "text": str(choice)} for choice in batch.choices]
    return jsonl_bytes([{"text": _text(item), "item_id": item["id"], "options": options} for item in batch.items])


def _lines(record: Callable[[Item], Any]) -> Callable[[Batch], bytes]:
    return lambda batch: jsonl_bytes([record(item) for item in batch.items])


_PLAIN: dict[str, Callable[[Batch], bytes]] = {
    "csv": _csv,
    "xlsx": lambda batch: xlsx_bytes(_sheet(batch), {"label": [str(choice) for choice in batch.choices]}),
    "jsonl": lambda batch: jsonl_bytes(_sheet(batch).to_pylist()),
}
_TOOLS: dict[str, Callable[[Batch], bytes]] = {
    "ground-truth": _lines(lambda item: {"source": _text(item), "item_id": item["id"]}),
    "mturk": lambda batch: csv_bytes(_sheet(batch).drop_columns("label")),
    "prodigy": _prodigy,
    "labelbox": _lines(lambda item: {"row_data": _text(item), "global_key": item["id"]}),
    "label-studio": lambda batch: orjson.dumps([new_task(item) for item in batch.items]),
}
