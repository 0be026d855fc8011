"""The few rows that a costly strategy scores, and the few that it scores them against."""

from collections.abc import Callable

import numpy as np

from fairloop.arrays import Array
from fairloop.strategies.base import Round
from fairloop.strategies.picking import best_rows
from fairloop.strategies.uncertainty import entropy

_MAX_SCORED_PICKS = 1000  # a larger batch is filled up by entropy, since picks cost more as they add up


def uncertain_rows(context: Round, size: int, default_length: int) -> Array:
    """The shortlist for a batch: the most uncertain free rows, at least two for each pick."""
    wanted = max(context.settings.shortlist or default_length, 2 * min(size, _MAX_SCORED_PICKS))
    rows = entropy(context, min(wanted, int(np.count_nonzero(context.free))))
    return rows[np.sort(np.unique(context.data.fingerprints(rows), return_index=True)[1])]


def some_free_rows(context: Round, limit: int) -> Array:
    """The free rows or, if there are more than `limit`, a new random sample of them."""
    free = np.flatnonzero(context.free)
    return free if len(free) <= limit else np.sort(context.random.choice(free, limit, replace=False, shuffle=False))


def reference_rows(context: Round, limit: int) -> Array:
    """Rows that stand for the pool: all of it, or a new random sample."""
    pool = np.flatnonzero(context.data.design.in_pool)
    return pool if len(pool) <= limit else pool[np.sort(context.random.choice(len(pool), limit, replace=False))]


def best_of(context: Round, rows: Array, scores: Array, size: int) -> Array:
    return best_rows(context.data, scores, np.ones(len(rows), dtype=bool), size, rows)


def filled(context: Round, size: int, choose: Callable[[int], Array]) -> Array:
    """What `choose` picks, and the most uncertain other rows if that falls short of `size`."""
    rows = choose(min(size, _MAX_SCORED_PICKS))
    return rows if len(rows) == size else np.concatenate([rows, entropy(context.excluding(rows), size - len(rows))])
