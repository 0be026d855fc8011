"""A table's encoded features, in the forms that score fastest."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, Matrix, dense, many_rows, nbytes, take_rows
from fairloop.fairness.membership import Membership
from fairloop.learners.factored import Factored, factored
from fairloop.seeds import Stream

_NEAR_COPY = 0.8  # the cosine from which two texts count as one
_MAX_FINGERPRINTED = 2_000_000  # entries of a sparse matrix whose rows are all done at once
_COMPARED_ROWS = 1000  # at a time, since each is compared with each


class EncodedRows:
    """The feature matrix and copies of it for scoring. Each is made on first use.

    `encode` returns the matrix, and `seed` fixes the rows' `priority`. `text_columns` are as the encoder's.
    """

    def __init__(
        self, encode: Callable[[], Matrix], membership: Membership, seed: int, text_columns: range = range(0)
    ) -> None:
        self._encode, self._membership, self._seed = encode, membership, seed
        self._text_columns = text_columns
        self._blocks: dict[int, Matrix] = {}
        self._factored: dict[int | None, Matrix] = {}
        self._sparse_fingerprints: Array | None = None

    def __len__(self) -> int:
        return len(self._membership.codes)

    @cached_property
    def matrix(self) -> Matrix:
        return self._encode()

    def block(self, group: int | None = None) -> Matrix:
        """All rows, or a group's."""
        if group is None:
            return self.matrix
        if group not in self._blocks:
            self._blocks[group] = many_rows(self.matrix, self._membership.members[group])
        return self._blocks[group]

    def for_linear(self, group: int | None = None) -> Matrix:
        """All rows or a group's, in the form that a linear model scores fastest."""
        if group not in self._factored:
            if group is None:
                self._factored[group] = factored(self.matrix)
            elif isinstance(whole := self.for_linear(), Factored):
                self._factored[group] = whole[self._membership.members[group]]
            else:
                self._factored[group] = self.block(group)
        return self._factored[group]

    @cached_property
    def priority(self) -> Array:
        """A random number for each row, which breaks ties and orders samples. Added rows change none."""
        return Stream.PRIORITY.generator(self._seed, 0).random(len(self))

    @cached_property
    def _projection(self) -> Array:
        return np.random.default_rng(0).random(int(self.matrix.shape[1]))

    def fingerprints(self, rows: Array) -> Array:
        """For each of the rows, a number that is equal for rows with equal features, or with nearly the same text."""
        exact = self._exact_fingerprints(rows)
        if self._text_columns:
            for start in range(0, len(rows), _COMPARED_ROWS):
                own = slice(start, start + _COMPARED_ROWS)
                texts = self.matrix[rows[own]][:, self._text_columns.start : self._text_columns.stop]
                exact[own] = exact[own][_originals(texts)]
        return exact

    def _exact_fingerprints(self, rows: Array) -> Array:
        if isinstance(self.matrix, np.ndarray):
            return np.asarray((np.ascontiguousarray(self.matrix[rows]) * self._projection).sum(axis=1))
        if self.matrix.nnz > _MAX_FINGERPRINTED:
            return np.asarray(take_rows(self.matrix, rows) @ self._projection)
        if self._sparse_fingerprints is None:
            self._sparse_fingerprints = self.matrix @ self._projection
        return np.asarray(self._sparse_fingerprints[rows])

    @property
    def nbytes(self) -> int:
        """The memory of the copies. The matrix itself belongs to whoever encodes it."""
        copies = [form for form in self._factored.values() if isinstance(form, Factored)]
        parts = [part for form in copies for part in (form.numbers, *form.codes)]
        return nbytes(*self._blocks.values(), *parts, self._sparse_fingerprints) + 8 * len(self)


def _originals(texts: Matrix) -> Array:
    """For each row, the first one that it is a near-copy of, or else itself."""
    products = dense(texts @ texts.T)
    lengths = np.sqrt(products.diagonal())
    is_near = np.tril(products > _NEAR_COPY * np.outer(lengths, lengths), -1)
    originals = np.arange(len(products))
    for row in np.flatnonzero(is_near.any(axis=1)):
        originals[row] = originals[is_near[row].argmax()]
    return originals
