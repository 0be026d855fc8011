"""What the user wants of a model, and how near a table of counts comes to it."""

from dataclasses import dataclass

from fairloop.arrays import Array
from fairloop.fairness.counts import METRICS, MIN_RARE_SHARE, RATES, Rate, widest_spread

MIN_STEERING_ROWS = 10  # a smaller group is reported, but no model is fitted to its noise
_MIN_LIFT = 0.1  # of what the best model gains over always giving the commoner answer
_COLLAPSE_MARGIN = 1.2  # keeps a model clear of the line at which the verdict calls it collapsed


@dataclass(frozen=True)
class Goal:
    """The one goal of a campaign, a mitigation, an audit's check or a monitor."""

    metric: str = "demographic_parity"
    max_gap: float = 0.05
    min_accuracy: float | None = None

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

    def accuracy_headroom(
        self, cells: Array, measured_accuracy: float | None = None, best_accuracy: float | None = None
    ) -> float:
        """Accuracy that may still be given up; negative once the model is under the floor or near collapse.

        `cells` counts the whole population by [label, decision]. Given `best_accuracy`, the model must also
        keep part of that model's lead over always giving one answer.
        """
        shares = cells / cells.sum()
        accuracy, rarer_label = float(shares.trace()), float(shares.sum(axis=1).min())
        limits = [float(shares.sum(axis=0).min()) - _COLLAPSE_MARGIN * MIN_RARE_SHARE * rarer_label]
        if best_accuracy is not None:
            limits.append(accuracy - (1 - rarer_label) - _MIN_LIFT * max(0.0, best_accuracy - (1 - rarer_label)))
        if self.min_accuracy is not None:
            limits.append(min(accuracy, 1.0 if measured_accuracy is None else measured_accuracy) - self.min_accuracy)
        return min(limits)


def goal_loss(excess_gap: float, error: float, headroom: float) -> float:
    """Ranks candidate models, lowest first: the floors count most, then the gap beyond the aim, then the error."""
    return (10 - 20 * headroom if headroom < 0 else 0.0) + 2 * max(0.0, excess_gap) + error


def gives_one_answer(positive_decisions: float, positive_labels: float | None) -> bool:
    """Whether a model with this share of positive decisions has collapsed."""
    rarer_answer = min(positive_decisions, 1 - positive_decisions)
    if positive_labels is None or positive_labels in (0, 1):
        return rarer_answer < 0.02
    return rarer_answer < MIN_RARE_SHARE * min(positive_labels, 1 - positive_labels)
