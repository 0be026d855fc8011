"""The sampling design: which rows a model is measured on, and which it may be tuned on."""

import copy
from functools import cached_property

import numpy as np

from fairloop.arrays import Array, nbytes, take_rows, take_unchecked
from fairloop.evidence.samples import PoolSample, Sample
from fairloop.evidence.uses import VALIDATION
from fairloop.fairness.goal import MIN_STEERING_ROWS, Goal
from fairloop.fairness.membership import Membership
from fairloop.learners.base import Scorer
from fairloop.learners.encoded import EncodedRows

_MAX_POOL_SAMPLE = 200_000
_UNKNOWN_SHARE = 0.2
_LEARNING_SHARE = 2 / 3  # of the labels, about, where the gap needs many of them
_MIN_TUNING_ROWS, _AMPLE_TUNING_ROWS, _MIN_GROUP_TUNING_ROWS, _ROWS_PER_PICK = 5_000, 50_000, 200, 2.5


def tuning_shares(sizes: Array, labels: int, goal: Goal) -> Array:
    """For groups of these sizes, the share of rows to pick so many labels from, and to learn the groups from.

    All other rows are measured on, so the part is no larger than it needs to be, and at most half.
    """
    picks = labels * (_LEARNING_SHARE if goal.needs_labels else 1)
    rows = max(_MIN_TUNING_ROWS, _ROWS_PER_PICK * picks, min(sizes.sum() / 5, _AMPLE_TUNING_ROWS))
    return np.asarray(np.maximum(rows / max(sizes.sum(), 1), _MIN_GROUP_TUNING_ROWS / sizes.clip(1)).clip(max=0.5))


class SamplingDesign:
    """Random samples of the pool, each drawn on first use.

    Args:
        features: All rows.
        membership: Their groups.
        in_pool: Marks the rows that came without a label. They stand for the people whom the model will judge.
        known_groups: Marks the groups that are not "unknown".
        split: Whether to keep the `tuning` rows apart from the `measured` ones. A model that is tuned on some rows
            can learn which of them are in which group, and then looks fairer on them than it is.
        tuning_shares: For each group, the share of its rows that are for tuning, if not exactly half.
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
        tuning_shares: Array | None = None,
        validation_table: Sample | None = None,
    ) -> None:
        self.features, self.membership, self.in_pool = features, membership, in_pool
        self.known_groups, self._tuning_shares = known_groups, tuning_shares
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

    def _random_members(self, limit: int, among: Array) -> list[Array]:
        """Each group's first rows by priority `among` the marked ones, in no order."""
        firsts = []
        for members in self.membership.members:
            pool = members[take_unchecked(among, members)]
            if len(pool) > limit:
                pool = pool[np.argpartition(take_unchecked(self.features.priority, pool), limit)[:limit]]
            firsts.append(pool)
        return firsts

    @cached_property
    def _halves(self) -> list[list[Array]]:
        limit, priority = (
            max(1_000, _MAX_POOL_SAMPLE // max(1, int(np.count_nonzero(self.pool_sizes)))),
            self.features.priority,
        )
        if self._tuning_shares is not None:
            tunes = priority < self._tuning_shares[self.membership.codes]
            return [self._random_members(limit, self.in_pool & side) for side in (~tunes, tunes)]
        members = self._random_members(limit, self.in_pool)
        if not self._split:
            return [members]
        # In order of priority, so that the split is random, and a small group is split evenly too.
        ordered = [rows[np.argsort(priority[rows])] for rows in members]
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
        """The pool rows that show how to narrow it: the other part, or with no split the same rows."""
        return self._pool_sample(len(self._halves) - 1)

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
            drawn = [
                rows[np.argsort(priority[rows], kind="stable")] for rows in self._random_members(size, self.in_pool)
            ]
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
