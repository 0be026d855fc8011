"""A campaign's gap and accuracy against the labels spent."""

import numpy as np

from fairloop.evidence.measurement import Checkpoint, Findings, HistoryPoint
from fairloop.fairness.figures import gap_figures
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import weighted_rate

_WINDOW = 4  # checkpoints
_GAP_PROGRESS, _ACCURACY_PROGRESS = 0.005, 0.002


def point_of(spent: int, findings: Findings) -> HistoryPoint:
    found = findings["comparison"]
    return {
        "spent": spent,
        "gap": found["gap"],
        "partial_gap": found["partial_gap"],
        "interval": found["interval"],
        "accuracy": findings["accuracy"],
        "accuracy_interval": findings["accuracy_interval"],
    }


def history_point(checkpoint: Checkpoint, metric: str) -> HistoryPoint:
    if checkpoint.point:
        return checkpoint.point
    found = gap_figures(
        [""] * len(checkpoint.counts), np.array(checkpoint.counts).reshape(-1, 2, 2), metric, checkpoint.look
    )
    accuracy = weighted_rate(np.array(checkpoint.correct), np.array(checkpoint.rows), np.array(checkpoint.weights))
    return {
        "spent": checkpoint.spent,
        "gap": found["gap"],
        "partial_gap": found["partial_gap"],
        "interval": found["interval"],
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
