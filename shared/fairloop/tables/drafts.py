"""A design matrix while it is filled in, a few columns at a time and from several threads.

A place is given twice: as a column of the matrix, and as an entry of a sparse row. The last holds ones.
"""

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, order_for
from fairloop.tables.threads import each

_BLOCK_CELLS = 100_000  # columns turn into rows fastest in blocks that fit the processor's cache


class DenseDraft:
    def __init__(self, rows: int, width: int) -> None:
        self._matrix = np.zeros((rows, width), dtype=np.float32, order=order_for(width))
        self._matrix[:, -1] = 1

    def put(self, columns: Array, entries: Array, values: Array) -> None:
        """`values` has a line for each column."""
        if columns[-1] - columns[0] < len(columns):
            self._matrix[:, columns[0] : columns[-1] + 1] = values.T
        else:
            self._matrix[:, columns] = values.T

    def put_codes(self, column: int, entry: int, codes: Array) -> None:
        self._matrix[np.arange(len(codes)), column + np.maximum(codes, 0)] = codes >= 0

    def finished(self) -> Matrix:
        return self._matrix


class SparseDraft:
    """Every row has the same number of entries: an unseen category is a stored zero."""

    def __init__(self, rows: int, width: int, entries: int) -> None:
        self._width = width
        self._values = np.empty((entries, rows), dtype=np.float32)
        self._columns = np.zeros(entries, dtype=np.int32 if rows * entries < 2**31 else np.int64)
        self._codes: dict[int, Array] = {}
        self._values[-1], self._columns[-1] = 1, width - 1

    def put(self, columns: Array, entries: Array, values: Array) -> None:
        self._values[entries], self._columns[entries] = values, columns

    def put_codes(self, column: int, entry: int, codes: Array) -> None:
        self._values[entry], self._codes[entry] = codes >= 0, np.maximum(codes, 0) + int(column)

    def finished(self) -> Matrix:
        entries, rows = self._values.shape
        data, indices = np.empty((rows, entries), np.float32), np.empty((rows, entries), self._columns.dtype)
        step = max(1000, _BLOCK_CELLS // entries)

        def turn(start: int) -> None:
            part = slice(start, start + step)
            data[part], indices[part] = self._values[:, part].T, self._columns
            for entry, columns in self._codes.items():
                indices[part, entry] = columns[part]

        each(turn, range(0, rows, step), data.size)
        starts = np.arange(rows + 1, dtype=indices.dtype) * entries
        return sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(rows, self._width))
