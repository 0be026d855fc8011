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
        chunks = [as_text(chunk) for column in columns[start : start + step] for chunk in column.chunks]
        sizes, text = _written(pa.concat_arrays(chunks).fill_null(""))
        lengths.update(sizes.astype("<i4").data)
        characters.update(text.data)
    return json_digest([table.column_names, lengths.hexdigest(), characters.hexdigest()])


def _written(cells: pa.Array) -> tuple[Array, Array]:
    """The cells' lengths and bytes, with whole numbers written one way: pandas writes 2 as 2.0, and 0 also as -0.0."""
    _, offsets, content = cells.buffers()
    ends = np.frombuffer(offsets, np.int64)[: len(cells) + 1]
    text, sizes = np.frombuffer(content or b"", np.uint8)[: ends[-1]], np.diff(ends)
    if len(rows := pc.indices_nonzero(pc.ends_with(cells, ".0")).to_numpy()):
        stems, stops = pc.utf8_slice_codeunits(cells.take(rows), 0, -2), ends[1:]
        whole = rows[np.asarray(pc.ascii_is_decimal(pc.ascii_ltrim(stems, "-")))]
        signed = rows[np.asarray(pc.equal(stems, "-0"))]
        text = np.delete(text, np.concatenate([stops[whole] - 1, stops[whole] - 2, stops[signed] - 4]))
        sizes[whole] -= 2
        sizes[signed] -= 1
    return sizes, text
