"""One reader for paths, uploads and in-memory tables. Text cells stay as they were written."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairloop.arrays import Json
from fairloop.errors import InputError, listing
from fairloop.tables.columns import from_memory, with_common_type
from fairloop.tables.delimited import read_delimited
from fairloop.tables.records import read_json, record_parts
from fairloop.tables.size import check_shape
from fairloop.tables.source import Source
from fairloop.tables.text import fold

ADULT = Path(__file__).parent.parent / "data" / "adult.csv.gz"

_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password",
    b"%PDF": "a PDF document",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"\x1f\x8b": "gzipped twice",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}


def read_table(source: Any, *, short_rows: bool = False) -> pa.Table:
    """Read a path, a pandas, Polars or Arrow table, a list of records, a dict of columns or a matrix.

    With `short_rows`, a row of a CSV may lack its last cells. Such rows then come after the others.
    """
    if isinstance(source, str | os.PathLike):
        with _opened(source) as file:
            table = _read_file(file, short_rows)
    else:
        table = from_memory(source)
    check_shape(table.num_rows, table.num_columns)
    names = [name.strip() for name in table.column_names]
    repeated = [name for name, count in Counter(map(fold, names)).items() if count > 1]
    if repeated:
        raise InputError(f"The table has more than one column named {listing(repeated)}. Rename them.")
    if not table.num_rows:
        raise InputError("The table has no rows.")
    metadata = {name: value for name, value in (table.schema.metadata or {}).items() if name.startswith(b"fairloop")}
    return pa.table([with_common_type(column) for column in table.columns], names=names, metadata=metadata or None)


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

        return read_parquet(file)
    if file.head.startswith(b"PK\x03\x04"):
        from fairloop.tables.workbook import read_workbook

        return read_workbook(file)
    for magic, kind in _NOT_READ.items():
        if file.head.startswith(magic):
            raise InputError(f"The file is {kind}. Give CSV, TSV, XLSX, JSON Lines or Parquet, plain or gzipped.")
    return read_json(file) if _is_json(file) else read_delimited(file, short_rows)
