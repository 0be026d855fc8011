"""What the user wants of a model, and how near a table of counts comes to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, MIN_RARE_SHARE, RATES, Rate, widest_spread

FOUR_FIFTHS = 0.8
MIN_STEERING_ROWS = 10  # a smaller group is reported, but no model is fitted to its noise
MAX_ENFORCED_GROUPS = 50  # by a decision rule
NEGLIGIBLE_GAP = 0.002
_MIN_LIFT = 0.1  # of what the best model gains over always giving the commoner answer
_MIN_LEAD = 0.03  # in accuracy; a smaller one is too uncertain to give up the goal for
_COLLAPSE_MARGIN = 1.2  # keeps a model clear of the line at which the verdict calls it collapsed


@dataclass(frozen=True)
class Goal:
    """The one goal of a campaign, a mitigation, an audit's check or a monitor.

    Attributes:
        metric: The rates that should be alike across groups.
        max_gap: The highest group's rate less the lowest's may be at most this.
        min_accuracy: The accuracy that fairness may not push the model under.
        min_ratio: The lowest group's rate over the highest's must be at least this.
        selection_rate: The share of people who get a yes, if that is fixed.
        cutoff: The probability from which a yes pays.
        intersect: Whether the groups are the sensitive columns' intersections, or each column's values.

    >>> tighter = Goal(max_gap=0.1, min_ratio=0.5).tightened(0.5)
    >>> tighter.max_gap, tighter.min_ratio
    (0.05, 0.75)
    """

    metric: str = "demographic_parity"
    max_gap: float = 0.05
    min_accuracy: float | None = None
    min_ratio: float | None = None
    selection_rate: float | None = None
    cutoff: float = 0.5
    intersect: bool = True

    @property
    def needs_labels(self) -> bool:
        return METRICS[self.metric].needs_labels

    @property
    def rates(self) -> list[Rate]:
        return [RATES[name] for name in METRICS[self.metric]]

    def gap(self, counts: Array, among: Array) -> float:
        """The gap to enforce: over the groups in the mask `among` that have more than one row; 0 without two."""
        spread = widest_spread(counts, self.metric, among, 1)
        return spread.gap if spread else 0.0

    @property
    def moves_threshold(self) -> bool:
        """Whether decisions differ from the likeliest class even before any group is considered."""
        return self.selection_rate is not None or self.cutoff != 0.5

    @property
    def limits(self) -> str:
        """In words, to follow "a goal of"."""
        return f"{self.max_gap:g}" + (f" and a ratio of at least {self.min_ratio:g}" if self.min_ratio else "")

    def tightened(self, share: float) -> "Goal":
        """The goal that lies this share of the way to equal rates. A negative share loosens it."""
        if not share:
            return self
        ratio = self.min_ratio and max(0.0, self.min_ratio + share * (1 - self.min_ratio))
        return replace(self, max_gap=min(1.0, self.max_gap * (1 - share)), min_ratio=ratio)

    def allowed_gap(self, counts: Array) -> float:
        """`max_gap`, or the smaller gap that `min_ratio` leaves at the rates in this table of counts."""
        if not self.min_ratio:
            return self.max_gap
        # Closing a gap brings the groups to about their mean rate, so the ratio is taken around that.
        levels = np.nan_to_num([rate.values(counts.sum(axis=0)) for rate in self.rates], nan=1)
        return min(self.max_gap, 2 * float(levels.min()) * (1 - self.min_ratio) / (1 + self.min_ratio))

    def ratio(self, counts: Array) -> float | None:
        """The lowest group's rate over the highest's, for the worst of the metric's rates; None if none has one."""
        rates = [values[~np.isnan(values)] for values in (rate.values(counts) for rate in self.rates)]
        return min((float(one.min() / one.max()) for one in rates if len(one) > 1 and one.max()), default=None)

    def excess(self, counts: Array, among: Array) -> float:
        """By how much, as a difference of rates, the groups that `gap` compares break the worse limit; else 0."""
        excess = 0.0
        for hits, total in (rate.parts(counts) for rate in self.rates):
            if (usable := among & (total > 1)).any():
                values = hits[usable] / total[usable]
                lowest, highest = float(values.min()), float(values.max())
                excess = max(excess, highest - lowest - self.max_gap, (self.min_ratio or 0) * highest - lowest)
        return excess

    def cost(self, cells: Array) -> float:
        """The errors in shares by [label, decision], weighed as `cutoff` implies. At 0.5 it is the error rate."""
        return 2 * float(self.cutoff * cells[0, 1] + (1 - self.cutoff) * cells[1, 0])

    def min_rare_answers(self, cells: Array) -> float:
        """The share of people who must get the rarer answer, given shares by [label, decision]."""
        return _COLLAPSE_MARGIN * MIN_RARE_SHARE * float(cells.sum(axis=1).min())

    def accuracy_floor(self, best: Array) -> float:
        """`min_accuracy`, or more if that keeps none of the most accurate decisions' lead over giving one answer.

        `best` has those decisions' shares by [label, decision].
        """
        commoner = float(best.sum(axis=1).max())
        has_lead = not self.moves_threshold and (lead := float(best.trace()) - commoner) > _MIN_LEAD
        return max(self.min_accuracy or 0.0, commoner + _MIN_LIFT * lead if has_lead else 0.0)

    def accuracy_headroom(
        self, cells: Array, measured_accuracy: float | None = None, best_accuracy: float | None = None
    ) -> float:
        """Accuracy that may still be given up; negative once the model is under the floor or near collapse.

        `cells` counts the whole population by [label, decision]. Given `best_accuracy`, the model must also
        keep part of that model's lead over always giving one answer.
        """
        shares = cells / cells.sum()
        accuracy, rarer_label = float(shares.trace()), float(shares.sum(axis=1).min())
        limits = [float(shares.sum(axis=0).min()) - self.min_rare_answers(shares)]
        if self.moves_threshold:  # the user has asked for rare answers, or for less accuracy
            limits = [1.0]
        elif best_accuracy is not None:
            limits.append(accuracy - (1 - rarer_label) - _MIN_LIFT * max(0.0, best_accuracy - (1 - rarer_label)))
        if self.min_accuracy is not None:
            limits.append(min(accuracy, 1.0 if measured_accuracy is None else measured_accuracy) - self.min_accuracy)
        return min(limits)


def default_min_ratio(given: Mapping[str, object]) -> float | None:
    """The four-fifths rule, for parity with no `max_gap` given: with rare positives, any model has a small gap.

    >>> default_min_ratio({}), default_min_ratio({"max_gap": 0.05}), default_min_ratio({"metric": "error_rate"})
    (0.8, None, None)
    """
    return FOUR_FIFTHS if "max_gap" not in given and given.get("metric", Goal.metric) == Goal.metric else None


def goal_loss(excess_gap: float, error: float, headroom: float) -> float:
    """Ranks candidate models, lowest first: the floors count most, then the gap beyond the aim, then the error."""
    return (10 - 20 * headroom if headroom < 0 else 0.0) + 2 * max(0.0, excess_gap) + error


def gives_one_answer(positive_decisions: float, positive_labels: float | None) -> bool:
    """Whether a model with this share of positive decisions has collapsed."""
    rarer_answer = min(positive_decisions, 1 - positive_decisions)
    if positive_labels is None or positive_labels in (0, 1):
        return rarer_answer < 0.02
    return rarer_answer < MIN_RARE_SHARE * min(positive_labels, 1 - positive_labels)
