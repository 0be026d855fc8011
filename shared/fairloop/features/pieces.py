"""Sentence embeddings that are kept, in pieces, so that each is computed once and by whichever process is free."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import orjson
import pyarrow as pa

from fairloop.arrays import Array
from fairloop.features.sentences import SentenceModel

PIECE_ROWS = 256  # about a second of work; trainers that share a table may each do its last pieces


class PieceStore(Protocol):
    """Pieces by key. A `dict` is one."""

    def __iter__(self) -> Iterator[str]: ...

    def get(self, key: str, /) -> pa.Table | None: ...

    def __setitem__(self, key: str, piece: pa.Table, /) -> None: ...


def piece_key(model: SentenceModel, texts: Sequence[str]) -> str:
    """It follows from the content, so a piece never changes and two processes that make it agree."""
    return hashlib.blake2b(orjson.dumps([model.digest, texts]), digest_size=16).hexdigest()


def embedded(model: SentenceModel, texts: Sequence[str], kept: PieceStore | None) -> Array:
    """The texts' vectors. A piece that is not in `kept` is computed, and put there."""
    if kept is None:
        return model.embed(texts)
    parts = []
    for start in range(0, len(texts), PIECE_ROWS):
        own = texts[start : start + PIECE_ROWS]
        if (piece := kept.get(key := piece_key(model, own))) is None:
            kept[key] = piece = pa.table({"values": model.embed(own).ravel()})
        parts.append(piece["values"].to_numpy().reshape(len(own), -1))
    return np.concatenate(parts)
