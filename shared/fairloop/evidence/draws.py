"""Draw evidence in waves, each row at most once, with known probabilities.

Every row has a lottery number, fixed for good, and is in the sample once its inclusion probability exceeds that
number. A wave raises the probabilities in proportion to each row's importance until enough new rows are in (priority
sampling: Duffield, Lund and Thorup, 2007). So a later wave makes up for what an earlier one misjudged, and all labels
form one weighted sample.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from fairloop.arrays import Array


class Wave(msgspec.Struct, frozen=True):
    """Rows that were drawn together."""

    rows: list[int]  # in the random order in which they go to labelers
    probabilities: list[float]  # of inclusion, for the rows of all earlier waves and then for these
    table_rows: int  # rows that were added later had no chance to be drawn
    group_weights: list[float] = []  # where rows were drawn from a part of the pool: what one of that part stands for


def drawn_rows(waves: Sequence[Wave]) -> Array:
    """The rows of all waves, in order."""
    return np.array([row for wave in waves for row in wave.rows], dtype=np.intp)


def next_wave(waves: Sequence[Wave], importance: Array, lottery: Array, size: int, random: np.random.Generator) -> Wave:
    """Draw `size` more rows, or all that are left. A row with no `importance` cannot be drawn."""
    earlier = drawn_rows(waves)
    candidates = importance > 0
    candidates[earlier] = False
    rows = np.flatnonzero(candidates)
    level = np.inf
    if len(rows) > size:
        levels = lottery[rows] / importance[rows]  # at which each row would come in
        first = np.argpartition(levels, size)
        rows, level = np.sort(rows[first[:size]]), levels[first[size]]
    rows = random.permutation(rows)
    shares = importance[np.concatenate([earlier, rows])]
    probabilities = np.minimum(1, np.multiply(shares, level, out=np.zeros(len(shares)), where=shares > 0))
    if waves:
        probabilities[: len(earlier)] = np.maximum(probabilities[: len(earlier)], waves[-1].probabilities)
    return Wave(rows.tolist(), probabilities.tolist(), len(importance))


def sample_weights(waves: Sequence[Wave], returned: Array) -> Array:
    """How many rows each drawn row stands for, while only those marked in `returned` are back from labelers.

    The part of a wave that is back is a random part of it. The weights blend the samples as they stand after each
    wave, by how much of it is back; each of those is unbiased, and so is the blend. An added row's takes in only the
    waves that it was open to.
    """
    sizes = np.array([len(wave.rows) for wave in waves], dtype=int)
    wave_of = np.repeat(np.arange(len(waves)), sizes)
    back = np.where(sizes > 0, np.bincount(wave_of, returned, len(waves)) / np.maximum(sizes, 1), 1)
    usable = back * np.logical_and.accumulate(back > 0)
    reach = np.maximum.accumulate(usable[::-1])[::-1]
    weights = np.zeros(len(returned))
    for wave, share in zip(waves, -np.diff(reach, append=0), strict=True):
        if share:
            weights[: len(wave.probabilities)] += share / np.array(wave.probabilities)
    first_open = np.searchsorted([wave.table_rows for wave in waves], drawn_rows(waves), side="right")
    shares = reach[first_open] * back[wave_of]
    return np.asarray(np.divide(weights, shares, out=np.zeros(len(weights)), where=returned & (weights > 0)))
