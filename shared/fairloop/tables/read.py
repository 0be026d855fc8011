"""One reader for paths, uploads and in-memory tables. Text cells stay as they were written."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairloop.arrays import Json
from fairloop.errors import InputError, listing
from fairloop.tables.columns import from_memory
from fairloop.tables.delimited import read_delimited
from fairloop.tables.headers import repeated_headers
from fairloop.tables.names import repeated_names
from fairloop.tables.records import read_json, record_parts
from fairloop.tables.size import check_shape
from fairloop.tables.source import Source
from fairloop.tables.stata import STATA, read_stata
from fairloop.tables.text import fold, texts

ADULT = Path(__file__).parent.parent / "data" / "adult.csv.gz"

_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password",
    b"%PDF": "a PDF document",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"\x1f\x8b": "gzipped twice",
    b"$FL2": "an SPSS file",
    b"$FL3": "an SPSS file",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS file",
    b"HEADER RECORD*******": "a SAS transport file",
    b"RDX2\n": "an R data file",
    b"RDX3\n": "an R data file",
    b"X\n\0\0\0": "an R data file",
    b"ARROW1\0": "a Feather or Arrow file",
    b"SQLite format 3\0": "an SQLite database",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"MATLAB 5.0": "a MATLAB file",
    b"Obj\x01": "an Avro file",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}
_ARFF = re.compile(rb"(\s*%[^\n]*\n)*\s*@relation\s", re.IGNORECASE)
_READ = "Give CSV, TSV, XLSX, JSON Lines, Parquet or Stata, plain or gzipped."


def read_table(source: Any, *, short_rows: bool = False) -> pa.Table:
    """Read a path, a pandas, Polars or Arrow table, a list of records, a dict of columns or a matrix.

    With `short_rows`, a row of a CSV may lack its last cells. Such rows then come after the others.
    """
    if isinstance(source, str | os.PathLike):
        with _opened(source) as file:
            table = _read_file(file, short_rows)
        return _checked(table)
    return checked_table(from_memory(source))


def checked_table(table: pa.Table) -> pa.Table:
    """`read_table` for an Arrow table whose columns need no converting."""
    if rows := repeated_headers(table):
        raise InputError(f"Row {rows[0] + 1} repeats the header, and is no record. Take such rows out.")
    return _checked(table)


def _checked(table: pa.Table) -> pa.Table:
    check_shape(table.num_rows, table.num_columns)
    names = table.schema.names
    if repeats := repeated_names(tuple(names)):
        table = _without_repeats(table, repeats)
        names = table.schema.names
    if not table.num_rows:
        raise InputError("The table has no rows.")
    if (trimmed := list(map(str.strip, names))) != names:
        return table.rename_columns(trimmed).replace_schema_metadata(table.schema.metadata)
    return table


def _without_repeats(table: pa.Table, repeats: Mapping[int, int]) -> pa.Table:
    """A column may come twice with the same cells."""

    def cells(place: int) -> pa.Table:  # a table, since Arrow compares no chunked column with a plain one
        return pa.table({"": texts(table.column(place)).cast(pa.large_string())})

    names = table.schema.names
    if differing := [fold(names[place]) for place, first in repeats.items() if not cells(first).equals(cells(place))]:
        raise InputError(f"The table has more than one column named {listing(differing)}, which differ. Rename them.")
    return table.select([place for place in range(len(names)) if place not in repeats])


def read_records(path: str | os.PathLike[str]) -> list[Json]:
    """The objects of a JSON file, as they are nested."""
    with _opened(path) as file:
        if not _is_json(file):
            raise InputError("The file is not JSON. Give the export as the labeling tool wrote it.")
        return [record for part in record_parts(file) for record in part]


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Source]:
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError(f"Cannot read {Path(path).name}: it is a folder or a pipe. Give a file.")
        yield Source(Path(path))
    except UnicodeError:
        raise InputError("The file mixes text encodings, or is not text. Save it again as UTF-8.") from None
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"Cannot read {Path(path).name}: {cause}.") from None


def _is_json(file: Source) -> bool:
    return file.is_json_array or file.opening.startswith((b'{"', b"{}", b"//", b"```json"))


def _read_file(file: Source, short_rows: bool) -> pa.Table:
    if file.head.startswith(b"PAR1") and b"\0" in file.head:
        from fairloop.tables.parquet import read_parquet

        return from_memory(read_parquet(file))
    if file.head.startswith(b"PK\x03\x04"):
        from fairloop.tables.workbook import read_workbook

        return read_workbook(file)
    for magic, kind in _NOT_READ.items():
        if file.head.startswith(magic):
            raise InputError(f"The file is {kind}. {_READ}")
    if STATA.match(file.head):
        return read_stata(file)
    if _ARFF.match(file.head):
        raise InputError(f"The file is in Weka's ARFF format. {_READ}")
    return read_json(file) if _is_json(file) else read_delimited(file, short_rows)
