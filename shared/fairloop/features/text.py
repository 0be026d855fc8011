"""A column of free text: TF-IDF of its words, pairs of words and runs of characters, and any sentence embedding."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fairloop.arrays import Array, Matrix
from fairloop.features.columns import Encoding
from fairloop.features.drafts import csr_of
from fairloop.features.embeddings import EmbeddingFeature
from fairloop.features.ngrams import Ngrams, Terms
from fairloop.features.pieces import PieceStore, embedded
from fairloop.features.sentences import SentenceModel
from fairloop.tables.text import MISSING, texts

MAX_CHARACTERS = 50_000  # of each text, for the model; labelers get all of it
# For words, pairs and runs: the most terms, and a row's length, which sets how far a fit with C = 1 trusts them.
_MAX_TERMS, _LENGTHS = (8000, 4000, 14_000), (3.0, 2.0, 4.0)
_MIN_TEXTS = 2  # that a term must be in
_SAMPLE_TEXTS, _BATCH_CHARACTERS = 30_000, 3_000_000
_EMBEDDED_SAMPLE = 64


class Vocabulary(msgspec.Struct, frozen=True, dict=True):
    """Terms from the commonest down, each with the square root of its inverse document frequency."""

    terms: list[str]
    weights: list[float]
    length: float

    @classmethod
    def fit(cls, terms: Terms, counts: Matrix, size: int, length: float) -> "Vocabulary":
        holders = np.bincount(counts.indices, minlength=counts.shape[1])
        kept = np.argsort(-holders, kind="stable")[: min(size, np.count_nonzero(holders >= _MIN_TEXTS))]
        weights = np.sqrt(1 + np.log(counts.shape[0] / holders[kept])).round(3)
        return cls(terms.names.take(kept).to_pylist(), weights.tolist(), length)

    @cached_property
    def names(self) -> Any:
        return pa.array(self.terms, pa.large_string())

    @cached_property
    def _weights(self) -> Array:
        return np.array(self.weights, dtype=np.float32)

    def weighted(self, counts: Matrix) -> Matrix:
        counts.data = (1 + np.log(counts.data)) * self._weights[counts.indices]
        sizes = np.diff(counts.indptr)
        norms = np.sqrt(np.add.reduceat(np.square(counts.data), counts.indptr[:-1][sizes > 0]))
        counts.data *= np.repeat(self.length / norms, sizes[sizes > 0])
        return counts


class TextFeature(msgspec.Struct, frozen=True, tag_field="kind", tag="text"):
    """Its columns are the words, the pairs, the runs, and then the embedding if it has a sentence encoder."""

    name: str
    words: Vocabulary
    pairs: Vocabulary
    runs: Vocabulary
    model: SentenceModel | None = None
    embedding: EmbeddingFeature | None = None

    entries = 0

    @classmethod
    def fit(cls, name: str, column: Any, model: SentenceModel | None = None) -> "TextFeature":
        cells = _batches(sampled_texts(column, _SAMPLE_TEXTS))[0]
        found = Ngrams(cells)
        words = found.words.counts()
        counts = words, found.pairs.counts(), words @ found.runs.counts()
        by_word, by_pair, by_run = map(
            Vocabulary.fit, (found.words, found.pairs, found.runs), counts, _MAX_TERMS, _LENGTHS
        )
        embedding = EmbeddingFeature.of(name, model.embed(cells[:_EMBEDDED_SAMPLE])) if model else None
        return cls(name, by_word, by_pair, by_run, model, embedding)

    @property
    def width(self) -> int:
        terms = len(self.words.terms) + len(self.pairs.terms) + len(self.runs.terms)
        return terms + (self.embedding.width if self.embedding else 0)

    def _tf_idf(self, cells: list[str]) -> Matrix:
        found = Ngrams(cells)
        words = self.words.weighted(found.words.counts(self.words.names))
        pairs = self.pairs.weighted(found.pairs.counts(self.pairs.names))
        runs = found.words.counts() @ found.runs.counts(self.runs.names)
        runs.sort_indices()  # so that a row's sums do not depend on the rows beside it
        return sparse.hstack([words, pairs, self.runs.weighted(runs)], format="csr")

    def _block(self, column: Any, pieces: PieceStore | None, rows: slice) -> Matrix:
        cells = texts_of(column[rows])
        terms = sparse.vstack(list(map(self._tf_idf, _batches(cells))), format="csr")
        if not (self.model and self.embedding):
            return terms
        vectors = self.embedding.scaled(embedded(self.model, cells, pieces))
        return sparse.hstack([terms, csr_of(vectors)], format="csr")

    @classmethod
    def encode(cls, features: Sequence[Self], job: Encoding) -> None:
        for feature in features:
            block = partial(feature._block, job.cells[feature.name], job.pieces)
            job.draft.put_block(job.places[feature.name][0], block)


def texts_of(column: Any) -> list[str]:
    """The cells as the model reads them. `NA` in a file and the NaN that pandas makes of it are both empty."""
    cells = pc.utf8_slice_codeunits(texts(column), 0, MAX_CHARACTERS).to_pylist()
    return [cell if len(cell) > 8 or cell.lower() not in MISSING else "" for cell in cells]


def sampled_texts(column: Any, size: int) -> list[str]:
    """Up to `size` texts from all over the column, in a random order that is always the same."""
    rows = np.random.default_rng(0).choice(len(column), min(len(column), size), replace=False)
    return texts_of(column.take(rows))


def _batches(cells: list[str]) -> list[list[str]]:
    """Runs of texts whose n-grams fit in memory."""
    numbers = np.cumsum(list(map(len, cells))) // _BATCH_CHARACTERS
    return [cells[start:stop] for start, stop in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(cells)])]
