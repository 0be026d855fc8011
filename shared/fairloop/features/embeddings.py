"""A column whose cells are vectors: the user's own embeddings, or those that a sentence encoder made."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairloop.arrays import Array
from fairloop.errors import InputError
from fairloop.features.columns import Encoding
from fairloop.tables.text import is_text, plain, sample, texts

_MIN_DIMENSIONS = 4
_SAMPLE_ROWS = 5000
_LENGTH = 4.0  # of a typical vector once it is scaled, which sets how far a fit with C = 1 trusts it
_MAX_VALUE = 1e6
_WRITTEN = re.compile(r"\[\s*-?\d+\.\d*(e[+-]?\d+)?[,\s][-+\d.e,\s]+\]", re.IGNORECASE)  # as pandas writes a list


class EmbeddingFeature(msgspec.Struct, frozen=True, tag_field="kind", tag="embedding"):
    """Vectors of one length, centred and all scaled alike, which keeps their angles. A missing one is the mean."""

    name: str
    mean: list[float]
    scale: float

    entries = 0

    @classmethod
    def fit(cls, name: str, column: Any) -> "EmbeddingFeature":
        width = len(_lists(column.drop_null()[:_SAMPLE_ROWS], name).drop_null()[0])
        runs = range(0, len(column), max(_SAMPLE_ROWS // 10, len(column) // 10))
        return cls.of(
            name, np.vstack([_vectors(column, name, width, slice(at, at + _SAMPLE_ROWS // 10)) for at in runs])
        )

    @classmethod
    def of(cls, name: str, vectors: Array) -> "EmbeddingFeature":
        known = vectors[np.isfinite(vectors).all(axis=1)].astype(np.float64)
        known = known if len(known) else np.zeros((1, vectors.shape[1]))
        return cls(name, known.mean(axis=0).tolist(), float(np.sqrt(known.var(axis=0).sum()) or 1) / _LENGTH)

    @property
    def width(self) -> int:
        return len(self.mean)

    def scaled(self, vectors: Array) -> Array:
        scaled = (vectors - np.array(self.mean, dtype=np.float32)) / np.float32(self.scale)
        return np.asarray(np.nan_to_num(scaled, copy=False).clip(-_MAX_VALUE, _MAX_VALUE))

    def _block(self, column: Any, rows: slice) -> Array:
        return self.scaled(_vectors(column, self.name, self.width, rows))

    @classmethod
    def encode(cls, features: Sequence[Self], job: Encoding) -> None:
        for feature in features:
            job.draft.put_block(job.places[feature.name][0], partial(feature._block, job.cells[feature.name]))


def is_embedding(column: Any) -> bool:
    """Whether the cells are lists of fractions that are all as long, or such lists written out as text."""
    if is_text(column):
        cells = sample(column)[:5]
        if not cells or not all(map(_WRITTEN.fullmatch, cells)):
            return False
        column = pa.array(cells)
    elif not (pa.types.is_nested(column.type) and pa.types.is_floating(getattr(column.type, "value_type", pa.null()))):
        return False
    try:
        lengths = pc.unique(pc.list_value_length(_lists(column[:_SAMPLE_ROWS], ""))).drop_null().to_pylist()
    except InputError:
        return False
    return len(lengths) == 1 and lengths[0] >= _MIN_DIMENSIONS


def _lists(column: Any, name: str) -> Any:
    try:
        if is_text(column := plain(column)):
            cells = pc.utf8_trim_whitespace(pc.replace_substring(pc.utf8_trim(texts(column), "[]"), ",", " "))
            column = pc.utf8_split_whitespace(pc.if_else(pc.equal(cells, ""), None, cells))
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.large_list(pa.float32()))
        return column.cast(pa.large_list(pa.float32()), safe=False)
    except pa.ArrowException:
        raise InputError(f"Column {name!r} must hold embeddings: lists of numbers, such as [0.1, -0.3].") from None


def _vectors(column: Any, name: str, width: int, rows: slice) -> Array:
    """Some rows' vectors, with NaN for those that are missing."""
    lists = _lists(column[rows], name)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
        raise InputError(
            f"Column {name!r} must hold {width} numbers in each row, but row {rows.start + odd[0] + 1} has "
            f"{lengths[odd[0]]}. Make all embeddings with one model."
        )
    vectors = np.full((len(lists), width), np.nan, dtype=np.float32)
    vectors[lengths > 0] = np.asarray(pc.list_flatten(lists)).reshape(-1, width)
    return vectors
