"""Calls that read, store and delete tables."""

import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TypedDict

import pyarrow as pa

from fairloop.analysis.inspect import InspectionResult, inspect
from fairloop.errors import InputError, NotFoundError, field_errors
from fairloop.store import deleting
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tables.read import read_table


class NewTable(TypedDict):
    id: str
    rows: int
    columns: list[str]


class StoredTable(TypedDict):
    id: str
    bytes: int


def named_table(context: Context, table_id: str, field: str) -> pa.Table:
    """The stored table that a field of the request names."""
    with field_errors(field):
        try:
            return context.store.tables.get(table_id)
        except NotFoundError as error:
            raise InputError(str(error)) from None


def read_upload(context: Context, file_id: str) -> pa.Table:
    with context.store.transit.taken_as_file(file_id) as path:
        return read_table(path)


@contextmanager
def storing_upload(context: Context, file_id: str) -> Iterator[tuple[str, pa.Table]]:
    """An upload's table and its new id. It is stored while the block works on it, and kept if the block succeeds."""
    tables, table_id = context.store.tables, uuid.uuid4().hex
    try:
        with ThreadPoolExecutor(2) as threads, ExitStack() as upload:
            table = read_table(upload.enter_context(context.store.transit.taken_as_file(file_id)))
            stored, removed = threads.submit(tables.put, table, table_id), threads.submit(upload.pop_all().close)
            yield table_id, table
            stored.result()
            removed.result()
    except Exception:
        with suppress(OSError):
            tables.delete(table_id)
        raise


@call
def store_table(context: Context, file_id: str) -> NewTable:
    """Read an upload, and keep the table in its place."""
    with storing_upload(context, file_id) as (table_id, table):
        return {"id": table_id, "rows": table.num_rows, "columns": table.column_names}


@call
def list_tables(context: Context) -> list[StoredTable]:
    return [{"id": table_id, "bytes": size} for table_id, size in sorted(context.store.tables.sizes().items())]


@call
def delete_table(context: Context, table_id: str) -> None:
    deleting.delete_table(context.store, table_id)


@call
def inspect_upload(context: Context, table_id: str, settings: Mapping[str, object]) -> InspectionResult:
    return inspect(named_table(context, table_id, "table"), **settings)
