"""Keep a plain sample random when rows joined the pool after some of it was bought.

Such a sample is each group's first rows by priority. Added rows fall in between those, and leave holes until bought.
"""

import numpy as np
from scipy.special import bdtr

from fairloop.arrays import Array
from fairloop.evidence.design import SamplingDesign

_CHANCE = 0.001  # a random sample is short of added rows by so much at most this often, in one comparison


def allowing_for_added(design: SamplingDesign, sampled: Array, starts: Array) -> tuple[Array, Array]:
    """The `sampled` rows to measure on, and the added rows that a random sample would hold beside them.

    `starts` are the first rows of the tables that joined the pool. A shortfall that chance explains changes nothing.
    """
    if (start := _latest_short_table(design, sampled, starts)) is None:
        return sampled, sampled[:0]
    priority, is_sampled = design.features.priority, np.zeros(len(design.in_pool), dtype=bool)
    is_sampled[sampled] = True
    holes = [sampled[:0]]
    for members in design.membership.members:
        last = priority[members[is_sampled[members]]].max(initial=-1)
        rows = members[design.in_pool[members] & (priority[members] <= last)]
        rows = rows[np.argsort(priority[rows])]
        is_hole = ~is_sampled[rows] & (rows >= starts[0])
        if is_hole.any():
            size = _telling_size(is_sampled[rows], is_hole, rows >= start)
            holes.append(rows[:size][is_hole[:size]])
            is_sampled[rows[size:]] = False
    return sampled[is_sampled[sampled]], np.concatenate(holes)


def _latest_short_table(design: SamplingDesign, sampled: Array, starts: Array) -> int | None:
    """The last start from which on the sample has far too few rows, in one group or in all together."""
    if not len(starts) or not len(sampled):
        return None

    def from_each_start(rows: Array) -> Array:
        counts = np.zeros((len(starts) + 1, len(design.pool_sizes)), dtype=int)
        np.add.at(counts, (starts.searchsorted(rows, "right"), design.membership.codes[rows]), 1)
        return np.asarray(counts[::-1].cumsum(axis=0)[::-1])

    held, pool = from_each_start(sampled), from_each_start(np.flatnonzero(design.in_pool))
    shares = pool[1:] / pool[0].clip(1)
    in_a_group = bdtr(held[1:], held[0], shares).min(axis=1)
    overall = bdtr(held[1:].sum(axis=1), len(sampled), (shares @ held[0] / len(sampled)).clip(max=1))
    short = starts[np.minimum(in_a_group, overall) < _CHANCE]
    return int(short[-1]) if len(short) else None


def _telling_size(is_sampled: Array, is_hole: Array, is_added: Array) -> int:
    """How many of a group's first rows to count: all, or those as far as the added ones were bought.

    Either is a random sample, so the one whose intervals should be narrower is taken. No label has a say in that.
    """

    def reach(size: int) -> float:
        return float(is_hole[:size].mean() + is_sampled[:size].sum() ** -0.5)

    topped_up = np.flatnonzero(is_sampled & is_added)[-1:] + 1
    return min([len(is_sampled), *map(int, topped_up)], key=reach)
