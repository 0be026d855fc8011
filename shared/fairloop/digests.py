"""SHA-256 digests, which name a model, a table or a file by its content."""

import hashlib

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.formats import json_bytes
from fairloop.tables.text import as_text

_BLOCK_CELLS = 2**18


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def json_digest(value: object) -> str:
    """The same however the value's JSON is spaced or its keys are ordered.

    >>> json_digest({"a": 1, "b": (2.5,)}) == json_digest({"b": [2.5], "a": 1})
    True
    """
    return digest_of(orjson.dumps(orjson.loads(json_bytes(value)), option=orjson.OPT_SORT_KEYS))


def table_digest(table: pa.Table) -> str:
    """Of the columns' names, and their cells as text. It does not depend on how the table is stored or split up.

    >>> table_digest(pa.table({"age": [30, -0.0, None]})) == table_digest(pa.table({"age": ["30.0", "-0.0", ""]}))
    True
    """
    lengths, characters = hashlib.sha256(), hashlib.sha256()
    columns = table.columns
    step = max(1, _BLOCK_CELLS // max(table.num_rows, 1))  # short columns are read together, end to end
    for start in range(0, table.num_columns if table.num_rows else 0, step):
        block = columns[start : start + step]
        if (
            any(column.type != pa.string() for column in block)
            or sum(column.get_total_buffer_size() for column in block) >= 2**31
        ):
            block = [pa.chunked_array(list(map(as_text, column.chunks)), pa.large_string()) for column in block]
        sizes, text = _written(pa.concat_arrays([chunk for column in block for chunk in column.chunks]))
        lengths.update(sizes.astype("<i4", copy=False).data)
        characters.update(text.data)
    return json_digest([table.column_names, lengths.hexdigest(), characters.hexdigest()])


def _written(cells: pa.Array) -> tuple[Array, Array]:
    """The cells' lengths and bytes, with whole numbers written one way: pandas writes 2 as 2.0, and 0 also as -0.0."""
    _, offsets, content = (cells := cells.fill_null("") if cells.null_count else cells).buffers()
    ends = np.frombuffer(offsets, np.int32 if cells.type == pa.string() else np.int64)[: len(cells) + 1]
    text, sizes, stops = np.frombuffer(content or b"", np.uint8)[: ends[-1]], np.diff(ends), ends[1:]
    if len(text) < len(".0"):
        return sizes, text
    pairs = np.ndarray(len(text) - 1, "<u2", text, strides=(1,))  # of neighbouring bytes
    rows = np.flatnonzero(pairs[(stops - 2).clip(0)] == int.from_bytes(b".0", "little"))
    if not len(rows := rows[sizes[rows] > len(".0")]):
        return sizes, text
    stems = pc.utf8_slice_codeunits(cells.take(rows), 0, -2)
    whole = rows[np.asarray(pc.ascii_is_decimal(pc.ascii_ltrim(stems, "-")))]
    signed = rows[np.asarray(pc.equal(stems, "-0"))]
    sizes[whole] -= 2
    sizes[signed] -= 1
    cuts = [[0, len(text)], stops[whole] - 2, stops[whole], stops[signed] - 4, stops[signed] - 3]
    return sizes, _every_other_piece(text, np.sort(np.concatenate(cuts, dtype=np.int64)))


def _every_other_piece(text: Array, cuts: Array) -> Array:
    """The bytes from the first cut to the second, from the third to the fourth, and so on."""
    pieces = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, [None, pa.py_buffer(cuts), pa.py_buffer(text)])
    kept = pieces.take(np.arange(0, len(pieces), 2))
    return np.frombuffer(kept.buffers()[2], np.uint8)[: kept.total_values_length]
