"""SHA-256 digests, which name a model, a table or a file by its content."""

import hashlib

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.formats import json_bytes
from fairloop.tables.text import as_text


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

    >>> table_digest(pa.table({"age": [30, None]})) == table_digest(pa.table({"age": ["30.0", ""]}))
    True
    """
    return json_digest([[name, *_column_hashes(table[name])] for name in table.column_names])


def _column_hashes(column: pa.ChunkedArray) -> list[str]:
    lengths, characters = hashlib.sha256(), hashlib.sha256()
    for chunk in filter(len, column.chunks):
        cells = as_text(chunk).fill_null("")
        if (is_whole := pc.ends_with(cells, ".0")).true_count:  # pandas writes the number 2 as 2.0
            digits = pc.replace_substring_regex(cells.filter(is_whole), r"^(?:-(0)|(-?\d+))\.0$", r"\1\2")
            cells = pc.replace_with_mask(cells, is_whole, digits)
        _, offsets, content = cells.buffers()
        ends = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1]
        lengths.update(np.diff(ends).astype("<i8").tobytes())
        characters.update(memoryview(content or b"")[ends[0] : ends[-1]])
    return [lengths.hexdigest(), characters.hexdigest()]
