"""Tables as files in which text stays text, and reads back unchanged."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairloop.errors import InputError
from fairloop.tables.text import as_text, is_text, plain

MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}
FORMATS = tuple(MEDIA_TYPES)
_FORMULA = r"^'*[\s\x00=+@-]"
_SIGNED_NUMBER = r"^'*[+-]\d+(\.\d+)?$"
_SHEET_ROWS, _SHEET_COLUMNS, CELL_LENGTH = 2**20 - 1, 2**14, 2**15 - 1  # what Excel holds
_ROW_LINES = 26  # in a row of the greatest height
_PIECE_CELLS = 100_000
_PLAIN_WIDTH, _PROSE_WIDTH = 50, 100  # characters


def _runs(column: Any) -> Any:
    return pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _SIGNED_NUMBER))


def _guarded(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if pa.types.is_nested((column := plain(column)).type):
        column = as_text(column)
    return pc.if_else(_runs(column), pc.utf8_replace_slice(column, 0, 0, "'"), column) if is_text(column) else column


def unguarded(column: Any) -> Any:
    """Take that apostrophe off again."""
    marked = pc.starts_with(column, "'")
    if not pc.any(marked).as_py():
        return column
    return pc.if_else(pc.and_(marked, _runs(column)), pc.utf8_slice_codeunits(column, 1), column)


def csv_bytes(table: pa.Table, *, header: bool = True) -> bytes:
    names = _guarded(pa.array(table.column_names)).to_pylist()
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.table([_guarded(column) for column in table.columns], names=names),
        sink,
        pyarrow.csv.WriteOptions(include_header=header),
    )
    return bytes(sink.getvalue())


def jsonl_bytes(records: Sequence[Any]) -> bytes:
    return b"".join(orjson.dumps(record, default=str, option=orjson.OPT_APPEND_NEWLINE) for record in records)


def xlsx_bytes(table: pa.Table, choices: Mapping[str, Sequence[str]] | None = None, instructions: str = "") -> bytes:
    """`choices` gives columns a drop-down. `instructions` get a sheet of their own, after the rows."""
    import xlsxwriter

    if table.num_rows > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
        raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. Write CSV instead.")
    book = xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True, "nan_inf_to_errors": True})
    sheet, text, bold = book.add_worksheet("rows"), book.add_format({"num_format": "@"}), book.add_format({"bold": 1})
    # Not the text format, in which Excel shows a long cell as ####. A string cell is never run as a formula.
    wrapped = book.add_format({"text_wrap": True, "valign": "top"})
    sheet.freeze_panes(1, 1)
    for place, (name, column) in enumerate(zip(table.column_names, map(plain, table.columns), strict=True)):
        is_number = (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and _fits_cell(column)
        cells = (column if is_number else as_text(column)).to_pylist()
        longest = max(len(str(cell).encode("utf-16-le")) // 2 for cell in [name, *cells])  # as Excel counts
        if longest > CELL_LENGTH:
            raise InputError(f"Column {name!r} has text longer than a sheet's cell holds. Write CSV instead.")
        is_prose = not is_number and (longest > _PLAIN_WIDTH or any("\n" in str(cell) for cell in cells))
        width = min(max(longest + 2, 12), _PROSE_WIDTH if is_prose else _PLAIN_WIDTH)
        sheet.set_column(place, place, width, None if is_number else wrapped if is_prose else text)
        sheet.write_string(0, place, name, bold)
        write = sheet.write_number if is_number else sheet.write_string
        for row, cell in enumerate(cells, start=1):
            if cell is not None:
                write(row, place, cell)
                if is_prose and _lines(cell) > _ROW_LINES:
                    sheet.write_comment(
                        row, place, "This text is longer than a row can show. Read it in the formula bar."
                    )
    if instructions:
        notes = book.add_worksheet("instructions")
        notes.set_column(0, 0, _PROSE_WIDTH, wrapped)
        notes.merge_range(0, 0, _lines(instructions), 0, "", wrapped)  # one cell, so it never outgrows the rows' sheet
        notes.write_string(0, 0, instructions, wrapped)
    for place, (name, allowed) in enumerate((choices or {}).items()):
        # A list typed into the rule could hold no comma, and only 255 characters.
        lists = book.add_worksheet(f"choices{place}")
        lists.hide()
        for row, choice in enumerate(allowed):
            lists.write_string(row, 0, choice, text)
        rule = {"validate": "list", "source": f"={lists.name}!$A$1:$A${len(allowed)}"}
        sheet.data_validation(1, column := table.column_names.index(name), table.num_rows, column, rule)
    book.close()
    return content.getvalue()


def _lines(text: str) -> int:
    """About how many a wrapped cell takes."""
    return sum(len(line) // _PROSE_WIDTH + 1 for line in text.splitlines())


def _fits_cell(numbers: Any) -> bool:
    """A spreadsheet keeps 15 digits of a number."""
    extremes = pc.min_max(numbers).as_py().values()
    return pa.types.is_floating(numbers.type) or all(abs(value or 0) < 10**15 for value in extremes)


def format_of(path: Path, formats: Sequence[str] = FORMATS) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in formats:
        raise InputError(f"Cannot tell how to write {path.name}. End its name in .{', .'.join(formats)}.")
    return kind


def table_pieces(table: pa.Table, kind: str) -> Iterator[bytes]:
    """A file's bytes. Text comes some rows at a time, so that it takes little memory."""
    if kind == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(table, content := io.BytesIO())
        yield content.getvalue()
    elif kind == "xlsx":
        yield xlsx_bytes(table)
    else:
        step = max(1, _PIECE_CELLS // max(1, table.num_columns))
        for start in range(0, max(1, table.num_rows), step):
            part = table.slice(start, step)
            yield jsonl_bytes(part.to_pylist()) if kind == "jsonl" else csv_bytes(part, header=not start)


def table_bytes(table: pa.Table, kind: str) -> bytes:
    return b"".join(table_pieces(table, kind))
