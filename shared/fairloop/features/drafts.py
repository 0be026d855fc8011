"""A design matrix while it is filled in, a few columns at a time and from several threads.

A place is a pair: a column of the matrix, and an entry of a sparse row. The last of each holds ones.
"""

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, dense, order_for
from fairloop.tables.threads import parallel_map

_BLOCK_CELLS = 400_000  # columns turn into rows fastest in blocks that fit the processor's cache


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

    def put_block(self, column: int, block: Matrix) -> None:
        self._matrix[:, column : column + block.shape[1]] = dense(block)

    def finished(self) -> Matrix:
        return self._matrix


class SparseDraft:
    """Blocks aside, every row has the same number of entries: an unseen category is a stored zero."""

    def __init__(self, rows: int, width: int, entries: int) -> None:
        self._rows, self._width = rows, width
        self._blocks: dict[int, Matrix] = {}
        self._columns = np.full(entries, width - 1, dtype=np.int32 if rows * entries < 2**31 else np.int64)
        self._values: list[tuple[Array, Array]] = []
        self._codes: dict[int, Array] = {}

    def put(self, columns: Array, entries: Array, values: Array) -> None:
        self._columns[entries] = columns
        self._values.append((entries, values))

    def put_codes(self, column: int, entry: int, codes: Array) -> None:
        self._columns[entry], self._codes[entry] = column, codes

    def put_block(self, column: int, block: Matrix) -> None:
        self._blocks[column] = block

    def finished(self) -> Matrix:
        shape = self._rows, len(self._columns)
        data, indices = np.empty(shape, np.float32), np.empty(shape, self._columns.dtype)
        step = max(1000, _BLOCK_CELLS // shape[1])

        def transpose(start: int) -> None:
            part = slice(start, start + step)
            values, indices[part] = np.ones(data[part].shape[::-1], np.float32), self._columns
            for entries, lines in self._values:
                values[entries] = lines[:, part]
            for entry, codes in self._codes.items():
                values[entry] = codes[part] >= 0
                indices[part, entry] += np.maximum(codes[part], 0)
            data[part] = values.T

        parallel_map(transpose, range(0, self._rows, step), data.size)
        starts = np.arange(self._rows + 1, dtype=indices.dtype) * shape[1]
        matrix = sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(self._rows, self._width))
        pieces, end = [], 0
        for column, block in sorted(self._blocks.items()):
            pieces += [matrix[:, end:column], block]
            end = column + block.shape[1]
        return sparse.hstack([*pieces, matrix[:, end:]], format="csr") if pieces else matrix
