"""What the evidence says about the user's goal."""

import numpy as np

from fairloop.evidence.measurement import Checkpoint, HistoryPoint, ModelFigures
from fairloop.fairness.counts import metric_gap, widest_spread
from fairloop.fairness.goal import Goal, gives_one_answer
from fairloop.fairness.intervals import gap_interval, weighted_rate

MET, NOT_MET, UNSURE = "met", "not met", "not enough evidence"
_WINDOW = 4  # checkpoints
_GAP_PROGRESS, _ACCURACY_PROGRESS = 0.005, 0.002


def verdict(figures: ModelFigures | None, goal: Goal) -> tuple[str, str]:
    """One of MET, NOT_MET and UNSURE, and why."""
    if figures is None:
        return UNSURE, "No model yet: fitting one needs labels of at least two classes."
    share = figures["positive_decisions"]
    if gives_one_answer(share, figures["positive_labels"]):
        return (
            NOT_MET,
            f"The model gives {max(share, 1 - share):.1%} of the pool the same answer, so a small gap means nothing.",
        )
    floor, accuracy = goal.min_accuracy, figures["accuracy"]
    if floor is not None and accuracy is not None and accuracy < floor:
        return NOT_MET, f"Accuracy is {accuracy:.3f}, under the floor of {floor:g}."
    fairness, limit = figures["fairness"], goal.max_gap
    if fairness["interval"] and fairness["interval"][0] > limit:
        return NOT_MET, f"The gap is at least {fairness['interval'][0]:.3f}, over the goal of {limit:g}."
    if fairness["gap"] is None or fairness["interval"] is None:
        return UNSURE, " ".join(fairness["undefined"][:3]) or "The gap needs two groups to compare."
    low, high = fairness["interval"]
    if high > limit:
        rows, sample = fairness["rows_to_decide"], fairness["measured_on"]
        remedy = f" About {rows:,} rows in the {sample['source']} would decide it." if rows and sample else ""
        return UNSURE, f"The gap is between {low:.3f} and {high:.3f}; the goal of {limit:g} lies in that range.{remedy}"
    if figures["accuracy_interval"] is None:
        return UNSURE, "The gap is within the goal, but accuracy has not been measured yet."
    if floor is not None and figures["accuracy_interval"][0] < floor:
        return UNSURE, f"The gap is within the goal, but accuracy may be under the floor of {floor:g}."
    return MET, f"The gap is at most {high:.3f}, within the goal of {limit:g}."


def history_point(checkpoint: Checkpoint, metric: str) -> HistoryPoint:
    counts = np.array(checkpoint.counts)
    spread = widest_spread(counts, metric)
    accuracy = weighted_rate(np.array(checkpoint.correct), np.array(checkpoint.rows), np.array(checkpoint.weights))
    return {
        "spent": checkpoint.spent,
        "gap": metric_gap(counts, metric),
        "partial_gap": spread.gap if spread else None,
        "interval": list(gap_interval(counts, metric)) if spread else None,
        "accuracy": accuracy[0] if accuracy else None,
        "accuracy_interval": list(accuracy[1]) if accuracy else None,
    }


def stopped_helping(checkpoints: list[Checkpoint], goal: Goal) -> bool:
    """Whether the latest checkpoints are no fairer and no more accurate than the ones before them."""
    recent = checkpoints[-2 * _WINDOW :]
    if len(recent) < 2 * _WINDOW or sum(recent[-1].rows) > 1.05 * sum(recent[0].rows):
        return False  # labels that go to validation do not move the model
    points = [history_point(point, goal.metric) for point in recent]
    gaps, accuracies = np.array([(point["partial_gap"], point["accuracy"]) for point in points], dtype=float).T
    excess, accuracy = (
        np.reshape(values, (2, -1)).mean(axis=1) for values in ((gaps - goal.max_gap).clip(0), accuracies)
    )
    return bool(excess[0] - excess[1] < _GAP_PROGRESS and accuracy[1] - accuracy[0] < _ACCURACY_PROGRESS)
