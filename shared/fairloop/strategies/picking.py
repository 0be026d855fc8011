"""From scores to a batch: the best rows, ties broken by seed, without copies of one row."""

from typing import Protocol

import numpy as np

from fairloop.arrays import Array

_SAMPLED_FROM = 4096


class RowIdentity(Protocol):
    """Tells rows apart: a round's `data`, or its `features`."""

    @property
    def priority(self) -> Array: ...

    def fingerprints(self, rows: Array) -> Array: ...


def best_rows(data: RowIdentity, scores: Array, eligible: Array, size: int, rows: Array | None = None) -> Array:
    """Up to `size` eligible rows of highest score, best first.

    `scores` and `eligible` are over `rows`, or over the whole table. A second copy of a row is
    taken only when distinct rows have run out.
    """
    wanted = size if size == 1 else 4 * size
    while True:
        places = shortlist(scores, eligible, wanted)
        found = places if rows is None else rows[places]
        if len(found) > 1:
            found = found[np.lexsort((data.priority[found], -scores[places]))]
        if size == 1:
            return found[:1]
        fingerprints = data.fingerprints(found).tolist()
        if len(set(fingerprints[:size])) == size:
            return found[:size]
        seen: dict[float, int] = {}
        copies = []
        for fingerprint in fingerprints:
            copies.append(seen.get(fingerprint, 0))
            seen[fingerprint] = copies[-1] + 1
            if len(seen) == size:
                break
        if len(seen) == size or len(places) < wanted:
            return np.asarray(found[np.argsort(copies, kind="stable")[:size]])
        wanted = 4 * len(places)


def shortlist(scores: Array, eligible: Array, size: int) -> Array:
    """The places of the `size` highest eligible scores and of all that tie with them, in no order."""
    if len(scores) > _SAMPLED_FROM:
        # A sample's size-th best is a floor for the whole, and comparing is far cheaper than partitioning.
        stride = max(1, int((len(scores) / size) ** 0.5))
        sample = scores[::stride][eligible[::stride]]
        if len(sample) >= size:
            eligible = eligible & (scores >= np.partition(sample, -size)[-size])
    places = eligible.nonzero()[0]
    if len(places) <= size:
        return places
    kept = scores[places]
    return np.asarray(places[kept >= (kept[kept.argmax()] if size == 1 else np.partition(kept, -size)[-size])])


def cover_groups(data: RowIdentity, groups: list[Array], free: Array, size: int, random: np.random.Generator) -> Array:
    """Random rows, taken in turn from each group. Each round starts with the groups that have given the fewest.

    No group gets a head start, which would fill a batch with it and so show labelers the group.
    """
    rows, turns = [], []
    for members in groups:
        open_rows = members[free[members]]
        drawn = random.choice(open_rows, min(4 * size, len(open_rows)), replace=False)
        rows.append(drawn)
        turns.append(np.arange(len(drawn)) + (len(members) - len(open_rows)) / (len(free) + 1))
    candidates = np.concatenate(rows)
    return best_rows(data, -np.concatenate(turns), np.ones(len(candidates), dtype=bool), size, candidates)
