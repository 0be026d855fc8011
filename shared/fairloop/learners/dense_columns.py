"""The columns that curves and trees read, taken out of a matrix a block of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairloop.arrays import Array, Matrix, take_unchecked

BLOCK_ROWS = 2**13  # NumPy broadcasts over shorter lines at a fraction of the speed
_CACHED_VALUES = 2**16


class DenseColumns(NamedTuple):
    """Some columns of a matrix in single precision. `values` are by [column, row], for the ascending `columns`."""

    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Matrix, columns: Array, start: int = 0, stop: int | None = None) -> "DenseColumns":
        """Of the rows from `start` to `stop`."""
        if isinstance(matrix, np.ndarray):
            return cls(columns, np.ascontiguousarray(matrix[start:stop, columns].T, dtype=np.float32))
        starts = matrix.indptr[start : None if stop is None else stop + 1]
        rows, entries = len(starts) - 1, slice(starts[0], starts[-1])
        # SciPy takes several passes and a transposition. Here the unwanted entries all fall on a spare first line.
        lines = np.zeros(matrix.shape[1], dtype=np.intp)
        lines[columns] = np.arange(1, len(columns) + 1) * rows
        places = take_unchecked(lines, matrix.indices[entries])
        places += np.arange(rows).repeat(starts[1:] - starts[:-1])
        values = np.zeros((1 + len(columns), rows), dtype=np.float32)
        np.add.at(values.ravel(), places, matrix.data[entries].astype(np.float32, copy=False))
        return cls(columns, values[1:])

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    def take(self, columns: Array) -> Array:
        """A line for each of these columns. If they are all the same, one line stands for them, and is no copy."""
        places = self.columns.searchsorted(columns)
        return take_unchecked(self.values, places) if (places != places[0]).any() else self.values[places[0], None]

    def in_parts(self, lines: int) -> Iterator[slice]:
        """So many lines, each as long as these rows, in parts that stay in the processor's cache."""
        step = max(1, _CACHED_VALUES // max(self.rows, 1))
        return (slice(start, start + step) for start in range(0, lines, step))
