"""A batch as a file: a sheet to fill in, or the input of a labeling tool."""

import codecs
import html
import os
import re
import zlib
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from fairloop.batch import Batch, Item
from fairloop.errors import InputError, unknown
from fairloop.files import write_private
from fairloop.tables.columns import as_column
from fairloop.tables.names import unused_name
from fairloop.tables.text import fold
from fairloop.tables.write import CELL_LENGTH, csv_bytes, format_of, jsonl_bytes, xlsx_bytes
from fairloop.vendors.files import PRESETS
from fairloop.vendors.label_studio.project import new_task

_RESERVED = ("id", "item_id", "label")
_INSTRUCTIONS = "instructions"
_LINE_LENGTH = 100
_NOT_FOR_MTURK = re.compile(r"^[=+@-]|[\U00010000-\U0010ffff]")  # also what would be taken for a formula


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
            each with an `id`, the columns that labelers may see, and an empty `label`. Any instructions go with it.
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


def _sheet(batch: Batch, cut: Callable[[Any], list[Any]] = lambda value: [value]) -> pa.Table:
    """`cut` gives a value's cells: its own, and any in further columns."""
    columns = {"id": pa.array(batch.ids, pa.string())}
    reserved = (*_RESERVED, _INSTRUCTIONS) if batch.instructions else _RESERVED
    for name in batch.items[0]["data"] if batch.items else ():
        header = f"{name} (data)" if fold(name) in reserved else name
        for part, cells in enumerate(zip_longest(*(cut(item["data"][name]) for item in batch.items)), start=1):
            columns[f"{header} (part {part})" if part > 1 else header] = as_column(cells)
    return pa.table(columns | {"label": pa.nulls(len(batch.ids), pa.string())})


def _fitting_cells(value: Any) -> list[Any]:
    """Text that a spreadsheet would cut short goes on in further cells. Excel counts an emoji as two characters."""
    if not isinstance(value, str) or len(value.encode("utf-16-le")) // 2 < CELL_LENGTH:
        return [value]
    return [value[start : start + CELL_LENGTH // 2 - 1] for start in range(0, len(value), CELL_LENGTH // 2 - 1)]


def _with_instructions(sheet: pa.Table, instructions: str, rows: int) -> pa.Table:
    """In a last column, on the first rows."""
    cells = [instructions if row < rows else None for row in range(sheet.num_rows)]
    return sheet.append_column(_INSTRUCTIONS, pa.array(cells, pa.string())) if instructions else sheet


def _csv(batch: Batch) -> bytes:
    content = csv_bytes(_with_instructions(_sheet(batch, _fitting_cells), batch.instructions, 1))
    return content if content.isascii() else codecs.BOM_UTF8 + content  # without it, Excel garbles accents


def _xlsx(batch: Batch) -> bytes:
    return xlsx_bytes(_sheet(batch, _fitting_cells), {"label": list(map(str, batch.choices))}, batch.instructions)


def _html(value: Any) -> Any:
    """MTurk pastes each cell into its page as it is, and takes no line breaks or emoji in the file."""
    if not isinstance(value, str):
        return value
    escaped = _NOT_FOR_MTURK.sub(lambda found: f"&#{ord(found[0])};", html.escape(value))
    return "<br>".join(escaped.splitlines())


def _mturk(batch: Batch) -> bytes:
    sheet = _sheet(batch, lambda value: [_html(value)]).drop_columns("label")
    return csv_bytes(_with_instructions(sheet, _html(batch.instructions), sheet.num_rows))


def _instructed(batch: Batch) -> list[Item]:
    """The items, for a tool that shows nothing beside a row."""
    if not batch.instructions:
        return batch.items
    name = unused_name(_INSTRUCTIONS, batch.items[0]["data"] if batch.items else (), "labeling")
    return [{"id": item["id"], "data": {name: batch.instructions} | item["data"]} for item in batch.items]


def _text(item: Item) -> str:
    """A line for each value, or a paragraph if any is long."""
    lines = [f"{name}: {'' if value is None else value}" for name, value in item["data"].items()]
    return ("\n\n" if any("\n" in line or len(line) > _LINE_LENGTH for line in lines) else "\n").join(lines)


def _prodigy(batch: Batch) -> bytes:
    options = [{"id": choice, "text": str(choice)} for choice in batch.choices]
    beside = {"meta": {_INSTRUCTIONS: batch.instructions}} if batch.instructions else {}
    return jsonl_bytes([_prodigy_task(item) | {"options": options, **beside} for item in batch.items])


def _prodigy_task(item: Item) -> dict[str, object]:
    """Prodigy drops a task whose hash it has seen. Recipes that hash anew do so by `text` and `input`."""
    text = _text(item)
    hashed = zlib.crc32(orjson.dumps([item["id"], text])) - 2**31  # its own are signed 32-bit numbers
    return {"text": text, "item_id": item["id"], "input": item["id"], "_input_hash": hashed, "_task_hash": hashed}


def _labelbox(batch: Batch) -> bytes:
    beside = {"attachments": [{"type": "RAW_TEXT", "value": batch.instructions}]} if batch.instructions else {}
    return jsonl_bytes([{"row_data": _text(item), "global_key": item["id"], **beside} for item in batch.items])


def _ground_truth(batch: Batch) -> bytes:
    return jsonl_bytes([{"source": _text(item), "item_id": item["id"]} for item in _instructed(batch)])


_PLAIN: dict[str, Callable[[Batch], bytes]] = {
    "csv": _csv,
    "xlsx": _xlsx,
    "jsonl": lambda batch: jsonl_bytes(
        _with_instructions(_sheet(batch), batch.instructions, len(batch.ids)).to_pylist()
    ),
}
_TOOLS: dict[str, Callable[[Batch], bytes]] = {
    "ground-truth": _ground_truth,
    "mturk": _mturk,
    "prodigy": _prodigy,
    "labelbox": _labelbox,
    "label-studio": lambda batch: orjson.dumps(list(map(new_task, _instructed(batch)))),
}
