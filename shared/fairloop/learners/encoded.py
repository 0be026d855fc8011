"""A table's encoded features, in the forms that score fastest."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, Matrix, many_rows, nbytes
from fairloop.fairness.membership import Membership
from fairloop.learners.factored import Factored, factored
from fairloop.seeds import Stream


class EncodedRows:
    """The feature matrix and copies of it for scoring. Each is made on first use.

    `encode` returns the matrix, and `seed` fixes the rows' `priority`.
    """

    def __init__(self, encode: Callable[[], Matrix], membership: Membership, seed: int) -> None:
        self._encode, self._membership, self._seed = encode, membership, seed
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
        """For each of the rows, a number that is equal for rows with equal features."""
        if isinstance(self.matrix, np.ndarray):
            return np.asarray((np.ascontiguousarray(self.matrix[rows]) * self._projection).sum(axis=1))
        if self._sparse_fingerprints is None:
            self._sparse_fingerprints = self.matrix @ self._projection
        return np.asarray(self._sparse_fingerprints[rows])

    @property
    def nbytes(self) -> int:
        """The memory of the copies. The matrix itself belongs to whoever encodes it."""
        copies = [form for form in self._factored.values() if isinstance(form, Factored)]
        parts = [part for form in copies for part in (form.numbers, *form.codes)]
        return nbytes(*self._blocks.values(), *parts, self._sparse_fingerprints) + 8 * len(self)
