"""Texts sorted into a few bins, so that they have a histogram like any other column."""

import warnings

import msgspec
import numpy as np

from fairloop.arrays import Array, Matrix, dense
from fairloop.features.ngrams import Ngrams
from fairloop.features.text import Vocabulary

_TOPICS, _WORDS = 10, 600
_UNFAMILIAR_SHARE = 0.1  # of the texts that the topics are found in


class Topics(msgspec.Struct, frozen=True):
    """Clusters of the common words' TF-IDF. A last bin takes texts that have unusually few of those words."""

    words: Vocabulary
    centres: list[list[float]]
    min_familiar: float

    @classmethod
    def fit(cls, texts: list[str]) -> "Topics":
        from sklearn.cluster import KMeans

        found = Ngrams(texts).words
        words = Vocabulary.fit(found, found.counts(), _WORDS, 1.0)
        if not words.terms:
            return cls(words, [[]], 0.0)
        vectors, familiar = _read(words, texts)
        with warnings.catch_warnings(action="ignore"):  # that there are fewer distinct texts than topics
            clusters = KMeans(min(_TOPICS, len(texts)), random_state=0).fit(dense(vectors).astype(np.float64))
        return cls(words, clusters.cluster_centers_.round(4).tolist(), float(np.quantile(familiar, _UNFAMILIAR_SHARE)))

    @property
    def bins(self) -> int:
        return len(self.centres) + 1

    def of(self, texts: list[str]) -> Array:
        (vectors, familiar), centres = _read(self.words, texts), np.array(self.centres)
        nearest = (vectors @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        return np.where(familiar < self.min_familiar, len(centres), nearest)


def _read(words: Vocabulary, texts: list[str]) -> tuple[Matrix, Array]:
    """The texts' TF-IDF, and the share of each one's words that are in the vocabulary."""
    found = Ngrams(texts).words
    counts, lengths = found.counts(words.names), np.bincount(found.holders, minlength=len(texts))
    familiar = counts.sum(axis=1) / np.maximum(lengths, 1)
    return words.weighted(counts), familiar
