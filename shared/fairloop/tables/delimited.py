"""CSV and TSV. CleverCSV finds the separator, and Arrow parses every cell as text."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fairloop import limits
from fairloop.errors import InputError
from fairloop.tables.sheet import CLOSING_LINE, HEAD_ROWS, find_header, tidy
from fairloop.tables.size import check_shape
from fairloop.tables.source import Source, check_line
from fairloop.tables.style import POINT_FILE
from fairloop.tables.write import unguarded

_SEPARATORS = ",;\t|"
_BLOCK = 2**20  # bytes parsed at once; small blocks stay in the processor's cache
_COLUMN_BLOCK, _MAX_BLOCK = 2**14, 2**25  # but each column of a block has a fixed cost
_SNIFFED = 4000  # characters, in whole lines


def read_delimited(source: Source, short_rows: bool = False) -> pa.Table:
    with source.text(errors="replace") as text:
        lines = list(_first_lines(text))
    if "\0" in "".join(lines[:1]) or any(line.count("\0") > 2 and not {*line} & {*_SEPARATORS} for line in lines[:3]):
        raise InputError("The file is not a table. Give CSV, TSV, XLSX, JSON Lines, Parquet or Stata.")
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # a cell too long for the csv module; no header is so long
        pass
    place = find_header(rows)
    header = rows[place]
    check_shape(source.scan.lines - ends[place], len(header))
    if not "".join(lines[ends[place] :]).strip() and source.scan.lines <= len(lines):
        raise InputError("The table has no rows.")
    # A character takes at least one byte, so this never misses a quote below the header.
    quoted = source.scan.quotes_end > sum(map(len, lines[: ends[place]]))
    columns = _parse(source, separator, ends[place], len(header), quoted=quoted, short_rows=short_rows).columns
    _check_closed(source, columns[-1])
    if source.scan.has_apostrophes:
        header, columns = unguarded(pa.array(header)).to_pylist(), [unguarded(column) for column in columns]
    table = tidy(columns, header)
    return table.replace_schema_metadata(POINT_FILE) if separator == "," else table


def _first_lines(text: Any) -> Iterator[str]:
    size = 0
    for line in islice(iter(lambda: text.readline(limits.MAX_LINE_BYTES + 1), ""), HEAD_ROWS):
        check_line(len(line))
        check_shape(1, max(map(line.count, _SEPARATORS)) if not size and '"' not in line else 0)
        yield line
        if (size := size + len(line)) > limits.MAX_LINE_BYTES:
            return


def _separator(lines: list[str]) -> str:
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    if len(present) < 2:
        return "".join(present) or ","
    import clevercsv

    sample = ""
    for count, line in enumerate(lines):
        if count > 4 and len(sample) > _SNIFFED:
            break
        sample += line[:_SNIFFED].rstrip("\r\n") + "\n"
    # Quoting is always a spreadsheet's, so other candidates for it are taken out of the contest.
    sample = re.sub(r"[\0'~\\]", "", sample)
    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else max(present, key=lines[0].count)


def _parse(
    source: Source, separator: str, skipped: int, width: int, *, quoted: bool, short_rows: bool, threads: bool = True
) -> pa.Table:
    ragged: list[Any] = []
    padded: list[str] = []

    def skip_or_refuse(row: Any) -> str:
        if not row.text.strip(f" \t\0\x1a`{separator}"):
            return "skip"
        if short_rows and row.actual_columns < width:
            padded.append(row.text + separator * (width - row.actual_columns))
            return "skip"
        if row.actual_columns < width and row.text.strip() in _closing_lines(source, separator):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(width)]
    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        skip_rows=skipped,
        encoding="utf8" if source.scan.encoding == "utf-8" else source.scan.encoding,
        block_size=min(max(_BLOCK, _COLUMN_BLOCK * width), _MAX_BLOCK) if threads else 2 * limits.MAX_LINE_BYTES,
        use_threads=threads,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char='"' if quoted else False,
        newlines_in_values=quoted,
        invalid_row_handler=None if threads else skip_or_refuse,
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), check_utf8=not source.scan.is_ascii
    )
    try:
        with source.open() as stream:
            table = pyarrow.csv.read_csv(stream, reading, parsing, converting)
        if not padded:
            return table
        reading.skip_rows, reading.encoding = 0, "utf8"
        parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True)
        rest = pyarrow.csv.read_csv(pa.py_buffer("\n".join(padded).encode()), reading, parsing, converting)
        return pa.concat_tables([table, rest])
    except pa.ArrowInvalid as error:
        if threads:  # again with room for long lines, and on one thread, which knows the number of a bad row
            return _parse(source, separator, skipped, width, quoted=quoted, short_rows=short_rows, threads=False)
        if ragged:
            raise InputError(
                f"Row {ragged[0].number} of the file has {ragged[0].actual_columns} cells, but the header has {width}. "
                f"Give every row as many, and put quotes around a cell that holds {separator!r}."
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise InputError("The file has a quote that is never closed, or a line that is too long.") from None


def _closing_lines(source: Source, separator: str) -> list[str]:
    """The lines of totals and notes with which the file ends."""
    lines = (line.strip() for line in reversed(source.scan.tail.decode(source.scan.encoding, "replace").splitlines()))
    titled = ((line, line.split(separator)[0].strip('"')) for line in lines if line.strip(separator))
    return [line for line, _ in takewhile(lambda pair: CLOSING_LINE.fullmatch(pair[1]), titled)]


def _check_closed(source: Source, last_column: Any) -> None:
    """Arrow ends an open quote at the end of the file, which would make one cell of all later rows."""
    last = last_column[-1].as_py() if len(last_column) else ""
    if "\n" in last.strip() and not source.scan.tail.rstrip(b"\0 \r\n").endswith(b'"'):
        raise InputError(f"Row {len(last_column)} has a quote that is never closed. Close it, or take it out.")
