"""The words that give a group away in a column of text."""

from statistics import NormalDist

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.intervals import ALPHA
from fairloop.features.ngrams import Ngrams

_MAX_WORDS, _MAX_GROUPS = 10, 12
_MIN_TEXTS = 10  # a rarer word might be one person's name


def telling_words(texts: list[str], groups: Array, names: list[str]) -> dict[str, list[str]]:
    """For the largest groups, the words that their texts hold more often than the others' do, the surest first.

    Words are ranked by the z-score of the two shares, and listed only if it is significant among all that were tried.
    """
    words = Ngrams(texts).words
    holds = words.counts() > 0
    common = np.flatnonzero(holds.sum(axis=0) >= _MIN_TEXTS)
    holds, sizes, found = holds[:, common], np.bincount(groups), {}
    shares = holds.sum(axis=0) / len(texts)
    listed = np.argsort(-sizes, kind="stable")[: min(_MAX_GROUPS, np.count_nonzero(sizes))]
    needed = NormalDist().inv_cdf(1 - ALPHA / len(listed) / max(1, len(common)))
    for group in listed:
        variance = shares * (1 - shares) * (1 / sizes[group] - 1 / len(texts))
        inside = holds[groups == group].sum(axis=0)
        scores = np.where(inside >= _MIN_TEXTS, inside / sizes[group] - shares, 0) / np.sqrt(variance + 1e-12)
        if best := [place for place in np.argsort(-scores, kind="stable")[:_MAX_WORDS] if scores[place] > needed]:
            found[names[group]] = words.names.take(common[best]).to_pylist()
    return found
