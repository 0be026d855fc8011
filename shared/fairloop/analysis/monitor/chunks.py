"""The stored form of the rows that a monitor keeps. Most are never read again, so numbers are not written as text."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.tables.text import texts

NUMBER_BYTES = 8
Cells: TypeAlias = Array | pa.ChunkedArray  # numbers, or text
_DOUBLE, _WHOLE = pa.float64().id, pa.int64().id


class _Numbers(msgspec.Struct):
    dtype: Literal["<f8", "<i8"]
    data: bytes


def kept_cells(column: pa.ChunkedArray) -> Cells:
    if (kind := column.type.id) == _DOUBLE or (kind == _WHOLE and not column.null_count):
        return column.to_numpy()
    return texts(column)


def as_texts(cells: Cells) -> pa.ChunkedArray:
    return texts(pa.chunked_array([cells])) if isinstance(cells, np.ndarray) else cells


def pack_chunk(columns: Mapping[str, Cells], rows: Array) -> bytes:
    """These rows of the columns.

    >>> chunk_columns(pack_chunk({"age": np.array([30.0, 41.5, np.nan])}, np.arange(3)))
    {'age': ['30', '41.5', '']}
    """
    places = pa.array(rows)
    return msgspec.msgpack.encode(
        {
            name: {"dtype": cells.dtype.str, "data": cells.take(rows).data}
            if isinstance(cells, np.ndarray)
            else cells.take(places).to_pylist()
            for name, cells in columns.items()
        }
    )


def chunk_columns(chunk: bytes, only: str | None = None) -> dict[str, list[str]]:
    """Every column as text, or `only` one."""
    decode = msgspec.json.decode if chunk.startswith(b"{") else msgspec.msgpack.decode  # format 1 kept JSON
    return {
        name: cells if isinstance(cells, list) else as_texts(np.frombuffer(cells.data, cells.dtype)).to_pylist()
        for name, cells in decode(chunk, type=dict[str, list[str] | _Numbers]).items()
        if only in (name, None)
    }


def chunk_ids(chunk: bytes, id_column: str) -> list[str]:
    return chunk_columns(chunk, id_column)[id_column]
