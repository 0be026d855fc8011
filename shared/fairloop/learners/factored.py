"""A one-hot matrix in a form that multiplies several times as fast.

Most rows share their categories with many others. So categorical columns are merged into a few
blocks, each block's distinct combinations are scored once, and a row only looks up its own.
"""

from dataclasses import dataclass

import numpy as np

from fairloop.arrays import Array, Matrix, row_width, take_unchecked

_NOTHING = np.zeros(1, dtype=np.float32)  # the weight of column -1
_MIN_ROWS = 5000
_ROWS_A_COMBINATION = 64
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Factored:
    numbers: Array  # [column, row]
    number_columns: Array
    combinations: list[Array]  # for each block, [category column, combination]: a column of the matrix, or -1
    codes: list[Array]  # for each block, each row's combination
    width: int
    dtype = np.float32

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[1], self.width

    def __matmul__(self, weights: Array) -> Array:
        padded = np.concatenate([weights, _NOTHING])
        product = weights[self.number_columns] @ self.numbers
        for combinations, codes in zip(self.combinations, self.codes, strict=True):
            product += take_unchecked(take_unchecked(padded, combinations).sum(axis=0), codes)
        return np.asarray(product)

    def __getitem__(self, rows: Array) -> "Factored":
        codes = [take_unchecked(each, rows) for each in self.codes]
        return Factored(
            take_unchecked(self.numbers, rows, 1), self.number_columns, self.combinations, codes, self.width
        )


def factored(matrix: Matrix) -> Matrix:
    """Something that gives `matrix @ weights`; the matrix itself where factoring would not help."""
    rows = matrix.shape[0]
    if isinstance(matrix, np.ndarray) or rows < _MIN_ROWS or not row_width(matrix):
        return matrix
    columns, values = _by_slot(matrix.indices.reshape(rows, -1)), _by_slot(matrix.data.reshape(rows, -1))
    fixed: list[int] = []
    blocks: list[tuple[Array, Array]] = []
    for slot, (own, filled) in enumerate(zip(columns, values, strict=True)):
        if own.min() == own.max():
            fixed.append(slot)
        elif ((filled == 0) | (filled == 1)).all():
            lowest = own.min()
            codes = ((own - lowest + 1) * (filled == 1)).astype(np.intp)
            combinations = np.append(-1, np.arange(lowest, own.max() + 1))[None]
            merged = _merged(*blocks[-1], combinations, codes) if blocks else None
            if merged:
                blocks[-1] = merged
            else:
                blocks.append((combinations, codes))
        else:
            return matrix
    numbers = values[fixed]
    return Factored(
        numbers, columns[fixed, 0], [block[0] for block in blocks], [block[1] for block in blocks], matrix.shape[1]
    )


def _by_slot(entries: Array) -> Array:
    """Transposed, a block at a time, so that memory is read once and not once for each slot."""
    slots = np.empty(entries.shape[::-1], entries.dtype)
    for start in range(0, len(entries), _BLOCK_ROWS):
        slots[:, start : start + _BLOCK_ROWS] = entries[start : start + _BLOCK_ROWS].T
    return slots


def _merged(combinations: Array, codes: Array, others: Array, other_codes: Array) -> tuple[Array, Array] | None:
    """Two blocks as one, unless they occur in too many combinations."""
    width = others.shape[1]
    if combinations.shape[1] * width > 4 * len(codes):
        return None
    joint = codes * width + other_codes
    occurs = np.bincount(joint) > 0
    present = np.flatnonzero(occurs)
    if len(present) * _ROWS_A_COMBINATION > len(codes):
        return None
    return np.vstack([combinations[:, present // width], others[:, present % width]]), (occurs.cumsum() - 1)[joint]
