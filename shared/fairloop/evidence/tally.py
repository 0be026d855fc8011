"""A model's counts on one sample, and what they say of its accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.estimates import AssistedEstimate, LabeledDraws
from fairloop.evidence.measurement import Comparison
from fairloop.fairness.count_table import CountTable
from fairloop.fairness.counts import RATES, Rate, count
from fairloop.fairness.figures import RateFigure, rate_figures
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import Estimate, RateBounds

_ACCURACY = Rate((1, 0, 0, 1), (1, 1, 1, 1), "labeled rows")
_POSITIVES = Rate((0, 0, 1, 1), (1, 1, 1, 1), "labeled rows")
_AMONG_YES_AND_NO = RATES["precision"], RATES["false_omission_rate"]
UNMEASURED: Estimate = {"value": None, "interval": None}


class _Levelled(CountTable):
    def _bounds(self, rates: tuple[Rate, ...], z: float) -> RateBounds:
        values, low, high, defined = super()._bounds(rates, z)
        rows = np.array([rate.parts(self.counts)[1] for rate in rates]) + 1e-9
        levels = (values * rows).sum(axis=1) / rows.sum(axis=1).clip(1e-9)
        shifts = (levels[:, None] - values) * defined
        return RateBounds(values + shifts, (low + shifts).clip(0), (high + shifts).clip(max=1), defined)


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts by group, label and decision.

    Args:
        source: What the sample is called.
        table: The counts.
        weights: For each group, how many people one of its rows stands for.
        grown: The table as it would stand with so many rows in the sample.
        right: With more than two classes, the same rows by whether they were decided rightly.
        missed: The share of all people whose groups the sample has no row of.
        commonest: With more than two classes, the share of the commonest.
    """

    source: str
    table: CountTable
    weights: Array
    grown: Callable[[float], CountTable]
    right: CountTable | None = None
    missed: float = 0.0
    commonest: float = 0.0

    @classmethod
    def of_counts(cls, source: str, table: CountTable, sizes: Array | None = None) -> Self:
        """For a simple random sample or, given the groups' `sizes`, for one within each group."""
        rows = table.counts.sum(axis=(1, 2))
        sizes = rows if sizes is None else sizes

        def grown(size: float) -> CountTable:
            growth = size / max(table.labeled.sum(), 1)
            return replace(
                table, counts=(more := table.counts * growth), squares=more, unanswered=table.unanswered * growth
            )

        missed = float(sizes[rows == 0].sum() / max(sizes.sum(), 1))
        return cls(source, table, sizes / np.maximum(rows, 1), grown, missed=missed)

    @classmethod
    def of_rows(
        cls,
        source: str,
        groups: Array,
        labels: Array,
        decisions: Array,
        shape: tuple[int, int],
        sizes: Array | None = None,
    ) -> Self:
        """As `of_counts`, from class codes. A label of -1 is unanswered; `shape` counts the groups and the classes."""
        tally = cls.of_counts(source, _counted(groups, labels, labels == 1, decisions == 1, shape[0]), sizes)
        if shape[1] == 2 or not (answered := labels >= 0).any():
            return tally
        shares = np.bincount(labels[answered], tally.weights[groups[answered]])
        right = _counted(groups, labels, labels == decisions, np.ones(len(labels), dtype=bool), shape[0])
        return replace(tally, right=right, commonest=float(shares.max() / max(shares.sum(), 1e-9)))

    @property
    def rows(self) -> int:
        """How many rows were seen."""
        return round(float(self.table.labeled.sum()))

    def with_rows(self, size: float) -> Self:
        """The same figures, as certain as they would be from a sample of this size."""
        if size not in self._by_size:
            self._by_size[size] = replace(self, table=self.grown(size))
        return self._by_size[size]

    @cached_property
    def _by_size(self) -> dict[float, Self]:
        return {}

    @cached_property
    def comparisons(self) -> dict[tuple[Goal, float], Comparison]:
        """Those that were made on these counts alone, by their goal and critical value."""
        return {}

    @cached_property
    def levelled(self) -> Self:
        """With all groups' rates moved to their mean, and as uncertain as they were."""
        return replace(self, table=_Levelled(*(getattr(self.table, part.name) for part in fields(self.table))))

    @cached_property
    def whole(self) -> CountTable:
        """All people as one group."""
        return self.table.scaled(self.weights).merged()

    def accuracy(self, z: float) -> Estimate:
        """Over all people. Groups that the sample missed widen the interval by their whole share."""
        whole = self.right.scaled(self.weights).merged() if self.right else self.whole
        value, low, high, defined = (float(part[0]) for part in whole.bounds(_ACCURACY, z))
        covered = 1 - self.missed
        return {"value": value, "interval": [low * covered, high * covered + self.missed]} if defined else UNMEASURED

    def accuracy_by_group(self) -> list[RateFigure]:
        return rate_figures(self.right or self.table, _ACCURACY)

    @property
    def positives(self) -> float | None:
        """The share of people with a positive label."""
        return float(_POSITIVES.values(self.whole.counts)[0]) if self.rows else None

    def gain(self, yeses: float, goal: Goal, z: float) -> Estimate:
        """The share of the best single answer's cost that the model saves, if it says yes to the share `yeses`."""
        if self.right:
            accuracy, errors = self.accuracy(z), 1 - self.commonest
            if accuracy["value"] is None or accuracy["interval"] is None or not errors:
                return UNMEASURED
            gains = (np.array([accuracy["value"], *accuracy["interval"]]) - self.commonest) / errors
        elif (positives := self.positives) and positives < 1:
            # With a fixed number of places, no single answer is open to the user, and the rival is a lottery.
            cutoff = goal.cutoff if goal.selection_rate is None else positives
            among_yes, among_no = (np.ravel(found[:3]) for found in self.whole.bounds_of(_AMONG_YES_AND_NO, z))
            saved = np.minimum(yeses * (among_yes - cutoff), (1 - yeses) * (cutoff - among_no[[0, 2, 1]]))
            gains = saved / max(min((1 - cutoff) * positives, cutoff * (1 - positives)), 1e-9)
        else:
            return UNMEASURED
        value, *interval = gains.clip(max=1).tolist()
        return {"value": value, "interval": interval}


def _counted(groups: Array, labels: Array, positive: Array, decisions: Array, group_count: int) -> CountTable:
    """Unanswered rows count as the answered ones of their cell do, and widen every interval by what they could be."""
    answered = labels >= 0
    counts = count(groups[answered], positive[answered], decisions[answered], group_count)
    if answered.all():
        return CountTable.of(counts)
    guesses = ((counts[:, 1] + 0.5) / (counts.sum(axis=1) + 1))[groups, decisions.view(np.int8)]
    draws = LabeledDraws(np.arange(len(groups)), np.where(answered, positive, -1), np.ones(len(groups)))
    return AssistedEstimate(groups, group_count, decisions, guesses, draws).table()
