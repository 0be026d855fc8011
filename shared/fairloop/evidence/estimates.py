"""Estimate the table of counts from the decisions on many rows and the labels of a few.

A label model fills in every row, and its errors on the drawn rows, weighted by how many rows each stands for, correct
the totals. So the estimate is unbiased whatever the model (Zrnic and Candès, "Active Statistical Inference", 2024).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.count_table import CountTable

_LEVELS = 60
_UNSEEN_ERRORS = 0.25  # in each cell, so that one in which the label model made no error is not taken for certain


@dataclass(frozen=True, eq=False)
class LabeledDraws:
    """The drawn rows that are back from labelers."""

    rows: Array  # places among the rows that they were drawn from
    labels: Array  # 1 or 0, or -1 where there is no answer
    weights: Array  # one over the probability of being drawn


@dataclass(frozen=True, eq=False)
class AssistedEstimate:
    """The table of counts of some rows, of which only the `draws` have labels.

    >>> draws = LabeledDraws(rows=np.array([0, 2]), labels=np.array([1, 0]), weights=np.array([2.0, 2.0]))
    >>> estimate = AssistedEstimate(np.zeros(4, dtype=int), 1, np.array([1, 1, 0, 0]), np.full(4, 0.5), draws)
    >>> estimate.table().counts.tolist()
    [[[2.0, 0.0], [0.0, 2.0]]]
    """

    groups: Array
    group_count: int
    decisions: Array
    probabilities: Array  # of a positive label, each from a model that never saw that row's label
    draws: LabeledDraws

    @cached_property
    def cells(self) -> Array:
        """Each row's group and decision, as one code."""
        return np.asarray(2 * self.groups.astype(np.intp) + self.decisions)

    def _sum(self, cells: Array, values: Array | None = None) -> Array:
        return np.bincount(cells, values, 2 * self.group_count).reshape(-1, 2).astype(float)

    @cached_property
    def rows(self) -> Array:
        """By [group, decision]."""
        return self._sum(self.cells)

    @cached_property
    def expected(self) -> Array:
        """The counts by the label model alone."""
        positives = self._sum(self.cells, self.probabilities)
        return np.stack([self.rows - positives, positives], axis=1)

    def corrected(self) -> Array:
        """The probabilities, moved in each cell so that they add up to the estimate. Unlike it, they are smooth."""
        spread = self.probabilities * (1 - self.probabilities)
        shifts = (self.table().counts[:, 1] - self.expected[:, 1]) / (self._sum(self.cells, spread) + 1e-9)
        return np.asarray((self.probabilities + spread * shifts.ravel()[self.cells]).clip(0, 1))

    def growth_for(self, labels: float, importance: Array) -> Array:
        """By what each drawn row's probability would be multiplied if waves by `importance` brought so many labels."""
        weights, shares = self.draws.weights.clip(1), importance[self.draws.rows]
        if not len(weights):
            return weights
        # A drawn row stands for `weight` rows, of which `growth` are in the sample.
        levels = np.geomspace(len(weights) / 10, 100 * len(importance), _LEVELS)
        growths = (levels[:, None] * shares * weights).clip(1, weights)
        sizes = growths.sum(axis=1)
        return np.asarray((np.exp(np.interp(labels, sizes, np.log(levels))) * shares * weights).clip(1, weights))

    def table_allowing_for(self, unsampled: Array) -> CountTable:
        """The estimate where the marked rows had no chance to be drawn, so that their labels may be any."""
        table, cells, predicted = self.table(), self.cells[unsampled], self.probabilities[unsampled]
        guessed = np.stack([self._sum(cells, 1 - predicted), self._sum(cells, predicted)], axis=1)
        return replace(table, unanswered=table.unanswered + guessed)

    def table(self, growth: Array | float = 1.0) -> CountTable:
        """The estimate; with `growth`, as it is expected to be with so many times the inclusion probabilities."""
        draws, rows = self.draws, self.rows
        cells, predicted, answered = self.cells[draws.rows], self.probabilities[draws.rows], draws.labels >= 0
        labeled = np.stack([self._sum(cells, draws.labels == label) for label in (0, 1)], axis=1)
        errors = np.where(answered, draws.labels - predicted, 0)
        positives = self.expected[:, 1] + self._sum(cells, np.maximum(draws.weights / growth, 1) * errors)
        positives = positives.clip(labeled[:, 1], rows - labeled[:, 0])
        counts = np.stack([rows - positives, positives], axis=1)

        others = np.maximum(draws.weights / growth - 1, 0)  # the unlabeled rows that each label speaks for
        leverage, spread = draws.weights * others, predicted * (1 - predicted)
        drawn = self._sum(cells, growth * np.ones(len(cells)))
        seen = self._sum(cells, leverage * np.where(answered, errors**2, np.maximum(predicted, 1 - predicted) ** 2))
        # A sample shows too few errors just when its estimate is too good, so those that the model foresees count too.
        variance = np.maximum(seen, (seen + self._sum(cells, leverage * spread)) / 2)
        variance += _UNSEEN_ERRORS * self._sum(cells, leverage) / np.maximum(drawn, 1)
        variance = np.where(drawn > 0, variance, (rows / np.max(growth, initial=1)) ** 2)
        skew = self._sum(cells, leverage * others * spread * (1 - 2 * predicted))
        missing = draws.weights * ~answered
        unanswered = np.stack(
            [self._sum(cells, missing * (1 - predicted)), self._sum(cells, missing * predicted)], axis=1
        )
        return CountTable(counts, counts, labeled, variance, skew, unanswered)
