"""Rows to measure on."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairloop.arrays import Array, Matrix, frozen, many_rows, nbytes
from fairloop.learners.factored import factored


@dataclass(frozen=True, eq=False)
class Sample:
    matrix: Matrix
    groups: Array
    labels: Array

    @cached_property
    def for_linear(self) -> Matrix:
        """The form that a linear model scores fastest."""
        return self.matrix

    @property
    def nbytes(self) -> int:
        return nbytes(self.matrix, self.groups, self.labels)


@dataclass(frozen=True, eq=False)
class PoolSample(Sample):
    """Random pool rows, group after group. Their labels are not known, and read as 0."""

    rows: Array
    slices: list[slice]  # where each group stands
    weights: Array  # for each group, the pool rows that one of its rows stands for

    @classmethod
    def of(cls, matrix: Matrix, members: list[Array], pool_sizes: Array) -> "PoolSample":
        sizes = np.array([len(rows) for rows in members])
        rows = np.concatenate([np.sort(rows) for rows in members])
        taken = frozen(many_rows(matrix, rows))
        groups = np.repeat(np.arange(len(members), dtype=np.int32), sizes)
        slices = [slice(start, end) for start, end in pairwise([0, *sizes.cumsum().tolist()])]
        return cls(taken, groups, np.zeros(len(rows), dtype=np.int8), rows, slices, pool_sizes / np.maximum(sizes, 1))

    @cached_property
    def for_linear(self) -> Matrix:
        return factored(self.matrix)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.rows, kind="stable")

    @cached_property
    def _sorted(self) -> Array:
        return np.asarray(self.rows[self._order])

    def count(self, positive: Array) -> Array:
        """The negative and positive decisions, [group, decision]."""
        positives = [(part.stop - part.start, np.count_nonzero(positive[part])) for part in self.slices]
        return np.array([(rows - some, some) for rows, some in positives])

    def holds(self, rows: Array) -> Array:
        """Marks those of these rows of the table that are here."""
        return np.asarray(self._sorted.searchsorted(rows, "right") > self._sorted.searchsorted(rows))

    def places(self, rows: Array) -> Array:
        """Where these rows of the table stand here."""
        return np.asarray(self._order[self._sorted.searchsorted(rows)])
