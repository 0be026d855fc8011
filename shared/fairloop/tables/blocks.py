"""Many columns in one call. Python pays for each Arrow column that it touches, which adds up in a wide table."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat

import numpy as np
import pyarrow as pa

from fairloop.arrays import Array

_MAX_SLICES = 6  # so few rows of a batch are quicker to slice than to take
_DENSE_SHARE = 0.3  # of a table's rows, from which joining its chunks costs less than a call for each


def float_columns(lines: Array) -> list[pa.Array]:
    """A column for each line of a matrix of doubles, null where that has NaN."""
    count, rows = lines.shape
    values = np.ravel(lines)
    cells = pa.array(values, from_pandas=bool(np.isnan(values.max(initial=0))))
    return list(map(cells.slice, (np.arange(count) * rows).tolist(), repeat(rows)))


def float_lines(table: pa.Table) -> Array | None:
    """A line of doubles for each column, NaN where null; None unless all are columns of numbers."""
    try:
        parts = [batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T for batch in table.to_batches()]
    except pa.ArrowTypeError:
        return None
    if not parts or parts[0].dtype != np.float64:  # narrower floats may have rounded whole numbers
        return None
    return np.asarray(np.hstack(parts) if parts[1:] else parts[0])


def merged(names: Sequence[str], is_first: Iterable[bool], first: Iterable[object], rest: Iterable[object]) -> pa.Table:
    """A table of two lists of columns. `is_first` says from which each comes."""
    sources = iter(rest), iter(first)
    return pa.Table.from_arrays([next(sources[own]) for own in is_first], names=list(names))


def table_rows(table: pa.Table, rows: Array) -> pa.Table:
    """`table.take(rows)`, which first joins each column's chunks, and so copies a large table for a few rows."""
    batches = table.to_batches()
    if len(batches) < 2 or not 0 < len(rows) < _DENSE_SHARE * table.num_rows:
        return table.take(rows)
    order, starts = np.argsort(rows, kind="stable"), np.cumsum([0, *map(len, batches)])
    ordered, parts = rows[order], []
    for batch, start, (first, last) in zip(batches, starts, pairwise(ordered.searchsorted(starts)), strict=False):
        if last - first > _MAX_SLICES:
            parts.append(batch.take(ordered[first:last] - start))
        elif last > first:
            parts += [batch.slice(row, 1) for row in (ordered[first:last] - start).tolist()]
    if len(parts) < len(rows):
        taken = pa.Table.from_batches(parts)
        return taken.combine_chunks() if (ordered == rows).all() else taken.take(order.argsort())
    return pa.Table.from_batches([parts[place] for place in order.argsort().tolist()]).combine_chunks()
