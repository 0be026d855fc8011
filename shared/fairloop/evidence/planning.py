"""What a budget could show, before there is any label or model to go by."""

from collections.abc import Sequence

import numpy as np

from fairloop.arrays import Array
from fairloop.evidence.design import tuning_shares
from fairloop.fairness.goal import Goal
from fairloop.fairness.intervals import gap_interval

MAX_EVIDENCE_SHARE = 0.8  # of the budget of a campaign that also learns
_MISSED = 0.3  # the share of the rarer class that the model is taken to miss, with as many mistakes the other way


def rough_provable_gap(
    families: Sequence[Array], goal: Goal, labels: int, positive_share: float, *, builds: bool
) -> float:
    """Where the gap's interval would end if all groups had the same rates. `families` are compared groups' sizes.

    Labels are taken as spread evenly over the groups, and drawn at random within each.
    """
    wrong = _MISSED * min(positive_share, 1 - positive_share)
    cells = np.array([[1 - positive_share - wrong, wrong], [wrong, positive_share - wrong]])
    widest = 0.0
    for sizes in families:
        rows = sizes * (1 - tuning_shares(sizes, labels, goal)) if builds else sizes
        if goal.needs_labels:
            rows = np.minimum(rows, labels * (MAX_EVIDENCE_SHARE if builds else 1) / len(sizes))
        widest = max(widest, gap_interval(rows[:, None, None] * cells, goal.metric)[1])
    return float(widest)
