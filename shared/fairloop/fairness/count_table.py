"""An estimate of the table of counts, with what is needed to bound any rate in it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import Rate
from fairloop.fairness.intervals import RateBounds, score_interval

_DOWN_UP = np.array([-1.0, 1.0])[:, None, None]


@dataclass(frozen=True, eq=False)
class CountTable:
    """Rows by group, label and decision. The rows are a sample of people, and perhaps only some have a label."""

    counts: Array  # [group, label, decision]
    squares: Array  # the same with each row's weight squared
    labeled: Array  # the same, of the labels that the counts rest on
    variance: Array  # [group, decision]: of the count of positive labels, where labels were filled in
    skew: Array  # its third central moment
    unanswered: Array  # [group, label, decision]: what rows that were drawn but got no label stand for

    @classmethod
    def of(cls, counts: Array, squares: Array | None = None, labeled: Array | None = None) -> Self:
        """The table of rows that all have a label.

        >>> CountTable.of(np.array([[[40, 10], [5, 45]]])).merged().counts.sum()
        np.int64(100)
        """
        none = np.zeros((len(counts), 2))
        labeled = counts if labeled is None else labeled
        return cls(counts, counts if squares is None else squares, labeled, none, none, np.zeros(counts.shape))

    @classmethod
    def weighted(cls, groups: Array, labels: Array, decisions: Array, weights: Array, group_count: int) -> Self:
        """The table of labeled rows that stand for `weights` people each."""
        cells = groups * 4 + labels * np.int8(2) + decisions
        counts, squares, rows = (
            np.bincount(cells, values, 4 * group_count).reshape(-1, 2, 2)
            for values in (weights, weights**2, weights > 0)
        )
        return cls.of(counts, squares, rows)

    def scaled(self, weights: Array) -> Self:
        """With each row of a group standing for `weights[group]` times as many."""
        flat, deep = weights[:, None], weights[:, None, None]
        return replace(
            self,
            counts=self.counts * deep,
            squares=self.squares * deep**2,
            variance=self.variance * flat**2,
            skew=self.skew * flat**3,
            unanswered=self.unanswered * deep,
        )

    def merged(self, into: Array | None = None) -> Self:
        """With each group added to the group `into[group]`, or left out for -1; by default all to one."""
        into = np.zeros(len(self.counts), dtype=int) if into is None else into
        size = int(into.max(initial=0)) + 1

        def summed(part: Array) -> Array:
            sums = np.zeros((size + 1, *part.shape[1:]), part.dtype)  # the last takes those that are left out
            np.add.at(sums, into, part)
            return sums[:size]

        return type(self)(*(summed(getattr(self, part.name)) for part in fields(self)))

    def rows_behind(self, rate: Rate) -> Array:
        """The labeled rows in each group's denominator."""
        return np.asarray(rate.parts(self.labeled)[1].round(), dtype=int)

    def bounds(self, rate: Rate, z: float) -> RateBounds:
        """Each group's rate among new people, with a score interval that reaches `z` standard errors.

        The error from the rows being a sample and the errors from the filled-in labels are combined by their squares
        (MOVER: Zou and Donner, 2008). What unanswered rows could change is added in full.
        """
        hits, total = rate.parts(self.counts)
        defined = self.rows_behind(rate) > 0
        values = np.divide(hits, total, out=np.full(len(total), 0.5), where=defined & (total > 0)).clip(0, 1)
        rows = total if np.array_equal(self.squares, self.counts) else self._effective_rows(rate, values, total)
        low, high = score_interval(values * rows, rows, z)
        if rate.needs_labels and (self.variance.any() or self.unanswered.any()):
            reach = np.stack([values - low, high - values])
            lean = _DOWN_UP * z * z / 2 * self.skew / np.maximum(self.variance, 1e-9)
            filled = self._changes(rate, values, lean + np.sqrt(lean**2 + z * z * self.variance))
            unanswered = self._changes(rate, values, np.stack([self.unanswered[:, 1], self.unanswered[:, 0]]))
            reach = np.sqrt(reach**2 + (filled**2).sum(axis=2)) + unanswered.sum(axis=2)
            low, high = (values + _DOWN_UP[:, 0] * reach).clip(0, 1)
        return RateBounds(values, np.where(defined, low, 0), np.where(defined, high, 1), defined)

    def _effective_rows(self, rate: Rate, values: Array, total: Array) -> Array:
        """How many rows of equal weight would measure the rate as well."""
        # A cell with few rows takes its weight from the others with its decision, since heavy rows are seldom drawn.
        usual = (self.squares.sum(axis=1) / np.maximum(self.counts.sum(axis=1), 1e-9))[:, None]
        counts, squares = self.counts + usual / 2, self.squares + usual**2 / 2
        (hits, rows), (hit_squares, all_squares) = rate.parts(counts), rate.parts(squares)
        of_hits, of_others = (
            hit_squares / np.maximum(hits, 1e-9),
            (all_squares - hit_squares) / np.maximum(rows - hits, 1e-9),
        )
        weight = (1 - values) * of_hits + values * of_others
        return np.asarray(total / np.where(weight > 1e-9, weight, np.maximum(usual.max(axis=(1, 2)), 1e-9)))

    def _changes(self, rate: Rate, values: Array, moves: Array) -> Array:
        """How far the rate can fall and rise, by [way, group, decision], given the fewer and more positives."""
        moves = _DOWN_UP * np.minimum(moves, np.stack([self.counts[:, 1], self.counts[:, 0]]))
        hits, total = (
            part[:, None] + moves * slope
            for part, slope in zip(rate.parts(self.counts), label_slopes(rate), strict=True)
        )
        changes = np.where(total > 1e-9, hits / np.maximum(total, 1e-9) - values[:, None], 0)
        return np.asarray((_DOWN_UP[:, None] * changes).max(axis=1).clip(0))


def label_slopes(rate: Rate) -> Array:
    """What a positive label in place of a negative one adds to the rate's numerator and denominator, by decision."""
    masks = np.array([rate.numerator, rate.denominator])
    return np.asarray(masks[:, 2:] - masks[:, :2])
