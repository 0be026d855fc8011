"""What the evidence says about the user's goal."""

import numpy as np

from fairloop.arrays import Json
from fairloop.campaign.settings import Settings
from fairloop.fairness.counts import MIN_RARE_SHARE, metric_gap, widest_spread
from fairloop.fairness.intervals import gap_interval, weighted_rate

MET, NOT_MET, UNSURE = "met", "not met", "not enough evidence"
_WINDOW = 4  # checkpoints
_GAP_PROGRESS, _ACCURACY_PROGRESS = 0.005, 0.002


def gives_one_answer(positive_decisions: float, positive_labels: float | None) -> bool:
    if positive_labels is None or positive_labels in (0, 1):
        return min(positive_decisions, 1 - positive_decisions) < 0.02
    rarest = MIN_RARE_SHARE * min(positive_labels, 1 - positive_labels)
    return min(positive_decisions, 1 - positive_decisions) < rarest


def verdict(scores: Json | None, settings: Settings) -> tuple[str, str]:
    """One of MET, NOT_MET and UNSURE, and why."""
    if scores is None:
        return UNSURE, "No model yet: fitting one needs labels of at least two classes."
    share = scores["positive_decisions"]
    if gives_one_answer(share, scores["positive_labels"]):
        return (
            NOT_MET,
            f"The model gives {max(share, 1 - share):.1%} of the pool the same answer, so a small gap means nothing.",
        )
    floor, accuracy = settings.min_accuracy, scores["accuracy"]
    if floor is not None and accuracy is not None and accuracy < floor:
        return NOT_MET, f"Accuracy is {accuracy:.3f}, under the floor of {floor:g}."
    fairness, goal = scores["fairness"], settings.max_gap
    if fairness["interval"] and fairness["interval"][0] > goal:
        return NOT_MET, f"The gap is at least {fairness['interval'][0]:.3f}, over the goal of {goal:g}."
    if fairness["gap"] is None:
        return UNSURE, " ".join(fairness["undefined"][:3]) or "The gap needs two groups to compare."
    low, high = fairness["interval"]
    if high > goal:
        rows, source = fairness["rows_to_decide"], fairness["measured_on"]["source"]
        remedy = f" About {rows:,} rows in the {source} would decide it." if rows else ""
        return UNSURE, f"The gap is between {low:.3f} and {high:.3f}; the goal of {goal:g} lies in that range.{remedy}"
    if accuracy is None:
        return UNSURE, "The gap is within the goal, but accuracy has not been measured yet."
    if floor is not None and scores["accuracy_interval"][0] < floor:
        return UNSURE, f"The gap is within the goal, but accuracy may be under the floor of {floor:g}."
    return MET, f"The gap is at most {high:.3f}, within the goal of {goal:g}."


def history_point(checkpoint: Json, metric: str) -> Json:
    counts = np.array(checkpoint["counts"])
    spread = widest_spread(counts, metric)
    accuracy = weighted_rate(*(np.array(checkpoint[name]) for name in ("correct", "rows", "weights")))
    return {
        "spent": checkpoint["spent"],
        "gap": metric_gap(counts, metric),
        "partial_gap": spread.gap if spread else None,
        "interval": list(gap_interval(counts, metric)) if spread else None,
        "accuracy": accuracy[0] if accuracy else None,
        "accuracy_interval": list(accuracy[1]) if accuracy else None,
    }


def stopped_helping(checkpoints: list[Json], settings: Settings) -> bool:
    """Whether the latest checkpoints are no fairer and no more accurate than the ones before them."""
    recent = checkpoints[-2 * _WINDOW :]
    if len(recent) < 2 * _WINDOW or sum(recent[-1]["rows"]) > 1.05 * sum(recent[0]["rows"]):
        return False  # labels that go to validation do not move the model
    points = [history_point(point, settings.metric) for point in recent]
    if any(point["partial_gap"] is None or point["accuracy"] is None for point in points):
        return False
    excess = np.array([max(point["partial_gap"] - settings.max_gap, 0) for point in points]).reshape(2, -1).mean(axis=1)
    accuracy = np.array([point["accuracy"] for point in points]).reshape(2, -1).mean(axis=1)
    return bool(excess[0] - excess[1] < _GAP_PROGRESS and accuracy[1] - accuracy[0] < _ACCURACY_PROGRESS)
