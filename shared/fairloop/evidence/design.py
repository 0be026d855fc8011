"""The sampling design: which rows a model is measured on, and which it may be tuned on."""

import copy
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, nbytes, take_rows, take_unchecked
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import VALIDATION
from fairloop.fairness.goal import MIN_STEERING_ROWS
from fairloop.fairness.membership import Membership
from fairloop.learners.base import Scorer
from fairloop.learners.encoded import EncodedRows

_MAX_POOL_SAMPLE = 200_000
_UNKNOWN_SHARE = 0.2


class SamplingDesign:
    """Random samples of the pool, each drawn on first use.

    Args:
        features: All rows.
        membership: Their groups.
        in_pool: Marks the rows that came without a label. They stand for the people whom the model will judge.
        known_groups: Marks the groups that are not "unknown".
        split: Whether to keep the `tuning` rows apart from the `measured` ones. A model that is tuned on some rows
            can learn which of them are in which group, and then looks fairer on them than it is.
        validation_table: The user's own labeled rows, which replace the bought validation sample.
    """

    def __init__(
        self,
        features: EncodedRows,
        membership: Membership,
        *,
        in_pool: Array,
        known_groups: Array,
        split: bool,
        validation_table: Sample | None = None,
    ) -> None:
        self.features, self.membership, self.in_pool = features, membership, in_pool
        self.known_groups = known_groups
        self.validation_table, self._split = validation_table, split
        self._validation_rows: dict[int, Array] = {}
        self._pool_samples: dict[int, PoolSample] = {}
        self._counted: tuple[Scorer | None, Array] = None, np.zeros(0)

    def with_rows(self, features: EncodedRows, membership: Membership, in_pool: Array) -> "SamplingDesign":
        """For more rows, none of them in the pool, so that every sample drawn so far stands."""
        design = copy.copy(self)
        design.features, design.membership, design.in_pool = features, membership, in_pool
        return design

    @cached_property
    def pool_sizes(self) -> Array:
        """The pool rows of each group."""
        return np.bincount(self.membership.codes[self.in_pool], minlength=len(self.membership.names))

    @cached_property
    def large_groups(self) -> Array:
        """Marks the known groups with enough pool rows to steer by."""
        return np.asarray(self.known_groups & (self.pool_sizes >= MIN_STEERING_ROWS))

    def _random_members(self, limit: int) -> list[Array]:
        """Each group's first pool rows by priority, in no order."""
        firsts = []
        for members in self.membership.members:
            pool = members[take_unchecked(self.in_pool, members)]
            if len(pool) > limit:
                pool = pool[np.argpartition(take_unchecked(self.features.priority, pool), limit)[:limit]]
            firsts.append(pool)
        return firsts

    @cached_property
    def _halves(self) -> list[list[Array]]:
        members = self._random_members(max(1_000, _MAX_POOL_SAMPLE // max(1, int(np.count_nonzero(self.pool_sizes)))))
        if not self._split:
            return [members]
        # In order of priority, so that the split is random, and a small group is split evenly too.
        ordered = [rows[np.argsort(self.features.priority[rows])] for rows in members]
        return [[rows[::2] for rows in ordered], [rows[1::2] for rows in ordered]]

    def _pool_sample(self, half: int) -> PoolSample:
        if half not in self._pool_samples:
            self._pool_samples[half] = PoolSample.of(self.features.matrix, self._halves[half], self.pool_sizes)
        return self._pool_samples[half]

    @property
    def measured(self) -> PoolSample:
        """The pool rows that a gap is measured on."""
        return self._pool_sample(0)

    @property
    def tuning(self) -> PoolSample:
        """The pool rows that show how to narrow it: the other half, or with no split the same rows."""
        return self._pool_sample(int(self._split))

    @property
    def is_mostly_measured(self) -> bool:
        """If so, scoring all rows is the quicker way to a pool sample's scores, since the pickers share the work."""
        return 3 * len(self.measured.rows) > len(self.features)

    def pool_counts(self, model: Scorer) -> Array:
        """The model's table of counts on the measured rows, in which every label reads as 0."""
        if self._counted[0] is not (model := model.linear or model):
            pool = self.measured
            if not model.linear:
                decided = model.predict(pool.matrix)
            elif self.is_mostly_measured:
                decided = take_unchecked(model.predict(self.features.for_linear()), pool.rows)
            else:
                decided = model.predict(pool.for_linear)
            counts = pool.count(decided == 1)
            self._counted = model, np.stack([counts, 0 * counts], axis=1)
        return self._counted[1]

    def validation_rows(self, size: int) -> Array:
        """A random sample of the pool; a larger one extends it.

        Groups get rows by the square root of their size, so that small ones are covered. Rows of no known group
        tell only of accuracy, and so get fewer.
        """
        if size not in self._validation_rows:
            priority = self.features.priority
            drawn = [rows[np.argsort(priority[rows], kind="stable")] for rows in self._random_members(size)]
            shares = np.sqrt(self.pool_sizes.clip(1)) * np.where(self.known_groups, 1, _UNKNOWN_SHARE)
            turns = [(np.arange(len(rows)) + 0.5) / share for rows, share in zip(drawn, shares, strict=True)]
            self._validation_rows[size] = np.concatenate(drawn)[np.argsort(np.concatenate(turns), kind="stable")[:size]]
        return self._validation_rows[size]

    def validation(self, labels: Array, use: Array) -> Sample:
        """The validation table or, with none, the rows that were bought as a random sample."""
        if self.validation_table:
            return self.validation_table
        rows, matrix = (use == VALIDATION).nonzero()[0], self.features.matrix
        return Sample(take_rows(matrix, rows, matrix.dtype), self.membership.codes[rows], labels[rows])

    def validation_weights(self, rows: Array) -> Array:
        """The groups' sizes in the population that a validation sample with so many `rows` of each stands for."""
        return rows if self.validation_table else self.pool_sizes

    @property
    def nbytes(self) -> int:
        """About how much memory the samples hold."""
        return nbytes(self.in_pool, self.validation_table, *self._pool_samples.values())
