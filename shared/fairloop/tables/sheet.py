"""The table within a sheet of cells: less the title above it, its empty rows and its totals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.errors import InputError
from fairloop.tables.headers import check_header, repeated_headers
from fairloop.tables.text import UNNAMED, is_text, rows_with, texts

HEAD_ROWS = 50  # the header is among these
_TOTALS = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_SUBTOTALS = ["Subtotal", "subtotal", "SUBTOTAL", "Sub-total"]
# What exports write under a table, alone on a line.
CLOSING_LINE = re.compile(
    r"(grand |sub-?)?(totals?|sum|summe|gesamt)\b.*(:.*|\d)|(sources?|notes?):.*|\(?\d+ (rows?|records?)\b[\w ]*\)?\.?",
    re.IGNORECASE,
)


def find_header(rows: Sequence[Sequence[Any]]) -> int:
    """The place of the first row that fills most of the table's width."""
    if rows and 0 < len(rows[0]) == max(map(len, rows)) and all(str(cell).strip() for cell in rows[0]):
        return 0
    filled = [[place for place, cell in enumerate(row) if str(cell).strip()] for row in rows]
    widest = max(filled, key=len, default=[])
    for place, (row, cells) in enumerate(zip(rows, filled, strict=True)):
        if not cells:
            continue
        first = str(row[cells[0]]).strip()
        is_note = first.startswith(("sep=", "# ")) or first.endswith(":")
        unnamed_index = cells[0] == widest[0] + 1
        if len(cells) == len(widest) or (2 * (len(cells) + unnamed_index) > len(widest) and not is_note):
            return place
    raise InputError("The file is empty.")


def tidy(columns: Sequence[Any], header: Sequence[Any]) -> pa.Table:
    """The cells under the header as a table."""
    named = [
        (str(name).strip() or f"{UNNAMED} {place}", column)
        for place, (name, column) in enumerate(zip(header, columns, strict=True), start=1)
        if str(name).strip() or pc.any(pc.not_equal(texts(column), "")).as_py()
    ]
    table = pa.table([column for _, column in named], names=[name for name, _ in named])
    table = _without_empty_rows(table)
    while _ends_in_totals(table):
        table = table.slice(0, table.num_rows - 1)
    if others := repeated_headers(table) + _subtotals(table):
        table = table.filter(~np.isin(np.arange(table.num_rows), others))
    if table.num_rows:
        check_header(table)
    return table


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(table.num_rows, dtype=bool)
    for column in table.itercolumns():
        if is_text(column) and not column.null_count and pc.all(pc.ascii_is_alnum(column)).as_py():
            return table  # as with most ids, and quicker to see
        blank = pc.is_in(texts(column), pa.array(["", "-"])) if is_text(column) else column.is_null()
        empty &= blank.to_numpy(zero_copy_only=False)
        if not empty.any():
            return table
    kept = np.flatnonzero(~empty)
    return table.slice(0, len(kept)) if not len(kept) or kept[-1] == len(kept) - 1 else table.filter(~empty)


def _ends_in_totals(table: pa.Table) -> bool:
    if table.num_rows < 3 or not is_text(table.column(0)):
        return False
    title = table.column(0)[-1].as_py() or ""
    if CLOSING_LINE.fullmatch(title.strip()) and table.num_columns > 2 and not _other_cells(table, -1):
        return True
    if not _TOTALS.fullmatch(title.strip()) or pc.index(table.column(0), title).as_py() < table.num_rows - 1:
        return False
    return not any(map(str.isalpha, _other_cells(table, -1)))


def _subtotals(table: pa.Table) -> list[int]:
    if not table.num_columns or not is_text(first := table.column(0)):
        return []
    return [row for row in rows_with(first, _SUBTOTALS) if not any(map(str.isalpha, _other_cells(table, row)))]


def _other_cells(table: pa.Table, row: int) -> str:
    return "".join(str(column[row].as_py() or "").strip() for column in table.columns[1:])
