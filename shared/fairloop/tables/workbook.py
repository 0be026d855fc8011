"""XLSX workbooks, read by Calamine."""

import re
import zipfile
import zlib
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fairloop import limits
from fairloop.errors import InputError
from fairloop.tables.columns import as_column
from fairloop.tables.sheet import HEAD_ROWS, find_header, tidy
from fairloop.tables.size import check_size
from fairloop.tables.source import Source, check_document

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")


def read_workbook(source: Source) -> pa.Table:
    """The largest visible sheet."""
    content = source.seekable()
    try:
        with zipfile.ZipFile(content) as archive:
            if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
                raise InputError("The file is a ZIP archive that is no workbook. Unpack it, and give the table in it.")
            _check_extent(archive)
        with source.path.open("rb") if content is source.path else content as file:
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise InputError("The workbook is damaged or locked. Save it again as XLSX or CSV.") from None
    sheets = {name: rows for name, rows in sheets.items() if any(str(cell).strip() for row in rows for cell in row)}
    if not sheets:
        raise InputError("The workbook is empty.")
    starts = {name: find_header(rows[:HEAD_ROWS]) for name, rows in sheets.items()}
    largest = max(sheets, key=lambda name: len(sheets[name]) * len(sheets[name][0]))
    header, *rows = sheets[largest][starts[largest] :]
    for name, other in sheets.items():
        if name != largest and other[starts[name]] == header and len(other) > starts[name] + 1:
            raise InputError(
                f"The sheets {largest!r} and {name!r} have the same columns. Put all rows on one sheet, or hide one."
            )
    if not rows:
        raise InputError("The table has no rows.")
    return tidy([_column(cells) for cells in zip(*rows, strict=True)], [_whole(name) for name in header])


def _check_extent(archive: zipfile.ZipFile) -> None:
    """Calamine holds the whole rectangle that a sheet's cells span, however few they are."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("The file is a ZIP archive, but not an XLSX workbook. Unpack it, or save it as XLSX or CSV.")
    check_document(sum(member.file_size for member in archive.infolist()))
    cells = 0
    for member in archive.infolist():
        rows = columns = 0
        with archive.open(member) as part:
            overlap = b""
            while block := part.read(2**22):
                if found := _FILLED_CELL.findall(overlap + block):
                    letters, numbers = map(set, zip(*found, strict=True))
                    rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
                overlap = block[-256:]
        check_size(cells := cells + rows * columns, limits.MAX_SHEET_CELLS, "cells in a workbook", "Save it as CSV.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _whole(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def _column(cells: tuple[Any, ...]) -> Any:
    kinds = {type(cell) for cell in cells if cell != ""}
    if kinds in ({float}, {bool}):
        return as_column([None if cell == "" else _whole(cell) for cell in cells])
    return pa.array([cell if isinstance(cell, str) else str(_whole(cell)) for cell in cells], pa.string())
