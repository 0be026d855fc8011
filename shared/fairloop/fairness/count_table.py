"""An estimate of the table of counts, with what is needed to bound any rate in it."""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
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
        if 0 < len(into) == np.count_nonzero(into == np.arange(len(into))):
            return self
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
        """Each group's rate among new people, with a score interval that reaches `z` standard errors."""
        return self.bounds_of((rate,), z)[0]

    def bounds_of(self, rates: tuple[Rate, ...], z: float) -> list[RateBounds]:
        """The `bounds` of several rates, which take no longer than those of one."""
        if (rates, z) not in self._known_bounds:
            self._known_bounds[rates, z] = list(map(RateBounds, *self._bounds(rates, z)))
        return self._known_bounds[rates, z]

    @cached_property
    def _known_bounds(self) -> dict[tuple[tuple[Rate, ...], float], list[RateBounds]]:
        return {}

    def _bounds(self, rates: tuple[Rate, ...], z: float) -> RateBounds:
        """By [rate, group].

        The error from the rows being a sample and the errors from the filled-in labels are combined by their squares
        (MOVER: Zou and Donner, 2008). What unanswered rows could change is added in full.
        """
        hits, total = parts = _parts(rates, self.counts)
        defined = _parts(rates, self.labeled)[1] > 0.5
        values = _within_one(np.divide(hits, total, out=np.full(total.shape, 0.5), where=defined & (total > 0)))
        is_plain = self.squares is self.counts or np.array_equal(self.squares, self.counts)
        rows = total if is_plain else self._effective_rows(rates, values, total)
        low, high = score_interval(values * rows, rows, z)
        if (slopes := _label_slopes(rates)).any() and (self.variance.any() or self.unanswered.any()):
            lean = _DOWN_UP * z * z / 2 * self.skew / np.maximum(self.variance, 1e-9)
            moves = np.array([lean + np.sqrt(lean**2 + z * z * self.variance), _by_way(self.unanswered)])
            filled, unanswered = self._changes(parts, slopes, values, moves)
            reach = np.sqrt(np.array([values - low, high - values]) ** 2 + (filled**2).sum(axis=-1))
            low, high = _within_one(values + _DOWN_UP * (reach + unanswered.sum(axis=-1)))
        return RateBounds(values, np.where(defined, low, 0), np.where(defined, high, 1), defined)

    def _effective_rows(self, rates: tuple[Rate, ...], values: Array, total: Array) -> Array:
        """How many rows of equal weight would measure each rate as well."""
        # A cell with few rows takes its weight from the others with its decision, since heavy rows are seldom drawn.
        usual = (self.squares.sum(axis=1) / np.maximum(self.counts.sum(axis=1), 1e-9))[:, None]
        hits, rows = _parts(rates, self.counts + usual / 2)
        hit_squares, all_squares = _parts(rates, self.squares + usual**2 / 2)
        of_hits, of_others = (
            hit_squares / np.maximum(hits, 1e-9),
            (all_squares - hit_squares) / np.maximum(rows - hits, 1e-9),
        )
        weight = (1 - values) * of_hits + values * of_others
        return np.asarray(total / np.where(weight > 1e-9, weight, np.maximum(usual.max(axis=(1, 2)), 1e-9)))

    def _changes(self, parts: Array, slopes: Array, values: Array, moves: Array) -> Array:
        """How far the rates can fall and rise, by [cause, way, rate, group, decision].

        `moves` are the fewer and the more positives that each cause allows, by [cause, way, group, decision].
        """
        moves = (_DOWN_UP * np.minimum(moves, _by_way(self.counts)))[:, :, None]
        hits, total = (part[..., None] + moves * slope[:, None] for part, slope in zip(parts, slopes, strict=True))
        changes = np.where(total > 1e-9, hits / np.maximum(total, 1e-9) - values[..., None], 0)
        return np.asarray(np.maximum(np.stack([-changes.min(axis=1), changes.max(axis=1)], axis=1), 0))


def _within_one(shares: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(shares, 0), 1))


def _by_way(counts: Array) -> Array:
    """The positives that could be fewer and the negatives that could make more, by [way, group, decision]."""
    return counts.swapaxes(0, 1)[::-1]


@cache
def _masks(rates: tuple[Rate, ...]) -> Array:
    """By [numerator or denominator, rate, cell]."""
    return np.array([(rate.numerator, rate.denominator) for rate in rates], dtype=float).swapaxes(0, 1)


def _parts(rates: tuple[Rate, ...], counts: Array) -> Array:
    """By [numerator or denominator, rate, group]."""
    return np.asarray(_masks(rates) @ counts.reshape(-1, 4).T)


@cache
def _label_slopes(rates: tuple[Rate, ...]) -> Array:
    return np.stack([label_slopes(rate) for rate in rates], axis=1)


def label_slopes(rate: Rate) -> Array:
    """What a positive label in place of a negative one adds to the rate's numerator and denominator, by decision."""
    masks = np.array([rate.numerator, rate.denominator])
    return np.asarray(masks[:, 2:] - masks[:, :2])
