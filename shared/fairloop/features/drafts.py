"""A design matrix while it is filled in, a few columns at a time and from several threads.

A place is a pair: a column of the matrix, and an entry of a sparse row. The last of each holds ones.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fairloop.arrays import Array, Matrix, dense, order_for
from fairloop.tables.threads import MAX_THREADS, parallel_map

_BLOCK_CELLS = 100_000  # columns turn into rows fastest in blocks that fit the processor's cache
_BLOCK_ROWS = 2**13
_CACHE_LINE = 16  # values; writing fewer to each row of a matrix costs as much

Block = Callable[[slice], Matrix]  # makes some rows of many adjacent columns, so that all are never held twice


def _row_slices(rows: int) -> list[slice]:
    return [slice(start, min(rows, start + _BLOCK_ROWS)) for start in range(0, rows, _BLOCK_ROWS)]


def csr_of(matrix: Matrix) -> Matrix:
    """A dense block as sparse rows that keep its zeros, which is several times as fast as looking for them."""
    if sparse.issparse(matrix):
        return matrix
    rows, width = matrix.shape
    indices, starts = np.tile(np.arange(width, dtype=np.int32), rows), np.arange(rows + 1, dtype=np.int32) * width
    return sparse.csr_array((matrix.ravel(), indices, starts), shape=matrix.shape)


class DenseDraft:
    def __init__(self, rows: int, width: int) -> None:
        self._matrix = np.zeros((rows, width), dtype=np.float32, order=order_for(width))
        self.columns_at_once = _CACHE_LINE if self._matrix.flags.c_contiguous else 1

    def put(self, columns: Array, entries: Array, values: Array) -> None:
        """`values` has a line for each column."""
        if columns[-1] - columns[0] < len(columns):
            self._matrix[:, columns[0] : columns[-1] + 1] = values.T
        else:
            self._matrix[:, columns] = values.T

    def put_codes(self, column: int, entry: int, codes: Array) -> None:
        rows, width = self._matrix.shape
        by_row, by_column = (width, 1) if self._matrix.flags.c_contiguous else (1, rows)
        places = np.maximum(codes, 0, dtype=np.intp) * by_column
        places += np.arange(column * by_column, column * by_column + rows * by_row, by_row)
        self._matrix.ravel("K")[places] = (codes >= 0).astype(np.float32)  # twice as fast as by row and column

    def put_block(self, column: int, block: Block) -> None:
        for rows in _row_slices(len(self._matrix)):
            values = dense(block(rows))
            self._matrix[rows, column : column + values.shape[1]] = values

    def finished(self) -> Matrix:
        self._matrix[:, -1] = 1  # last, so that the threads share the cost of fresh memory
        return self._matrix


class SparseDraft:
    """Blocks aside, every row has the same number of entries: an unseen category is a stored zero."""

    columns_at_once = 1

    def __init__(self, rows: int, width: int, entries: int) -> None:
        self._rows, self._width = rows, width
        self._blocks: dict[int, Block] = {}
        self._columns = np.full(entries, width - 1, dtype=np.int32 if rows * entries < 2**31 else np.int64)
        self._values: list[tuple[Array, Array]] = []
        self._codes: dict[int, Array] = {}

    def put(self, columns: Array, entries: Array, values: Array) -> None:
        self._columns[entries] = columns
        self._values.append((entries, values))

    def put_codes(self, column: int, entry: int, codes: Array) -> None:
        self._columns[entry], self._codes[entry] = column, codes

    def put_block(self, column: int, block: Block) -> None:
        self._blocks[column] = block

    def finished(self) -> Matrix:
        shape = self._rows, len(self._columns)
        data, indices = np.empty(shape, np.float32), np.empty(shape, self._columns.dtype)
        step, coded = max(1000, _BLOCK_CELLS // shape[1]), list(self._codes)

        def transpose(start: int) -> None:
            part = slice(start, start + step)
            values = np.ones(data[part].shape[::-1], np.float32)
            places: Array = np.repeat(self._columns[:, None], len(data[part]), axis=1)
            for entries, lines in self._values:
                values[entries] = lines[:, part]
            if coded:
                codes = np.array([codes[part] for codes in self._codes.values()])
                values[coded] = codes >= 0
                places[coded] += np.maximum(codes, 0, out=codes)
            data[part], indices[part] = values.T, places.T

        parallel_map(transpose, range(0, self._rows, step), data.size)
        starts = np.arange(self._rows + 1, dtype=indices.dtype) * shape[1]
        matrix = sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(self._rows, self._width))
        return self._with_blocks(matrix) if self._blocks else matrix

    def _with_blocks(self, matrix: Matrix) -> Matrix:
        def joined(rows: slice) -> Matrix:
            own, pieces, end = matrix[rows], [], 0
            for column, block in sorted(self._blocks.items()):
                pieces += [own[:, end:column], csr_of(block(rows))]
                end = column + pieces[-1].shape[1]
            return sparse.hstack([*pieces, own[:, end:]], format="csr")

        data, indices, starts = np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(self._rows + 1, np.int64)
        slices = _row_slices(self._rows)
        for first in range(0, len(slices), MAX_THREADS):
            wave = slices[first : first + MAX_THREADS]
            for rows, part in zip(wave, parallel_map(joined, wave, (len(wave) - 1) * 2**20), strict=True):
                start = len(data)
                for whole, more in ((data, part.data), (indices, part.indices)):
                    whole.resize(
                        start + part.nnz, refcheck=False
                    )  # in place, where joining would take twice the memory
                    whole[start:] = more
                starts[1:][rows] = start + part.indptr[1:].astype(np.int64)
        return sparse.csr_array((data, indices, starts.astype(np.int32) if len(data) < 2**31 else starts), matrix.shape)
