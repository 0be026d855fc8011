"""Words, pairs of words, and runs of characters within words, counted for many texts at once and in any script."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from fairloop.arrays import Array, Matrix
from fairloop.tables.text import distinct

RUN_LENGTHS = (3, 4, 5)  # characters, counting a space on either side of the word
_GAP, _LETTER, _ALONE = range(3)
# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI ")


@cache
def _kind(code_point: int) -> int:
    character = chr(code_point)
    category = unicodedata.category(character)
    if category[0] in "ZC":
        return _GAP
    return _LETTER if category[0] in "LMN" and not unicodedata.name(character, "").startswith(_UNSPACED) else _ALONE


def is_unspaced(character: str) -> bool:
    return character.isalpha() and _kind(ord(character)) == _ALONE


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32)


@dataclass(frozen=True)
class Terms:
    """Where terms occur: `names[codes[i]]` is in holder `holders[i]`, of `count` holders. The holders ascend."""

    names: Any  # distinct, as Arrow text
    codes: Array
    holders: Array
    count: int

    @classmethod
    def of(cls, occurrences: Any, holders: Array, count: int) -> "Terms":
        return cls(*distinct(occurrences), holders, count)

    def counts(self, vocabulary: Any = None) -> Matrix:
        """By [holder, term], for an Arrow array of terms or else for `names`."""
        vocabulary = self.names if vocabulary is None else vocabulary
        columns = pc.index_in(self.names, vocabulary).fill_null(-1).to_numpy()[self.codes]
        known = columns >= 0
        starts = np.searchsorted(self.holders[known], np.arange(self.count + 1)).astype(np.int32)
        ones = np.ones(starts[-1], dtype=np.float32)
        counts = sparse.csr_array((ones, columns[known], starts), shape=(self.count, len(vocabulary)))
        counts.sum_duplicates()
        return counts


class Ngrams:
    """The terms of some texts, without regard to case. A sign of punctuation or an emoji is a word of its own.

    >>> Ngrams(["Late, again", "遅い"]).words.names.to_pylist()
    ['late', ',', 'again', '遅', 'い']
    """

    def __init__(self, texts: Sequence[str]) -> None:
        folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
        joined = " ".join(["", *folded, ""])
        points = _code_points(joined)
        present = np.flatnonzero(table := np.bincount(points))
        table[present] = list(map(_kind, present.tolist()))
        kinds = table.astype(np.int8)[points]
        edges = np.flatnonzero((kinds[1:] != kinds[:-1]) | (kinds[1:] == _ALONE)) + 1
        data = joined.encode()
        offsets = edges if len(data) == len(joined) else np.flatnonzero(np.frombuffer(data, np.int8) >= -64)[edges]
        offsets, is_word = np.append(0, offsets), np.append(False, kinds[edges[:-1]] != _GAP)[: len(edges)]
        pieces = pa.LargeStringArray.from_buffers(len(edges), pa.py_buffer(offsets), pa.py_buffer(data))
        ends = np.cumsum([len(text) + 1 for text in folded])
        self.words = Terms.of(pieces.filter(is_word), np.searchsorted(ends, edges[is_word]), len(texts))

    @cached_property
    def pairs(self) -> Terms:
        """Of neighbouring words."""
        words, size = self.words, max(1, len(self.words.names))
        together = words.holders[1:] == words.holders[:-1]
        joint = (words.codes[:-1].astype(np.int64) * size + words.codes[1:])[together]
        pairs = Terms.of(pa.array(joint), words.holders[1:][together], words.count)
        first, second = map(words.names.take, np.divmod(pairs.names.to_numpy(), size))
        names = pc.binary_join_element_wise(first, second, pa.scalar(" ", pa.large_string()))
        return Terms(names, pairs.codes, pairs.holders, pairs.count)

    @cached_property
    def runs(self) -> Terms:
        """Of characters. Their holders are the distinct words, so a word is cut up once however often it occurs."""
        words, longest = self.words.names.to_pylist(), max(RUN_LENGTHS)
        sizes = np.array([len(word) + 2 for word in words], dtype=int)
        holders = np.repeat(np.arange(len(words)), sizes)
        windows = sliding_window_view(_code_points(f" {'  '.join(words)} " + " " * longest), longest)
        remaining = np.cumsum(sizes)[holders] - np.arange(len(holders))
        starts, which = np.nonzero(remaining[:, None] >= RUN_LENGTHS)
        runs = windows[starts] * (np.arange(longest) < np.array(RUN_LENGTHS)[:, None])[which]  # NumPy's text ends at 0
        cells = pa.array(np.ascontiguousarray(runs).view(f"<U{longest}").ravel())
        return Terms.of(cells.cast(pa.large_string()), holders[starts], len(words))
